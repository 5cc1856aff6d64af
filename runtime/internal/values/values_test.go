package values

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/lang/types"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

func newDecoder() *Decoder {
	d := &Decoder{Config: config.Default()}
	d.Config.MaxStrlen = 8
	d.AddTexts([]string{"%s.%f"}, []string{"\033[31m"})
	return d
}

func word(n int64) []byte { return binary.NativeEndian.AppendUint64(nil, uint64(n)) }

func join(parts ...[]byte) []byte { return bytes.Join(parts, nil) }

func text(s string) Value { return Of(types.StringOf(len(s)+1), []byte(s+"\x00")) }

func buffer(s string) Value {
	return Of(types.BufferOf(len(s)+2), append(binary.NativeEndian.AppendUint32(nil, uint32(len(s))), s+"zz"...))
}

func inet6(address string) Value {
	return Of(types.InetType, join(word(unix.AF_INET6), netip.MustParseAddr(address).AsSlice()))
}

var colours = types.EnumOf(&types.Enum{Values: []types.Enumerator{{Name: "RED", Value: 1}, {Name: "NONE", Value: 1<<64 - 1}}}, 4, true)

func structOf(size int, fields ...types.Field) *types.Type {
	return types.StructOf("struct s", size, func() []types.Field { return fields })
}

// The forms are those that bpftrace 0.27 prints.
func TestEachTypeReadsAlikeInPrintfAndInAReport(t *testing.T) {
	pair := types.TupleOf(types.Uint8, types.StringOf(2))
	for _, c := range []struct {
		value Value
		text  string
	}{
		{Of(types.Int8, word(-2)), "-2"},
		{Of(types.Uint16, word(-2)), "65534"},
		{Of(types.Uint64, word(-1<<63)), "9223372036854775808"},
		{Of(types.BoolType, word(1)), "true"},
		{Of(colours, word(-1)), "NONE"},
		{Of(colours, word(7)), "7"},
		{Of(types.PointerTo(types.VoidType, types.User), word(255)), "0xff"},
		{text("é\"\n\x01\xff"), "é\"\n\x01\xff"},
		{Of(types.StringOf(4), []byte("abcd")), "abcd"},
		{Of(types.StringOf(8), []byte("abcdefgh")), "abcdefgh.."},
		{buffer("a\x01\xff"), `a\x01\xff`},
		{Of(types.ArrayOf(types.ArrayOf(types.Int8, 2), 2), []byte{1, 2, 3, 255}), "[[1,2],[3,-1]]"},
		{Of(types.RecordOf(types.Field{Name: "a", Type: types.Uint8}, types.Field{Name: "b", Type: pair}), []byte{7, 1, 'a', 0}), "{ .a = 7, .b = (1, a) }"},
		{Of(structOf(2,
			types.Field{Name: "low", Type: types.Int32, Bits: 3},
			types.Field{Name: "across", Type: types.Uint32, Bits: 7, BitOffset: 3},
			types.Field{Name: "outside", Type: types.Uint32, Offset: 1}), []byte{0b1010_1110, 0b01}),
			"{ .low = -2, .across = 53, .outside = null }"},
		{Of(types.InetType, join(word(unix.AF_INET), []byte{127, 0, 0, 1}, make([]byte, 12))), "127.0.0.1"},
		{inet6("::ffff:102:304"), "::ffff:1.2.3.4"},
		{inet6("::102:304"), "::1.2.3.4"},
		{inet6("::1"), "::1"},
		{Of(types.MACType, []byte{0x18, 0xc0, 0x4d, 8, 0x2e, 0xbb}), "18:C0:4D:08:2E:BB"},
		{Of(types.TimestampType, join(word(int64(types.TAIClock)<<32), word(5_000_042_000))), "5.000042"},
		{Of(types.StackOf(types.UStack, types.Stack{}), word(0)), "\n"},
		{Of(types.UsernameType, word(0)), "root"},
	} {
		d, got := newDecoder(), make([]byte, 0, 100)
		if n := testing.AllocsPerRun(10, func() { got = d.AppendText(got[:0], c.value, report.Style{}) }); string(got) != c.text || n != 0 {
			t.Errorf("%v: got %q with %v allocations, want %q", c.value.Type, got, n, c.text)
		}
		if got = new(report.Renderer).Append(nil, d.Decode(c.value), report.Style{}); string(got) != c.text {
			t.Errorf("%v in a report: got %q, want %q", c.value.Type, got, c.text)
		}
	}
}

func compile(t testing.TB, style report.Style, format string, args ...Value) (template *Template, record []byte) {
	t.Helper()
	var layout []plan.Arg
	for _, arg := range args {
		layout, record = append(layout, plan.Arg{Offset: len(record), Type: arg.Type}), append(record, arg.bytes...)
	}
	template, err := newDecoder().Compile(format, layout, style)
	if err != nil {
		t.Fatal(err)
	}
	return template, record
}

