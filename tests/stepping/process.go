// Package stepping runs real programs one instruction at a time, and walks their stacks.
//
// At each instruction the stack must be whole, and must follow from the one before: a
// call adds its return address, a return removes it, and nothing else changes the callers.
package stepping

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"

	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/unwind"
)

var pageSize = uint64(os.Getpagesize())

// liveProcess is a stopped child of the test.
type liveProcess struct {
	t        *testing.T
	pid      int
	memory   *os.File
	pages    map[uint64][]byte
	mappings []mapping
	symbols  map[*elffile.File][]elffile.Symbol
	tables   map[string]*cfi.Table
	rules    cfi.OpenSource
}

type mapping struct {
	start, end, offset uint64
	table              *cfi.Table
}

func newLiveProcess(t *testing.T, pid int, tables map[string]*cfi.Table, rules cfi.OpenSource) *liveProcess {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { memory.Close() })
	p := &liveProcess{t: t, pid: pid, memory: memory, pages: map[uint64][]byte{}, tables: tables, rules: rules, symbols: map[*elffile.File][]elffile.Symbol{}}
	p.readMappings()
	return p
}

func (p *liveProcess) readMappings() {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.pid))
	p.mappings = nil
	for line := range strings.Lines(string(maps)) {
		var m mapping
		var access, device, inode, path string
		_, _ = fmt.Sscanf(line, "%x-%x %s %x %s %s %s", &m.start, &m.end, &access, &m.offset, &device, &inode, &path) // anonymous memory has no path
		if strings.Contains(access, "x") && path != "[vsyscall]" {
			m.table = p.table(path, m)
			p.mappings = append(p.mappings, m)
		}
	}
}

func (p *liveProcess) table(path string, m mapping) *cfi.Table {
	if table, ok := p.tables[path]; ok || path == "" {
		return table
	}
	file, err := elffile.Open(path)
	if path == "[vdso]" {
		image := make([]byte, m.end-m.start)
		_, _ = p.memory.ReadAt(image, int64(m.start))
		file, err = elffile.FromBytes(path, image)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { file.Close() })
	p.tables[path] = cfi.New(file, nil, p.rules)
	return p.tables[path]
}

func (p *liveProcess) Word(address uint64) (uint64, bool) {
	base := address &^ (pageSize - 1)
	page, ok := p.pages[base]
	if !ok {
		page = make([]byte, pageSize+8)
		n, _ := p.memory.ReadAt(page, int64(base))
		page = page[:n]
		p.pages[base] = page
	}
	if address-base+8 > uint64(len(page)) {
		return 0, false
	}
	return binary.LittleEndian.Uint64(page[address-base:]), true
}

func (p *liveProcess) Locate(address uint64) unwind.Code {
	for _, m := range p.mappings {
		if address >= m.start && address < m.end {
			return unwind.Code{Mapped: true, Table: m.table, Offset: address - m.start + m.offset}
		}
	}
	return unwind.Code{}
}

// function names the symbol at or before an address.
func (p *liveProcess) function(address uint64) string {
	code := p.Locate(address)
	if code.Table == nil {
		return "?"
	}
	file := code.Table.File()
	address, _ = file.Address(code.Offset)
	if p.symbols[file] == nil {
		p.symbols[file], _ = file.Symbols("")
	}
	best := elffile.Symbol{Name: file.Path}
	for _, s := range p.symbols[file] {
		if s.Address <= address && s.Address > best.Address {
			best = s
		}
	}
	return fmt.Sprintf("%s+%#x", best.Name, address-best.Address)
}

func (p *liveProcess) spell(frames []unwind.Frame) string {
	var names []string
	for _, frame := range frames {
		names = append(names, p.function(frame.Address))
	}
	return strings.Join(names, " < ")
}
