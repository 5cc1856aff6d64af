package debuginfo_test

import (
	"bytes"
	"debug/dwarf"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/tests/need"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
)

func open(t *testing.T, f *elffile.File) *debuginfo.Data {
	d := debuginfo.New(f, func() *elffile.File { return f.SharedDebugFile(elffile.DebugSearch{}) })
	d.FindSplitFiles(f, elffile.DebugSearch{})
	t.Cleanup(d.Close)
	return d
}

func TestAgreesWithLLVM(t *testing.T) {
	cxx := func(compiler, flags string) string {
		return fmt.Sprintf(`for n in 1 2; do %[1]s -O2 %[2]s -DPART=$n -c $SRC/library.cc -o $n.o; done; %[1]s 1.o 2.o -Wl,--gc-sections -o prog`, compiler, flags)
	}
	// The packed copy is kept from its .dwo files by a folder that does not exist.
	split := func(compiler, version, packer string) string {
		build := cxx(compiler, "-gsplit-dwarf -ffunction-sections -fdebug-prefix-map=$PWD=gone -gdwarf-"+version)
		return strings.Replace(build, "library.cc", "sorting.cc", 1) +
			"; mkdir packed; cp prog packed; " + packer + " 1.dwo 2.dwo -o packed/prog.dwp; cp packed/prog.dwp ."
	}
	for name, c := range map[string]struct {
		build    string
		programs []string
		// variants are other forms of prog, and must give its answers.
		variants []string
	}{
		"gcc, DWARF 5": {
			cxx("g++", "-gdwarf-5") + `; objcopy --compress-debug-sections=zlib prog zlib; objcopy --compress-debug-sections=zlib-gnu prog zdebug
			cp prog dwz; cp prog twin; dwz -m shared -M shared dwz twin`,
			[]string{"g++", "objcopy", "dwz"}, []string{"zlib", "zdebug", "dwz"},
		},
		"gcc, DWARF 4":   {cxx("g++", "-gdwarf-4 -ffunction-sections"), []string{"g++"}, nil},
		"clang, DWARF 5": {cxx("clang++-14", "-gdwarf-5 -ffunction-sections"), []string{"clang++-14"}, nil},
		"gcc, split 4":   {split("g++", "4", "dwp"), []string{"g++", "dwp"}, []string{"packed/prog"}},
		"gcc, split 5":   {split("g++", "5", "llvm-dwp"), []string{"g++", "llvm-dwp"}, []string{"packed/prog"}},
		"clang, split 4": {split("clang++-14", "4", "llvm-dwp"), []string{"clang++-14", "llvm-dwp"}, []string{"packed/prog"}},
		"clang, split 5": {split("clang++-14", "5", "llvm-dwp"), []string{"clang++-14", "llvm-dwp"}, []string{"packed/prog"}},
		"rust":           {"rustc -O -g $SRC/words.rs -o prog", []string{"rustc"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := fixture.Build(t, c.build, c.programs...)
			text := fixture.Open(t, folder, "prog").Section(".text")
			random := rand.New(rand.NewPCG(1, 2))
			addresses := make([]uint64, 10000)
			for i := range addresses {
				addresses[i] = text.Addr + random.Uint64N(text.Size)
			}
			want := symbolize(t, path.Join(folder, "prog"), addresses)
			os.Remove(path.Join(folder, "prog.dwp")) // which was there for llvm-symbolizer
			for _, variant := range append(c.variants, "prog") {
				compare(t, variant, open(t, fixture.Open(t, folder, variant)), addresses, want)
			}
		})
	}
}

func compare(t *testing.T, variant string, d *debuginfo.Data, addresses []uint64, want [][]debuginfo.Frame) {
	wrong, inlined := 0, 0
	for i, address := range addresses {
		got := normalise(d.Frames(address))
		if len(got) > 1 {
			inlined++
		}
		if !slices.Equal(got, want[i]) {
			if wrong++; wrong <= 3 {
				t.Errorf("%s at %#x:\n got %v\nwant %v", variant, address, got, want[i])
			}
		}
	}
	if wrong > 0 || inlined < len(addresses)/4 || d.Err() != nil {
		t.Errorf("%s: %d of %d addresses differ, and %d have inlined frames (error: %v)", variant, wrong, len(addresses), inlined, d.Err())
	}
}

// normalise leaves out the outermost name, which llvm-symbolizer and sonde both take from the symbol table.
func normalise(frames []debuginfo.Frame) []debuginfo.Frame {
	if len(frames) == 0 {
		frames = []debuginfo.Frame{{}}
	}
	frames[len(frames)-1].Function = ""
	for i, frame := range frames {
		if frames[i].File = path.Clean(frame.File); frame.Line == 0 {
			frames[i].File = ""
		}
	}
	return frames
}

func symbolize(t *testing.T, file string, addresses []uint64) (answers [][]debuginfo.Frame) {
	var input []byte
	for _, address := range addresses {
		input = append(strconv.AppendUint(input, address, 10), '\n')
	}
	command := exec.Command(need.Program(t, "llvm-symbolizer"), "--obj="+file, "--output-style=JSON", "--no-demangle")
	command.Stdin = bytes.NewReader(input)
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(output) {
		var answer struct {
			Symbol []struct {
				FunctionName, FileName string
				Line                   int
			}
		}
		if err := json.Unmarshal(line, &answer); err != nil {
			t.Fatal(err)
		}
		var frames []debuginfo.Frame
		for _, s := range answer.Symbol {
			frames = append(frames, debuginfo.Frame{Function: s.FunctionName, File: s.FileName, Line: s.Line})
		}
		answers = append(answers, normalise(frames))
	}
	return answers
}

