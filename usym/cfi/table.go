// Package cfi compiles a file's call-frame information into rules for the two
// stack walkers.
//
// A file has several sources of rules, each a list of functions sorted by
// address. In order of authority they are .eh_frame, Go's pclntab,
// .debug_frame, the .debug_frame of a separate debug file, and the linker's
// stubs. One pass over a range of addresses takes the functions of the first
// source, and fills the holes between them by a pass with the remaining
// sources. What no source covers is a gap. Landmarks, such as the entry point
// or a signal trampoline, are recognised from the code and override all that.
//
// The rule at one place is a pass over one byte, and the kernel's rows are a
// pass over all the code, so the two walkers cannot be told different things.
package cfi

import (
	"cmp"
	"debug/elf"
	"math"
	"slices"
	"sort"
	"sync"

	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// Table gives the rules of one file. It reads each source on first use, so the
// file must stay open. It is safe for concurrent use.
type Table struct {
	file     *elffile.File
	segments []elf.ProgHeader // those with code, by file offset
	sources  []func() source  // each gives nil if the file lacks it
	entry    func() landmark
}

// A source is a list of functions, sorted by address.
type source interface {
	count() int
	start(i int) uint64
	// describe gives the pass the rules of function i, and returns where it ends.
	describe(i int, p *pass) (end uint64)
}

// New returns a file's table. It reads nothing yet. debugFile, if not nil,
// opens the separate debug file or returns nil. It is called at most once, for
// code that the file itself has no rules for, and the table closes the result.
func New(file *elffile.File, debugFile func() *elffile.File) *Table {
	t := &Table{file: file, segments: codeSegments(file)}
	t.entry = sync.OnceValue(t.findEntry)
	for _, open := range []func() source{
		func() source { return openEHFrame(file) },
		func() source { return openGo(file) },
		func() source { return openDebugFrame(file) },
		func() source { return openSeparateDebugFrame(debugFile) },
		func() source { return openStubs(file) },
	} {
		t.sources = append(t.sources, sync.OnceValue(open))
	}
	return t
}

// codeSegments leaves out what overlaps, wraps around or is not in the file.
func codeSegments(file *elffile.File) (segments []elf.ProgHeader) {
	if file.Machine != arch.Host.Machine || file.Class != elf.ELFCLASS64 {
		return nil
	}
	byOffset := func(a, b elf.ProgHeader) int { return cmp.Compare(a.Off, b.Off) }
	var free uint64
	for _, s := range slices.SortedFunc(slices.Values(file.Segments), byOffset) {
		if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && s.Off >= free && s.Off < file.Size() && s.Vaddr < math.MaxInt64 {
			s.Filesz = min(s.Filesz, file.Size()-s.Off)
			segments, free = append(segments, s), s.Off+s.Filesz
		}
	}
	return segments
}

// File returns the file that the table describes.
func (t *Table) File() *elffile.File { return t.file }

// Code returns the file's executable segments, by offset.
func (t *Table) Code() []elf.ProgHeader { return t.segments }

// Rule returns the rule at a file offset. It evaluates one function's
// instructions, so a caller that repeats itself should keep the answer.
func (t *Table) Rule(offset uint64) Rule {
	segment, address, ok := t.locate(offset)
	if !ok {
		return Rule{Form: Gap}
	}
	if mark, ok := t.landmarkAt(segment, address); ok {
		return mark.rule()
	}
	return t.passOver(segment, address).rule
}

// Function returns the file offset at which the function that holds an offset
// starts, if the file has rules for it.
func (t *Table) Function(offset uint64) (start uint64, ok bool) {
	segment, address, ok := t.locate(offset)
	if !ok {
		return 0, false
	}
	p := t.passOver(segment, address)
	return p.function + p.toOffset, p.inFunction
}

func (t *Table) locate(offset uint64) (segment elf.ProgHeader, address uint64, ok bool) {
	for _, s := range t.segments {
		if offset-s.Off < s.Filesz {
			return s, offset - s.Off + s.Vaddr, true
		}
	}
	return segment, 0, false
}

// passOver makes a pass over one byte.
func (t *Table) passOver(segment elf.ProgHeader, address uint64) *pass {
	p := &pass{table: t, fuel: ruleFuel}
	p.run(segment, address, address+1)
	return p
}

// Rows compiles the whole file, anew at each call. The first row is at offset
// 0, no two neighbours have the same rule, and what is not code has Ask. So
// has everything from 4 GiB on.
func (t *Table) Rows() []Row {
	p := &pass{table: t, fuel: rowsFuel, compiling: true}
	const rowsPerFunction = 10
	if s := t.sources[0](); s != nil {
		p.rows = make([]Row, 0, min(rowsPerFunction*s.count(), 1<<22))
	}
	p.rows = append(p.rows, Row{0, Compact(Ask)})
	for _, s := range t.segments {
		if s.Off >= math.MaxUint32 {
			break
		}
		end := s.Vaddr + min(s.Filesz, math.MaxUint32-s.Off)
		from := s.Vaddr
		for _, mark := range t.landmarks(s) {
			p.run(s, from, min(mark.start, end))
			p.rule, p.stop = mark.rule(), end
			p.hold(mark.end)
			from = p.at
		}
		p.run(s, from, end)
		p.addRow(Compact(Ask))
	}
	return p.rows
}

// The most instructions that a pass evaluates. Only a file whose functions
// share their instructions, as no linker's do, comes near.
const (
	ruleFuel = 1 << 20
	rowsFuel = 1 << 26
)

// A pass moves through a range of addresses, from one rule to the next.
type pass struct {
	table *Table
	// at is the first address still to be described. The source at work is
	// wanted up to stop.
	at, stop uint64
	toOffset uint64 // added to an address
	rule     Rule
	fuel     int
	// function is the start of the one that the pass ended in, if inFunction.
	function   uint64
	inFunction bool

	compiling bool
	rows      []Row

	cie        cie // the last one used
	remembered []state
}

func (p *pass) run(segment elf.ProgHeader, from, to uint64) {
	p.at, p.toOffset = from, segment.Off-segment.Vaddr
	p.cover(p.table.sources, segment.Vaddr, segment.Vaddr+segment.Filesz, to)
}

// cover describes the code up to stop, which lies within a hole from lo to hi
// that sources of more authority have left.
func (p *pass) cover(sources []func() source, lo, hi, stop uint64) {
	stop = min(stop, hi)
	if p.at >= stop {
		return
	}
	for len(sources) > 0 && sources[0]() == nil {
		sources = sources[1:]
	}
	if len(sources) == 0 {
		p.rule, p.stop = p.table.gapRule(lo+p.toOffset, hi+p.toOffset), stop
		p.hold(hi)
		return
	}
	s := sources[0]()
	count := s.count()
	for i := sort.Search(count, func(i int) bool { return s.start(i) > p.at }) - 1; p.at < stop; i++ {
		from, next := lo, hi
		if i+1 < count {
			next = min(hi, s.start(i+1))
		}
		if p.stop = min(stop, next); i >= 0 && p.at < p.stop {
			from = max(lo, s.describe(i, p))
			p.function, p.inFunction = s.start(i), p.at >= stop
		}
		p.cover(sources[1:], min(from, p.at), next, stop)
	}
}

// hold says that the pass's rule holds up to an address, and reports whether
// the pass wants more from this source. If not, the rule must be left as it is.
func (p *pass) hold(until uint64) bool {
	if until = min(until, p.stop); until > p.at {
		if p.compiling {
			p.addRow(p.rule.compact())
		}
		p.at = until
	}
	return p.at < p.stop
}

func (p *pass) addRow(rule Compact) {
	offset := uint32(p.at + p.toOffset)
	if last := len(p.rows) - 1; p.rows[last].Offset == offset {
		p.rows = p.rows[:last]
	}
	if len(p.rows) == 0 || p.rows[len(p.rows)-1].Rule != rule {
		p.rows = append(p.rows, Row{offset, rule})
	}
}