func TestPrintf(t *testing.T) {
	n := func(value int64) Value { return Of(types.Int64, word(value)) }
	for _, c := range []struct {
		formats string
		arg     Value
		want    string
	}{
		{"%5d|%-5d|%05d|%-05d|%+d|% d|%.3d|%+u", n(4), "    4|4    |00004|4    |+4|4|4|4"},
		{"%d|%ld|%u|%hhd|%hu|%lx", n(0x1ffffffff), "-1|8589934591|4294967295|-1|65535|1ffffffff"},
		{"%d|%u|%lu|%s|%05d", Of(types.Int8, word(-1)), "-1|4294967295|18446744073709551615|-1|000-1"},
		{"%ld|%d", Of(types.Uint32, word(-1)), "4294967295|-1"},
		{"%x|%#x|%#X|%o|%#o|%p|%6p", n(255), "ff|0xff|0XFF|377|0377|0xff|  0xff"},
		{"%#x|%p|%gr", n(0), "0|0|0"},
		{"%c|%3c", n(65), "A|  A"},
		{"%s|%d", Of(types.BoolType, word(1)), "true|1"},
		{"%s|%d", Of(colours, word(1)), "RED|1"},
		{"%s|%5s|%-5s|%.2s|%05s", text("abc"), "abc|  abc|abc  |abc|00abc"},
		{"%r|%rx|%rh|%s|%-7rh", buffer("a\x01"), `a\x01|\x61\x01|61 01|a\x01|61 01  `},
		{"%gr", n(0x140cca), "GFP_HIGHUSER|__GFP_COMP|0x8"},
		{"100%% %gr", n(0xcc0), "100% GFP_KERNEL"},
	} {
		args := make([]Value, strings.Count(strings.ReplaceAll(c.formats, "%%", ""), "%"))
		for i := range args {
			args[i] = c.arg
		}
		template, record := compile(t, report.Style{}, c.formats, args...)
		if got := string(template.Append(nil, record)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.formats, got, c.want)
		}
	}
}

func TestPrintfDoesNotAllocate(t *testing.T) {
	template, record := compile(t, report.Style{}, "%-8d %16s %#lx %c %r\n",
		Of(types.Int32, word(42)), text("comm"), Of(types.Uint64, word(-1)), Of(types.Uint8, word(65)), buffer("\x00a"))
	line := make([]byte, 0, 100)
	if n := testing.AllocsPerRun(10, func() { line = template.Append(line[:0], record) }); n != 0 {
		t.Errorf("%v allocations for %q", n, line)
	}
}

func TestTerminalGetsOnlyTheScriptsEscapeSequences(t *testing.T) {
	format, args := "\033[1m%s%s%c", []Value{text("\033[31m"), text("é\033[2J\u009b\x9b\r\n"), Of(types.Uint8, word(7))}
	template, record := compile(t, report.Style{Terminal: true}, format, args...)
	if got, want := string(template.Append(nil, record)), "\033[1m\033[31m"+`é\x1b[2J\xc2\x9b\x9b\x0d`+"\n"+`\x07`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if template, _ = compile(t, report.Style{}, format, args...); bytes.Contains(template.Append(nil, record), []byte(`\x`)) {
		t.Error("escaped for what is no terminal")
	}
}

// typeFrom makes a type out of the start of a description.
func typeFrom(description *[]byte, depth int) *types.Type {
	next := func() int {
		if len(*description) == 0 {
			return 0
		}
		b := (*description)[0]
		*description = (*description)[1:]
		return int(b)
	}
	simple := []*types.Type{
		types.Int8, types.Uint16, types.Int32, types.Uint64, types.BoolType, colours, types.InetType, types.MACType,
		types.TimestampType, types.VoidType, types.PointerTo(types.VoidType, types.Kernel),
	}
	switch choice := next() % (len(simple) + 5); {
	case choice < len(simple) || depth > 3:
		return simple[choice%len(simple)]
	case choice == len(simple):
		return types.StringOf(next())
	case choice == len(simple)+1:
		return types.BufferOf(next())
	case choice == len(simple)+2:
		return types.ArrayOf(typeFrom(description, depth+1), next()%4)
	case choice == len(simple)+3:
		return types.TupleOf(types.Uint8, types.StringOf(next()), types.ArrayOf(types.Int16, next()%4))
	}
	return structOf(next(),
		types.Field{Name: "any", Type: typeFrom(description, depth+1), Offset: next()},
		types.Field{Name: "bits", Type: types.Int64, Offset: next(), Bits: next() % 65, BitOffset: next() % 8})
}

func FuzzRender(f *testing.F) {
	for choice := range byte(16) {
		f.Add([]byte{choice, 9, 12, 3, 1, 0, 64, 7}, []byte("\x0a\x00\x00\x00\xff\033\xc2\x9b\"\\"), "%-9s")
	}
	f.Fuzz(func(t *testing.T, description, data []byte, format string) {
		typ := typeFrom(&description, 0)
		data = append(data, make([]byte, typ.Size)...)
		v, d, style := Of(typ, data), newDecoder(), report.Style{Terminal: true}
		var encoded bytes.Buffer
		results := bufio.NewWriter(&encoded)
		records, _ := sinks.Named("json")
		records.Open(sinks.Streams{Results: results}).Write(&report.Map{Schema: &report.Schema{}, Rows: []report.Row{{Key: report.Tuple{d.Decode(v)}, Value: d.Decode(v)}}})
		results.Flush()
		if line := bytes.TrimSpace(encoded.Bytes()); !json.Valid(line) || !utf8.Valid(line) || bytes.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("%v as JSON: %q", typ, line)
		}
		if Compare(v, v) != 0 {
			t.Errorf("a %v differs from itself", typ)
		}
		d.literals = nil
		shown := d.AppendText(nil, v, style)
		if bytes.ContainsFunc(shown, func(c rune) bool { return unicode.IsControl(c) && c != '\n' && c != '\t' }) {
			t.Errorf("%v on a terminal: %q", typ, shown)
		}
		if reported := new(report.Renderer).Append(nil, d.Decode(v), style); !bytes.Equal(reported, shown) {
			t.Errorf("%v is %q in printf, but %q in a report", typ, shown, reported)
		}
		if template, err := d.Compile(format, []plan.Arg{{Type: typ}}, style); err == nil {
			template.Append(nil, data)
		}
	})
}
