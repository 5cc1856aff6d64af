package cfi

import (
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
)

func ruleIn(rows []Row, offset uint64) Compact {
	return rows[sort.Search(len(rows), func(i int) bool { return uint64(rows[i].Offset) > offset })-1].Rule
}

func checkRows(t testing.TB, rows []Row) {
	t.Helper()
	if rows[0].Offset != 0 || rows[len(rows)-1].Rule != Compact(Ask) {
		t.Fatalf("rows run from %+v to %+v", rows[0], rows[len(rows)-1])
	}
	for i := 1; i < len(rows); i++ {
		if rows[i].Offset <= rows[i-1].Offset || rows[i].Rule == rows[i-1].Rule {
			t.Fatalf("row %+v follows %+v", rows[i], rows[i-1])
		}
	}
}

// checkBothViews compares the rule at one place with the rows, at the edges of
// at most some thousands of them.
func checkBothViews(t testing.TB, table *Table) []Row {
	t.Helper()
	rows := table.Rows()
	checkRows(t, rows)
	for i := 1; i < len(rows); i += 1 + len(rows)/4000 {
		for _, offset := range []uint64{uint64(rows[i].Offset) - 1, uint64(rows[i].Offset)} {
			if rule := table.Rule(offset); table.Compact(&rule) != ruleIn(rows, offset) {
				t.Fatalf("at offset %#x the rule is %#x and the row %#x", offset, table.Compact(&rule), ruleIn(rows, offset))
			}
		}
	}
	return rows
}

func open(t testing.TB, path string) *Table {
	t.Helper()
	file, err := elffile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return New(file, func() *elffile.File { return file.DebugFile(elffile.DebugSearch{}) }, nil)
}

func read(t testing.TB, path string) []byte {
	image, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return image
}

func withoutSections(t testing.TB, path string) *Table {
	image := read(t, path)
	clear(image[40:48]) // e_shoff
	clear(image[60:64]) // e_shnum, e_shstrndx
	file, err := elffile.FromBytes(path, image)
	if err != nil {
		t.Fatal(err)
	}
	return New(file, nil, nil)
}

