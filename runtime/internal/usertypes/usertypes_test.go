package usertypes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/tests/fixture"
	"sonde/usym/cfi"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

func entryOf(t testing.TB, f *elffile.File, function string) Place {
	return Place{AttachPoint: probe.AttachPoint{Name: function, Address: fixture.Symbol(t, f, function).Address}}
}

// places lists those of the parameters that have one.
func places(t *testing.T, b *Binary, f *elffile.File, function string) string {
	signature, err := b.Signature(entryOf(t, f, function), cfi.New(f, nil, nil))
	if err != nil {
		t.Fatal(err)
	}
	var texts []string
	for _, arg := range signature.Args {
		var registers []string
		for _, piece := range arg.Pieces {
			registers = append(registers, piece.Value.Register)
		}
		if arg.Storage == probe.AtAddress && arg.Address.Op == probe.Register {
			texts = append(texts, arg.Name+"="+arg.Address.Register+"+0")
		} else if arg.Storage == probe.AtAddress {
			texts = append(texts, fmt.Sprintf("%s=%s+%d", arg.Name, arg.Address.Operands[0].Register, arg.Address.Operands[1].N))
		} else if registers != nil {
			texts = append(texts, arg.Name+"="+strings.Join(registers, ":"))
		}
	}
	return strings.Join(texts, " ")
}

func layout(t *types.Type) string {
	var texts []string
	for _, f := range t.Fields() {
		texts = append(texts, fmt.Sprintf("%s:%d+%d.%d/%d", f.Name, f.Type.Size, f.Offset, f.BitOffset, f.Bits))
	}
	return strings.Join(texts, " ")
}

func TestCXX(t *testing.T) {
	for _, build := range []string{
		"g++ -g $SRC/types.cc -o prog",
		"g++ -gdwarf-2 -gstrict-dwarf $SRC/types.cc -o prog",
		"clang++-14 -g -fstandalone-debug $SRC/types.cc -o prog",
		`g++ -g $SRC/types.cc -o prog; cp prog twin; dwz -m shared -M shared prog twin
		objcopy --only-keep-debug prog debug; objcopy -g --add-gnu-debuglink=debug prog`,
	} {
		f := fixture.Open(t, fixture.Build(t, build, "g++", "clang++-14", "dwz"), "prog")
		b := Open(f, nil)
		defer b.Close()
		node := b.Type("struct node")
		next, _ := node.Field("next")
		for _, c := range [][2]string{
			{places(t, b, f, "plain"), "list=di c=si o=dx texts=cx"},
			{places(t, b, f, "many"), "a=di p=si:dx m=cx l=sp+8 b=r8 o=r9 c=sp+32 y=sp+40 d=sp+56"},
			{places(t, b, f, "awkward"), "d=di after=si l=sp+8"},
			{places(t, b, f, "returns"), "first=si"},
			{places(t, b, f, "_ZN7derived6methodEi"), "this=di n=si"},
			{strings.Join(b.Declarations(entryOf(t, f, "plain")), ", "), "link list, char c, struct opaque* o, const char* const* texts"},
			{layout(node), "name:8+0.0/0 next:8+8.0/0 low:4+16.0/3 high:4+16.3/10 grid:12+18.0/0 flag:1+18.0/0 shade:4+32.0/0"},
			{layout(b.Type("struct derived")), "id:8+0.0/0 extra:4+8.0/0"},
			{fmt.Sprint(next.Type.Elem == node, b.Type("link").Elem == node, b.Type("struct absent") == nil), "true true true"},
			{fmt.Sprint(int64(b.Enumerator("BLUE").Enum.Values[1].Value)), "-2"},
		} {
			if c[0] != c[1] {
				t.Errorf("%s:\n got %s\nwant %s", build, c[0], c[1])
			}
		}
	}
}

