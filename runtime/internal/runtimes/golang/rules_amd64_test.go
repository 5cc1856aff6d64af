package golang_test

import (
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"testing"

	"sonde/runtime/internal/runtimes/golang"
	"sonde/tests/fixture"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

func ruleIn(rows []cfi.Row, offset uint64) cfi.Compact {
	return rows[sort.Search(len(rows), func(i int) bool { return uint64(rows[i].Offset) > offset })-1].Rule
}

// kindsIn lists the kinds of rule in a function, in order of appearance.
func kindsIn(t *testing.T, file *elffile.File, rows []cfi.Row, name string) (kinds []cfi.Kind) {
	function := fixture.Symbol(t, file, name)
	start, _ := file.Offset(function.Address)
	for offset := start; offset < start+function.Size; offset++ {
		if kind := ruleIn(rows, offset).Kind(); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// checkBothViews compares the rule at one place with the rows, at the edges of some thousands of them.
func checkBothViews(t *testing.T, table *cfi.Table, rows []cfi.Row) {
	for i := 1; i < len(rows); i += 1 + len(rows)/4000 {
		for _, offset := range []uint64{uint64(rows[i].Offset) - 1, uint64(rows[i].Offset)} {
			if rule := table.Rule(offset); table.Compact(&rule) != ruleIn(rows, offset) {
				t.Fatalf("at offset %#x the rule is %#x and the row %#x", offset, table.Compact(&rule), ruleIn(rows, offset))
			}
		}
	}
}

func fromBytes(t *testing.T, image []byte) *elffile.File {
	file, err := elffile.FromBytes("changed", image)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestRules(t *testing.T) {
	for _, flags := range []string{
		"", "-ldflags=-linkmode=external", "-buildmode=pie '-ldflags=-linkmode=external -extldflags=-fuse-ld=lld'",
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			path := fixture.Program(t, "cp $SRC/cgo.go .; CGO_ENABLED=1 go build -o program "+flags+" cgo.go; objcopy --strip-all program stripped")
			file := fixture.Open(t, path)
			table := cfi.New(file, nil, golang.Rules)
			rows := table.Rows()
			checkBothViews(t, table, rows)
			for name, kinds := range map[string][]cfi.Kind{
				"runtime.main":                      {cfi.SP},
				"runtime.goexit.abi0":               {cfi.Outermost},
				"runtime.systemstack.abi0":          {cfi.SP, cfi.Switch},
				"runtime.mcall":                     {cfi.SP, cfi.Outermost},
				"runtime.cgocallback.abi0":          {cfi.SP, cfi.Switch},
				"runtime.asyncPreempt.abi0":         {cfi.Ask},
				"runtime.sigtramp.abi0":             {cfi.SP},
				"runtime.asmcgocall.abi0":           {cfi.SP, cfi.Switch, cfi.Runtime},
				"runtime.sigreturn__sigaction.abi0": {cfi.Signal, cfi.SP},
			} {
				if got := kindsIn(t, file, rows, name); !slices.Equal(got, kinds) {
					t.Errorf("%s has kinds %v, want %v", name, got, kinds)
				}
			}

			stripped := []*elffile.File{fixture.Open(t, filepath.Dir(path), "stripped")}
			if !strings.Contains(flags, "lld") { // whose relocations are found by their section
				image := fixture.Bytes(t, path)
				clear(image[40:48]) // e_shoff
				clear(image[60:64]) // e_shnum, e_shstrndx
				stripped = append(stripped, fromBytes(t, image))
			}
			main := fixture.Symbol(t, file, "runtime.main")
			for _, bare := range stripped {
				offset, _ := bare.Offset(main.Address + main.Size/2)
				rule := cfi.New(bare, nil, golang.Rules).Rule(offset)
				if rule.CFA.Offset < 32 || rule.Columns[x86.RBP] != (cfi.Column{How: cfi.AtOffset, Operand: -16}) {
					t.Errorf("stripped, runtime.main has the rule %+v", rule)
				}
			}
		})
	}
}

func TestUnreadableTableRulesOutDebugFrame(t *testing.T) {
	folder := fixture.Build(t, "go build -o program $SRC/hello.go", "go")
	file, image := fixture.Open(t, folder, "program"), fixture.Bytes(t, folder, "program")
	image[file.Section(".gopclntab").Offset] = 0xe0 // a layout that no release has
	offset, _ := file.Offset(fixture.Symbol(t, file, "main.hidden").Address)
	unreadable := fromBytes(t, image)
	if rule := cfi.New(unreadable, nil, nil).Rule(offset); !rule.HasRules() {
		t.Fatal("the program has no .debug_frame")
	}
	if rule := cfi.New(unreadable, nil, golang.Rules).Rule(offset); rule.Form != cfi.Framed {
		t.Errorf("got the rule %+v", rule)
	}
}

func TestARM64Rules(t *testing.T) {
	folder := fixture.Build(t, "cp $SRC/cgo.go .; GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc go build -o program cgo.go", "go", "aarch64-linux-gnu-gcc")
	file := fixture.Open(t, folder, "program")
	table := cfi.New(file, nil, golang.Rules)
	rows := table.Rows()
	checkBothViews(t, table, rows)
	for name, kinds := range map[string][]cfi.Kind{
		"runtime.main":              {cfi.SP},
		"runtime.goexit.abi0":       {cfi.Outermost},
		"runtime.systemstack.abi0":  {cfi.SP, cfi.Switch, cfi.Ask},
		"runtime.mcall":             {cfi.SP, cfi.Outermost},
		"runtime.clone.abi0":        {cfi.SP, cfi.Cloned, cfi.Outermost},
		"runtime.cgocallback.abi0":  {cfi.SP, cfi.Switch},
		"runtime.nanotime1.abi0":    {cfi.SP, cfi.Switch},
		"runtime.asyncPreempt.abi0": {cfi.Ask},
		"runtime.asmcgocall.abi0":   {cfi.SP, cfi.Switch, cfi.Runtime},
	} {
		if got := kindsIn(t, file, rows, name); !slices.Equal(got, kinds) {
			t.Errorf("%s has kinds %v, want %v", name, got, kinds)
		}
	}
	// These lower the stack pointer themselves, so the return address is not at it.
	for name, want := range map[string]int32{"crosscall2": -8, "runtime.callCgoMmap.abi0": -16} {
		function := fixture.Symbol(t, file, name)
		start, _ := file.Offset(function.Address)
		var deepest cfi.Rule
		for offset := start; offset < start+function.Size; offset += 4 {
			if rule := table.Rule(offset); rule.CFA.Offset >= deepest.CFA.Offset {
				deepest = rule
			}
		}
		if deepest.Return != (cfi.Column{How: cfi.AtOffset, Operand: want}) || deepest.CFA.Offset <= 16 {
			t.Errorf("%s has its return address at %+v in a frame of %d bytes", name, deepest.Return, deepest.CFA.Offset)
		}
	}
}
