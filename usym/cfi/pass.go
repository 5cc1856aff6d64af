package cfi

import (
	"debug/elf"
	"sort"
	"sync"
)

// The most instructions that a pass evaluates. Only a file whose functions
// share their instructions, as no linker's do, comes near.
const (
	ruleBudget = 1 << 20
	rowsBudget = 1 << 26
)

// A pass moves through a range of addresses, from one rule to the next.
type pass struct {
	table *Table
	// at is the first address still to be described. The source at work is
	// wanted up to stop.
	at, stop uint64
	toOffset uint64 // added to an address
	rule     Rule
	budget   int
	// function is the start of the one that the pass ended in, if inFunction.
	function   uint64
	inFunction bool

	compiling bool
	rows      []Row

	cie        cie   // the last one used
	initial    state // as that left it
	remembered []state
}

// sparePasses saves each look-up of a rule a kilobyte of garbage.
var sparePasses = sync.Pool{New: func() any { return new(pass) }}

func (p *pass) release() {
	*p = pass{remembered: p.remembered[:0]}
	sparePasses.Put(p)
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
	var s source
	for ; s == nil && len(sources) > 0; sources = sources[1:] {
		s = sources[0]()
	}
	if s == nil {
		start, end := lo+p.toOffset, hi+p.toOffset
		form := p.table.gapForm(start, end)
		p.rule = Rule{Form: form, Start: start, End: end}
		p.stop = stop
		p.emit(hi)
		return
	}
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
		p.cover(sources, min(from, p.at), next, stop)
	}
}

// emit says that the pass's rule holds up to an address, and reports whether
// the pass wants more from this source. If not, the rule must be left as it is.
func (p *pass) emit(until uint64) bool {
	if until = min(until, p.stop); until > p.at {
		if p.compiling {
			p.addRow(p.table.Compact(&p.rule))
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
