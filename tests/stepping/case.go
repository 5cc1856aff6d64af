package stepping

import (
	"sonde/usym/cfi"
	"sonde/usym/unwind"
)

// A Case is a program, and what its stacks may do.
type Case struct {
	// Build is a script for fixture.Program.
	Build string
	// Env is all of the program's environment.
	Env []string
	// FromStart steps from the first instruction, not from the program's SIGUSR2 on.
	FromStart bool
	// HoldsFirstThread keeps the first thread that the program starts from running.
	HoldsFirstThread bool

	// Rules are those of the program's runtime, if it has one.
	Rules cfi.OpenSource
	// SavedSP, if set, stands in for the kernel's walker in finding unwind.Registers.SavedSP.
	SavedSP func(process unwind.Process, threadPointer uint64) uint64

	// Switches matches the functions in which the callers may change otherwise.
	Switches string
	// Rewrites matches functions that are caught halfway through changing return
	// addresses or a signal's context. Only under them may a stack not be whole.
	Rewrites string
	// Subroutines says that a call within generated code makes no frame.
	Subroutines bool
	// Reaches are functions that some stack must hold together, innermost first.
	Reaches string
	// Learns is the least number of rules to be had from reading code.
	Learns int
}