func TestReadsOnlyTheUnitAskedFor(t *testing.T) {
	folder := fixture.Build(t, `gcc -O2 -g -c $SRC/small.c; seq 5000 | sed 's/.*/struct s& { int a, b, c; } v&;/' >big.c; gcc -g big.c small.o -o prog`, "gcc")
	f := fixture.Open(t, folder, "prog")
	d := open(t, f)
	if frames := d.Frames(fixture.Symbol(t, f, "first").Address); len(frames) != 2 || frames[0].Line != 5 {
		t.Errorf("got %v", frames)
	}
	if all := f.Section(".debug_info").Size; uint64(d.Bytes()) > all/10 {
		t.Errorf("holds %d bytes for one small unit of %d", d.Bytes(), all)
	}
}

func TestStatements(t *testing.T) {
	f := fixture.Open(t, fixture.Build(t, "gcc -O2 -g $SRC/small.c -o prog", "gcc"), "prog")
	d := open(t, f)
	for _, c := range []struct {
		file         string
		line, column int
		in           []string
		known        bool
	}{
		{"small.c", 5, 0, []string{"first", "second"}, true},
		{"testdata/small.c", 11, 0, []string{"second"}, true},
		{"small.c", 5, 3, []string{"first", "second"}, true},
		{"small.c", 5, 40, nil, true},
		{"small.c", 3, 0, nil, true},
		{"all.c", 5, 0, nil, false},
		{"data/small.c", 5, 0, nil, false},
	} {
		statements, known := d.Statements(c.file, c.line, c.column)
		var in []string
		for _, statement := range statements {
			function, _ := d.Function(statement.Address)
			in = append(in, function.Name())
		}
		if !slices.Equal(in, c.in) || known != c.known {
			t.Errorf("%v: found in %v, known %v", c, in, known)
		}
	}
}

func TestMoreSplitFilesThanStayOpen(t *testing.T) {
	const count = 40
	folder := fixture.Build(t, fmt.Sprintf(`for n in $(seq %d); do echo "struct s$n { int member$n; } v$n;" >$n.c; done
		gcc -g -gsplit-dwarf -c *.c $SRC/small.c; gcc *.o -o prog`, count), "gcc")
	d := open(t, fixture.Open(t, folder, "prog"))
	member := func(n int) string {
		if e := d.Lookup(debuginfo.Key{Tag: dwarf.TagStructType, Name: fmt.Sprint("s", n)}); e != nil {
			for child := range e.Children() {
				return child.Name()
			}
		}
		return ""
	}
	for n := 1; n <= count; n++ {
		if got := member(n); got != fmt.Sprint("member", n) {
			t.Errorf("struct s%d has %q", n, got)
		}
	}
	// A file that has been closed is not taken back once it has changed.
	fixture.Run(t, folder, "for name in [0-9]*.dwo; do rm $name; cp small.dwo $name; done")
	for n := 1; n <= count; n++ {
		if got := member(n); got != "" && got != fmt.Sprint("member", n) {
			t.Errorf("struct s%d now has %q", n, got)
		}
	}
	if !strings.Contains(fmt.Sprint(d.Err()), ".dwo was changed") {
		t.Errorf("the error is %v", d.Err())
	}
}

// Whatever is changed in a .dwp file, reading it comes to an end.
func TestDamagedPackage(t *testing.T) {
	folder := fixture.Build(t, "gcc -O2 -gdwarf-4 -gsplit-dwarf -fdebug-types-section -c $SRC/small.c; gcc small.o -o prog; dwp small.dwo -o prog.dwp; rm small.dwo", "gcc", "dwp")
	f, whole := fixture.Open(t, folder, "prog"), fixture.Bytes(t, folder, "prog.dwp")
	address, random, inlined := fixture.Symbol(t, f, "first").Address, rand.New(rand.NewPCG(1, 2)), 0
	const tries = 1000
	for range tries {
		damaged := slices.Clone(whole)
		for range 8 {
			damaged[random.IntN(len(damaged))] = byte(random.IntN(3) * random.IntN(128))
		}
		if err := os.WriteFile(path.Join(folder, "prog.dwp"), damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		d := debuginfo.New(f, nil)
		d.FindSplitFiles(f, elffile.DebugSearch{})
		if len(d.Frames(address)) == 2 {
			inlined++
		}
		d.Statements("small.c", 5, 0)
		d.Lookup(debuginfo.Key{Tag: dwarf.TagStructType, Name: "point"})
		d.Close()
	}
	if inlined == 0 || inlined == tries {
		t.Errorf("%d of %d files gave the inlined frame", inlined, tries)
	}
}

func FuzzData(f *testing.F) {
	folder := fixture.Build(f, `for v in 4 5; do gcc -O2 -gdwarf-$v -nostdlib -static -emain -Wl,-z,noseparate-code $SRC/small.c -o $v; done`, "gcc")
	for _, name := range []string{"4", "5"} {
		f.Add(fixture.Bytes(f, folder, name), fixture.Symbol(f, fixture.Open(f, folder, name), "first").Address)
	}
	f.Fuzz(func(t *testing.T, image []byte, address uint64) {
		file, err := elffile.FromBytes("fuzz", image)
		if err != nil || debuginfo.New(file, nil) == nil {
			return
		}
		d := debuginfo.New(file, nil)
		if first, again := d.Frames(address), d.Frames(address); d.Err() == nil && !slices.Equal(first, again) {
			t.Errorf("the answer changed from %v to %v", first, again)
		}
		d.Statements("small.c", 5, 0)
		if e := d.Lookup(debuginfo.Key{Tag: dwarf.TagStructType, Name: "point"}); e != nil {
			for member := range e.Children() {
				member.Type()
			}
		}
	})
}
