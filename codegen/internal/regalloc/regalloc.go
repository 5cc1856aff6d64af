// Package regalloc gives each virtual register one home for its whole live range: a machine
// register, a slot in the frame, or a slot in scratch memory.
//
// The method is linear scan. Instructions are numbered in the order of their blocks, and a
// register lives from its first mention to its last, or to the end of a loop that it enters
// alive. That covers every path, because all other jumps go forwards. Live ranges are then taken
// in order of their start. One that spans a call needs R6 to R9, and any other may also have
// R1 to R4. When none is free, whichever candidate lives longest is spilled:
//
//	v1 = call A    v1: 1..4, spans the call at 2  -> R6
//	v2 = call B    v2: 2..3                       -> R1
//	v3 = v2 + 1    v3: 3..4, starts as v2 ends    -> R1, so that nothing is moved
//	return v1 + v3
//
// R0 and R5 are never given out. The emitter uses them to fetch operands that are not in a
// register, so a spill needs no rewriting and no second round.
//
// The frame is small, and shared with callees. If the function has an Overflow, spills that do not fit
// go to scratch memory. Two kinds of register cannot: a tracked one, since the verifier forgets
// what is stored there, and one that is alive before the function has that memory.
package regalloc

import (
	"cmp"
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
)

// The registers that are left to the emitter.
const (
	Temp0 = asm.R0
	Temp1 = asm.R5
)

var (
	preserved = []asm.Register{asm.R6, asm.R7, asm.R8, asm.R9}
	all       = append([]asm.Register{asm.R1, asm.R2, asm.R3, asm.R4}, preserved...)
)

// A Home is Reg itself, or if Spilled the 8 bytes at Offset from where Reg points.
type Home struct {
	Reg     asm.Register
	Spilled bool
	Offset  int
}

// An Assignment is the result for one function.
type Assignment struct {
	// Homes has an entry for each virtual register. That of an unused one is Temp0.
	Homes []Home
	// FrameBytes and OverflowBytes are how much of each is used.
	FrameBytes, OverflowBytes int
}

// Overflows reports whether a register's home is in scratch memory.
func (a Assignment) Overflows(reg ir.Reg) bool {
	return a.Homes[reg].Spilled && a.Homes[reg].Reg != asm.RFP
}

// Allocate assigns the function's registers. If it has an Overflow, its frame keeps to
// frameBytes as far as it can.
func Allocate(f *ir.Func, frameBytes int) Assignment {
	ranges := findLiveRanges(f)
	s := scan{homes: make([]Home, len(f.Tracked))}
	if base := slices.IndexFunc(ranges, func(l *liveRange) bool { return l.reg == f.Overflow.Reg }); base >= 0 {
		for _, l := range ranges[base+1:] {
			l.mayOverflow = !f.Tracked[l.reg]
		}
		// The base of the spills must itself stay in a register throughout.
		ranges = slices.Delete(ranges, base, base+1)
		s.take(asm.R9, &liveRange{reg: f.Overflow.Reg, end: forever})
	}
	for _, l := range ranges {
		s.place(l)
	}
	slices.SortStableFunc(s.spilled, func(a, b *liveRange) int { return cmp.Compare(a.start, b.start) })
	return assignSlots(f, frameBytes, s.spilled, s.homes)
}

type scan struct {
	homes   []Home
	holders [asm.R10]*liveRange
	spilled []*liveRange
}

func (s *scan) take(reg asm.Register, l *liveRange) {
	s.holders[reg], s.homes[l.reg] = l, Home{Reg: reg}
}

func (s *scan) place(l *liveRange) {
	choices := all
	if l.spansCall {
		choices = preserved
	}
	for _, reg := range append([]asm.Register{l.wanted, s.homes[l.source].Reg}, choices...) {
		if holder := s.holders[reg]; slices.Contains(choices, reg) && (holder == nil || holder.end <= l.start) {
			s.take(reg, l)
			return
		}
	}
	victim := l
	for _, reg := range choices {
		if holder := s.holders[reg]; holder.end != forever && holder.end > victim.end {
			victim = holder
		}
	}
	if victim != l {
		s.take(s.homes[victim.reg].Reg, l)
	}
	s.homes[victim.reg] = Home{}
	s.spilled = append(s.spilled, victim)
}
