package cfi

import (
	"cmp"
	"slices"

	"sonde/usym/arch"
)

// A RuntimeNumber tells the kernel's walker which runtime a rule belongs to. It is from 1 to MaxRuntime.
type RuntimeNumber uint8

// MaxRuntime is the highest number that a rule has room for.
const MaxRuntime RuntimeNumber = 1<<(32-shiftRuntime) - 1

// SetRuntime gives a runtime's number to all rows of kind Runtime.
func SetRuntime(rows []Row, runtime RuntimeNumber) {
	for i, row := range rows {
		if row.Rule.Kind() == Runtime {
			rows[i].Rule = row.Rule.withRuntime(runtime)
		}
	}
}

// MarkInterpreter has the kernel's walker ask a runtime for its frames in the code between two file offsets.
func MarkInterpreter(rows []Row, start, end uint32, runtime RuntimeNumber) []Row {
	rows, from, to := isolate(rows, start, end)
	for i := from; i < to; i++ {
		switch rule := rows[i].Rule; rule.Kind() {
		case SP:
			rows[i].Rule = Pack(InterpreterSP, rule.n(), rule.b()).withRuntime(runtime)
		case BP:
			rows[i].Rule = Pack(InterpreterBP, rule.n(), rule.b()).withRuntime(runtime)
		case Realigned: // there is no such kind for interpreters, so user space finishes the walk
			rows[i].Rule = Compact(Ask)
		}
	}
	return rows
}

// MarkOwned gives the code between two file offsets to a runtime, whatever rules it has.
func MarkOwned(rows []Row, start, end uint32, runtime RuntimeNumber) []Row {
	rows, from, to := isolate(rows, start, end)
	return slices.Replace(rows, from, to, Row{start, Compact(Owned).withRuntime(runtime)})
}

// isolate makes rows start at two offsets, the lower first, and returns their indexes.
func isolate(rows []Row, start, end uint32) (_ []Row, from, to int) {
	split := func(offset uint32) int {
		i, found := slices.BinarySearchFunc(rows, offset, func(row Row, offset uint32) int { return cmp.Compare(row.Offset, offset) })
		if !found {
			rows = slices.Insert(rows, i, Row{offset, rows[i-1].Rule})
		}
		return i
	}
	from, to = split(start), split(end)
	return rows, from, to
}

// Operands returns a rule's N and B.
func (c Compact) Operands() (n, b int64) {
	if c.Kind().ofRuntime() {
		return c.n() & maxRuntimeN, c.b()
	}
	return c.n(), c.b()
}

// SavedAt returns where a frame has the return address and the caller's frame pointer, or 0 for one that is still in its register.
func (c Compact) SavedAt(a *arch.Arch, cfa, sp, fp uint64) (pc, callerFP uint64) {
	return processors[a].savedAt(c, cfa, sp, fp)
}

// withRuntime leaves a rule as it is if its kind has no runtime.
func (c Compact) withRuntime(runtime RuntimeNumber) Compact {
	if !c.Kind().ofRuntime() {
		return c
	}
	return c&(1<<shiftRuntime-1) | Compact(runtime)<<shiftRuntime
}