// kindsIn lists the kinds of rule in a function or section, in order of appearance.
func kindsIn(t *testing.T, table *Table, rows []Row, name string) (kinds []Kind) {
	t.Helper()
	var start, size uint64
	if section := table.file.Section(name); section != nil {
		start, size = section.Addr, section.Size
	} else if symbols, _ := table.file.Lookup(name); len(symbols) > 0 {
		start, size = symbols[0].Address, max(symbols[0].Size, 1)
	} else {
		t.Fatalf("no %s", name)
	}
	start, _ = table.file.Offset(start)
	for offset := start; offset < start+size; offset++ {
		if kind := ruleIn(rows, offset).Kind(); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

const (
	compile        = "gcc -O2 $SRC/program.c -o program "
	debugFrameOnly = compile + "-g -fno-asynchronous-unwind-tables "
)

func TestSources(t *testing.T) {
	for name, c := range map[string]struct{ script, described string }{
		"eh_frame":          {compile + "$SRC/instructions.s", "program"},
		"fixed address":     {compile + "-no-pie -fno-pie", "program"},
		"no header":         {compile + "-Wl,--no-eh-frame-hdr", "program"},
		"static":            {compile + "-static", "program"},
		"lld":               {compile + "-fuse-ld=lld", "program"},
		"debug_frame":       {debugFrameOnly, "program"},
		"CIE version 4":     {debugFrameOnly + "-Wa,--gdwarf-cie-version=4", "program"},
		"no directives":     {debugFrameOnly + "-fno-dwarf2-cfi-asm", "program"},
		"64-bit DWARF":      {debugFrameOnly + "-fno-dwarf2-cfi-asm -gdwarf64", "program"},
		"compressed":        {debugFrameOnly + "-gz", "program"},
		"separate and both": {debugFrameOnly + "; cp program whole; objcopy --only-keep-debug --compress-debug-sections program debug; objcopy --strip-debug --add-gnu-debuglink=debug program", "whole"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := fixture.Program(t, c.script)
			table := open(t, path)
			if compared := agreeWithReadelf(t, table, filepath.Join(filepath.Dir(path), c.described)); compared < 20 {
				t.Errorf("compared only %d rows", compared)
			}
			checkBothViews(t, table)
		})
	}
}

func TestFunction(t *testing.T) {
	table := open(t, fixture.Program(t, compile))
	for name, want := range map[string]bool{"realigned": true, "_start": true, "frame_dummy": false} {
		symbols, _ := table.file.Lookup(name)
		start, _ := table.file.Offset(symbols[0].Address)
		for _, offset := range []uint64{start, start + max(symbols[0].Size, 1) - 1} {
			if got, ok := table.Function(offset); ok != want || ok && got != start {
				t.Errorf("offset %#x in %s: got %#x, %v", offset, name, got, ok)
			}
		}
	}
}

func TestSparingTableHasTheSameRows(t *testing.T) {
	table := open(t, fixture.Program(t, compile))
	sparing := NewSparing(table.file, nil)
	if sparing.sources[0]().(*frames).data != nil {
		t.Error(".eh_frame has been read")
	}
	if got, want := sparing.Rows(), New(table.file, nil, nil).Rows(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoSectionHeaders(t *testing.T) {
	path := fixture.Program(t, compile)
	if got, want := withoutSections(t, path).Rows(), open(t, path).Rows(); !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestKinds(t *testing.T) {
	noRules := "-fno-asynchronous-unwind-tables "
	for script, want := range map[string]map[string][]Kind{
		compile: {
			"fixed": {SP}, "variable": {SP, BP}, "realigned": {SP, Ask, Realigned}, "huge": {SP, Ask},
			"_start": {Outermost}, ".plt": {SP, PLT}, "_init": {Ask}, "frame_dummy": {Ask}, ".rodata": {Ask},
		},
		compile + "-fuse-ld=lld":                       {".plt": {SP, PLT}},
		compile + "-static":                            {".plt": {SP}, "__restore_rt": {Signal}},
		compile + "-static -Wl,-u,makecontext":         {"__start_context": {Outermost}},
		compile + noRules:                              {"fixed": {Ask}},
		compile + noRules + "-O0":                      {"fixed": {FramePointer}, "_init": {Ask}},
		"musl-" + compile + "-static -Wl,-u,sigaction": {"_start": {Outermost}, "__restore_rt": {Signal}},
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			table := open(t, fixture.Program(t, script))
			rows := checkBothViews(t, table)
			for name, kinds := range want {
				if got := kindsIn(t, table, rows, name); !slices.Equal(got, kinds) {
					t.Errorf("%s has kinds %v, want %v", name, got, kinds)
				}
			}
		})
	}
}

func TestBoostContext(t *testing.T) {
	table := New(openLibrary(t, "libboost_context"), nil, nil)
	if got := kindsIn(t, table, table.Rows(), "make_fcontext"); !slices.Equal(got, []Kind{Ask, Outermost}) {
		t.Errorf("got kinds %v", got)
	}
}

// Old linkers name a library's first function as its entry point.
func TestLibraryHasNoEntry(t *testing.T) {
	for _, function := range []string{"use", "variable", "main"} {
		table := open(t, fixture.Program(t, compile+"-shared -fPIC -Wl,-e,"+function))
		if slices.ContainsFunc(table.Rows(), func(r Row) bool { return r.Rule.Kind() == Outermost }) {
			t.Errorf("%s is taken for the start of a program", function)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	table := New(openLibrary(t, "libc.so.6"), nil, nil)
	var group sync.WaitGroup
	results := make([][]Row, 4)
	for i := range results {
		group.Go(func() {
			table.Rule(table.segments[0].Off + uint64(i)<<12)
			results[i] = table.Rows()
		})
	}
	group.Wait()
	if !slices.Equal(results[0], results[3]) {
		t.Error("two compilations differ")
	}
}

// FuzzFile damages whole files: headers, search table, entries and code.
func FuzzFile(f *testing.F) {
	const small = "-s -Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro "
	f.Add(read(f, fixture.Program(f, compile+small)))
	f.Add(read(f, fixture.Program(f, compile+small+"-Wl,--no-eh-frame-hdr")))
	f.Fuzz(func(t *testing.T, image []byte) {
		file, err := elffile.FromBytes("fuzzed", image)
		if err != nil {
			return
		}
		table := New(file, nil, nil)
		rows := table.Rows()
		checkRows(t, rows)
		for _, row := range rows[:min(len(rows), 64)] {
			table.Rule(uint64(row.Offset))
		}
	})
}

// FuzzSection spends all its effort on entries and their instructions.
func FuzzSection(f *testing.F) {
	file := open(f, fixture.Program(f, debugFrameOnly+"$SRC/instructions.s")).file
	for _, name := range []string{".eh_frame", ".debug_frame"} {
		data, _ := file.Section(name).Data()
		f.Add(data, name == ".debug_frame")
	}
	address := file.Section(".eh_frame").Addr
	f.Fuzz(func(t *testing.T, data []byte, debug bool) {
		section := (&frames{data: bytes.Clone(data), address: address, wordSize: x86.WordSize, debug: debug}).indexed(file)
		table := New(file, nil, nil)
		table.sources = []func() source{func() source { return section }}
		checkBothViews(t, table)
	})
}

func TestOtherMachine(t *testing.T) {
	table := open(t, fixture.Program(t, compile))
	table.file.Machine = elf.EM_RISCV
	if rows := New(table.file, nil, nil).Rows(); len(rows) != 1 {
		t.Errorf("got %d rows", len(rows))
	}
}
