package values

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/lang/types"
	"sonde/runtime/internal/stacks"
	"sonde/usym/store"
)

func newRenderer() *Renderer {
	r := &Renderer{Config: config.Default()}
	r.Config.MaxStrlen = 8
	r.AddTexts([]string{"%s.%f"}, []string{"\033[31m"})
	return r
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
func TestEachTypeAsTextAndJSON(t *testing.T) {
	pair := types.TupleOf(types.Uint8, types.StringOf(2))
	for _, c := range []struct {
		value      Value
		text, json string
	}{
		{Of(types.Int8, word(-2)), "-2", "-2"},
		{Of(types.Uint16, word(-2)), "65534", "65534"},
		{Of(types.Int64, word(1<<53)), "9007199254740992", "9007199254740992"},
		{Of(types.Int64, word(-1<<53-1)), "-9007199254740993", `"-9007199254740993"`},
		{Of(types.Uint64, word(-1<<63)), "9223372036854775808", "9223372036854775808"},
		{Of(types.BoolType, word(1)), "true", "true"},
		{Of(colours, word(-1)), "NONE", "-1"},
		{Of(colours, word(7)), "7", "7"},
		{Of(types.PointerTo(types.VoidType, types.User), word(255)), "0xff", "255"},
		{text("é\"\n\x01"), "é\"\n\x01", `"é\"\n\u0001"`},
		{text("\xff"), "\xff", `"\u00ff"`},
		{Of(types.StringOf(4), []byte("abcd")), "abcd", `"abcd"`},
		{buffer("a\x01\xff"), `a\x01\xff`, "[97,1,-1]"},
		{Of(types.ArrayOf(types.ArrayOf(types.Int8, 2), 2), []byte{1, 2, 3, 255}), "[[1,2],[3,-1]]", "[[1,2],[3,-1]]"},
		{Of(pair, []byte{1, 'a', 0}), "(1, a)", `[1,"a"]`},
		{Of(types.RecordOf(types.Field{Name: "a", Type: types.Uint8}, types.Field{Name: "b", Type: pair}), []byte{7, 1, 'a', 0}),
			"{ .a = 7, .b = (1, a) }", `{"a": 7, "b": [1,"a"]}`},
		{Of(structOf(2,
			types.Field{Name: "low", Type: types.Int32, Bits: 3},
			types.Field{Name: "across", Type: types.Uint32, Bits: 7, BitOffset: 3},
			types.Field{Name: "outside", Type: types.Uint32, Offset: 1}), []byte{0b1010_1110, 0b01}),
			"{ .low = -2, .across = 53, .outside = null }", `{"low": -2, "across": 53, "outside": null}`},
		{Of(types.InetType, join(word(unix.AF_INET), []byte{127, 0, 0, 1}, make([]byte, 12))), "127.0.0.1", `"127.0.0.1"`},
		{inet6("::ffff:102:304"), "::ffff:1.2.3.4", `"::ffff:1.2.3.4"`},
		{inet6("::102:304"), "::1.2.3.4", `"::1.2.3.4"`},
		{inet6("::1"), "::1", `"::1"`},
		{Of(types.MACType, []byte{0x18, 0xc0, 0x4d, 8, 0x2e, 0xbb}), "18:C0:4D:08:2E:BB", `"18:C0:4D:08:2E:BB"`},
		{Of(types.TimestampType, join(word(int64(types.TAIClock)<<32), word(5_000_042_000))), "5.000042", `"5.000042"`},
		{Of(types.StackOf(types.UStack, types.Stack{}), word(0)), "\n", `"\n"`},
		{Of(types.UsernameType, word(0)), "root", `"root"`},
	} {
		r := newRenderer()
		if got := string(r.AppendText(nil, c.value)); got != c.text {
			t.Errorf("%v as text: got %q, want %q", c.value.Type, got, c.text)
		}
		if got := string(r.AppendJSON(nil, c.value)); got != c.json {
			t.Errorf("%v as JSON: got %s, want %s", c.value.Type, got, c.json)
		}
	}
}

func compile(t testing.TB, r *Renderer, format string, args ...Value) (template *Template, record []byte) {
	t.Helper()
	var layout []plan.Arg
	for _, arg := range args {
		layout, record = append(layout, plan.Arg{Offset: len(record), Type: arg.Type}), append(record, arg.bytes...)
	}
	template, err := r.Compile(format, layout)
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
		template, record := compile(t, newRenderer(), c.formats, args...)
		if got := string(template.Append(nil, record)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.formats, got, c.want)
		}
	}
}

func TestTruncatedStacks(t *testing.T) {
	frame := stacks.Frame{Address: 0x10, Name: store.Name{
		Symbol: "leaf", Offset: 4, Source: store.Source{File: "a.c", Line: 9},
		Inlined: []store.Inline{{Function: "helper", Source: store.Source{File: "a.h", Line: 5}}},
	}}
	for _, c := range []struct {
		frames []stacks.Frame
		drop   bool
		want   string
	}{
		{[]stacks.Frame{frame}, true, "\n[inlined] helper@a.h:5\nleaf+4@a.c:9\n[truncated: why]\n"},
		{nil, false, "\n[truncated: why]\n"},
		{nil, true, "\n"},
	} {
		r := newRenderer()
		r.Config.DropErrorOnlyStacks = c.drop
		if got := r.appendStack(nil, stacks.Stack{Frames: c.frames, Truncated: "why"}, types.BpftraceMode, false); string(got) != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestPrintfDoesNotAllocate(t *testing.T) {
	template, record := compile(t, newRenderer(), "%-8d %16s %#lx %c %r\n",
		Of(types.Int32, word(42)), text("comm"), Of(types.Uint64, word(-1)), Of(types.Uint8, word(65)), buffer("\x00a"))
	line := make([]byte, 0, 100)
	if n := testing.AllocsPerRun(10, func() { line = template.Append(line[:0], record) }); n != 0 {
		t.Errorf("%v allocations for %q", n, line)
	}
}

func TestTerminalGetsOnlyTheScriptsEscapeSequences(t *testing.T) {
	r := newRenderer()
	r.Terminal = true
	template, record := compile(t, r, "\033[1m%s%s%c", text("\033[31m"), text("é\033[2J\u009b\x9b\r\n"), Of(types.Uint8, word(7)))
	if got, want := string(template.Append(nil, record)), "\033[1m\033[31m"+`é\x1b[2J\xc2\x9b\x9b\x0d`+"\n"+`\x07`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := template.Text(record, false); strings.Contains(got, `\x`) {
		t.Errorf("escaped for what is no terminal: %q", got)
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
		v, r := Of(typ, data), newRenderer()
		for _, encoded := range [][]byte{r.AppendJSON(nil, v), AppendJSONString(nil, r.AppendCompactKey(nil, v, true))} {
			if !json.Valid(encoded) || !utf8.Valid(encoded) || bytes.ContainsFunc(encoded, isControl) {
				t.Errorf("%v as JSON: %q", typ, encoded)
			}
		}
		if Compare(v, v) != 0 {
			t.Errorf("a %v differs from itself", typ)
		}
		r.Terminal, r.literals = true, nil
		shown := r.AppendText(nil, v)
		if bytes.ContainsFunc(shown, func(c rune) bool { return isControl(c) && c != '\n' && c != '\t' }) {
			t.Errorf("%v on a terminal: %q", typ, shown)
		}
		if template, err := r.Compile(format, []plan.Arg{{Type: typ}}); err == nil {
			template.Append(nil, data)
		}
	})
}