// The runtime's own table has the room that each function's arguments take, which depends on the place of each.
func TestGoPlacesAgreeWithTheRuntime(t *testing.T) {
	const program = `package main
import "net/http"
func main() { http.Get("") }`
	f := fixture.Open(t, fixture.Build(t, "echo '"+program+"' >prog.go; go build prog.go", "go"), "prog")
	b, g := Open(f, nil), code.OpenGo(f)
	defer b.Close()
	placed := 0
	for _, function := range g.Functions("") {
		// A closure in a generic function may take the dictionary, at a place that nothing records.
		if _, err := b.function(function.Address); err != nil || !g.Holds(function.Address) || strings.Contains(function.Name, "].func") {
			continue
		}
		if g.Convention(function.Address) != code.InRegisters {
			continue
		}
		signature, err := b.GoSignature(function.Address, g.ArgumentBytes(function.Address))
		if placed += len(signature.Args); err != nil {
			t.Error(err)
		} else if _, err := b.GoSignature(function.Address, g.ArgumentBytes(function.Address)+8); err == nil && signature.Args != nil {
			t.Errorf("%s: a missing parameter went unnoticed", function.Name)
		}
	}
	if placed < 5000 {
		t.Errorf("only %d parameters were placed", placed)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	folder := fixture.Build(t, "g++ -g $SRC/types.cc -o prog; strip prog -o stripped", "g++", "strip")
	for _, c := range []struct{ program, file, cause string }{
		{"stripped", "types.cc", "has no debug information"},
		{"prog", "other.cc", "comes from other.cc"},
		{"prog", "types.cc", "starts at types.cc:2"},
	} {
		if _, err := Open(fixture.Open(t, folder, c.program), nil).Statements(c.file, 2, 0); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

// Whatever is changed in the debug information or the code, asking for the parameters comes to an end.
func TestDamagedFile(t *testing.T) {
	folder := fixture.Build(t, "g++ -O2 -g -fno-asynchronous-unwind-tables -nostdlib -static -emain -Wl,-z,noseparate-code $SRC/types.cc -o prog", "g++")
	f, whole := fixture.Open(t, folder, "prog"), fixture.Bytes(t, folder, "prog")
	random, function, described := rand.New(rand.NewPCG(1, 2)), fixture.Symbol(t, f, "many"), 0
	sections := strings.Fields(".text .debug_info .debug_info .debug_abbrev .debug_loclists .debug_loclists .debug_line")
	const tries = 3000
	for range tries {
		damaged := slices.Clone(whole)
		for range 4 {
			s := f.Section(sections[random.IntN(len(sections))])
			damaged[s.Offset+random.Uint64N(s.Size)] = byte(random.Uint32())
		}
		file, err := elffile.FromBytes("damaged", damaged)
		if err != nil {
			t.Fatal(err)
		}
		b, point := Open(file, nil), Place{AttachPoint: probe.AttachPoint{Address: function.Address + random.Uint64N(2)*random.Uint64N(function.Size)}}
		b.Declarations(point)
		signature, _ := b.Signature(point, cfi.New(file, nil, nil))
		described += min(1, len(signature.Args))
		for _, arg := range signature.Args {
			for _, piece := range arg.Pieces {
				if piece.Offset < 0 || piece.Size < 1 || piece.Size > word {
					t.Errorf("got %+v", arg)
				}
			}
		}
	}
	if described == 0 || described == tries {
		t.Errorf("%d of %d files had parameters", described, tries)
	}
}

func FuzzBinary(f *testing.F) {
	folder := fixture.Build(f, "g++ -g -nostdlib -static -emain -Wl,-z,noseparate-code $SRC/types.cc -o prog", "g++")
	f.Add(fixture.Bytes(f, folder, "prog"), fixture.Symbol(f, fixture.Open(f, folder, "prog"), "many").Address)
	f.Fuzz(func(t *testing.T, image []byte, address uint64) {
		file, err := elffile.FromBytes("fuzz", image)
		if err != nil {
			return
		}
		b := Open(file, nil)
		defer b.Close()
		b.Declarations(Place{AttachPoint: probe.AttachPoint{Address: address}})
		if node := b.Type("struct node"); node != nil {
			layout(node)
		}
		signature, _ := b.Signature(Place{AttachPoint: probe.AttachPoint{Address: address}}, cfi.New(file, nil, nil))
		asGo, _ := b.GoSignature(address, 0)
		onStack, _ := b.GoStackSignature(address, 64)
		asGo.Args = append(asGo.Args, onStack.Args...)
		for _, arg := range append(signature.Args, asGo.Args...) {
			if layout(arg.Type); arg.Type.Size < 0 {
				t.Errorf("got %+v", arg)
			}
		}
	})
}
