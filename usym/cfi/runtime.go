package cfi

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

// MarkInterpreter has the kernel's walker ask a runtime for its frames in the rows
// that start between two file offsets.
func MarkInterpreter(rows []Row, start, end uint64, runtime RuntimeNumber) {
	for i, row := range rows {
		if uint64(row.Offset) < start || uint64(row.Offset) >= end {
			continue
		}
		switch rule := row.Rule; rule.Kind() {
		case SP:
			rows[i].Rule = Pack(InterpreterSP, rule.n(), rule.b()).withRuntime(runtime)
		case BP:
			rows[i].Rule = Pack(InterpreterBP, rule.n(), rule.b()).withRuntime(runtime)
		case Realigned: // there is no such kind for interpreters, so user space finishes the walk
			rows[i].Rule = Compact(Ask)
		}
	}
}

// withRuntime leaves a rule as it is if its kind has no runtime.
func (c Compact) withRuntime(runtime RuntimeNumber) Compact {
	if !c.Kind().ofRuntime() {
		return c
	}
	return c&(1<<shiftRuntime-1) | Compact(runtime)<<shiftRuntime
}
