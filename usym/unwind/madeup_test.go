package unwind

import (
	"sort"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

const (
	loadAddress   = 0x5500_0000_0000
	stackBase     = 0x7000_0000
	generated     = 0x6000_0000 // anonymous code
	generatedSize = 0x1000
)

// madeUp is a process that maps one file and has an array for a stack.
type madeUp struct {
	table *cfi.Table
	stack []uint64
}

// hole is a word of the stack that was not copied.
const hole = 0xdead_dead_dead

func (m *madeUp) Word(address uint64) (uint64, bool) {
	i := (address - stackBase) / 8
	if address%8 != 0 || i >= uint64(len(m.stack)) || m.stack[i] == hole {
		return 0, false
	}
	return m.stack[i], true
}

func (m *madeUp) Locate(address uint64) Code {
	if address-loadAddress < m.table.File().Size() {
		return Code{true, m.table, address - loadAddress}
	}
	return Code{Mapped: address-generated < generatedSize}
}

// slot returns the address of a word of the stack.
func slot(i int) uint64 { return stackBase + 8*uint64(i) }

// loadLabels builds a program, and returns its table and its labels' addresses.
func loadLabels(t testing.TB, script string) (*cfi.Table, map[string]uint64) {
	file, err := elffile.Open(fixture.Program(t, script))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	labels := map[string]uint64{"generated": generated + 8, "nowhere": 0x1234}
	symbols, _ := file.Symbols("")
	for _, s := range symbols {
		offset, _ := file.Offset(s.Address)
		labels[s.Name] = loadAddress + offset
	}
	return cfi.New(file, nil, nil), labels
}

func ruleAt(rows []cfi.Row, offset uint64) cfi.Compact {
	return rows[sort.Search(len(rows), func(i int) bool { return uint64(rows[i].Offset) > offset })-1].Rule
}
