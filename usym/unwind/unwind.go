// Package unwind walks a copy of a thread's stack in user space. It is the
// reference for the kernel's walker, and takes over where that one asks.
package unwind

import "sonde/usym/cfi"

// Process is what a walk sees of the traced process.
type Process interface {
	// Word reads the 8 bytes at an address, which need not be aligned.
	Word(address uint64) (value uint64, ok bool)
	// Locate says what executable mapping holds an address.
	Locate(address uint64) Code
}

// Code is a place in an executable mapping. The zero value is no mapping.
type Code struct {
	Mapped bool
	Table  *cfi.Table // nil for anonymous code, or if the file cannot be read
	Offset uint64     // in the table's file
}

// Frame is one function's place on the stack.
type Frame struct {
	Address uint64
	// Exact is false for a return address, which belongs to the call before it.
	Exact bool
}

// Place returns an address within the frame's current instruction. After a
// call that never returns, the return address is in some other function.
func (f Frame) Place() uint64 {
	if f.Exact {
		return f.Address
	}
	return f.Address - 1
}

// A Step is a runtime's own way from a frame to its caller, which a rule of the form Custom carries.
type Step interface {
	cfi.Step
	// Caller returns at least the caller's pc and stack pointer and Stepped, or else why the walk ends.
	Caller(rule *cfi.Rule, callee *Registers, process Process) (Registers, Outcome)
}

// Outcome says how a walk ended.
type Outcome uint8

// The ways in which a walk ends.
const (
	Whole           Outcome = iota // it reached the outermost frame
	Limit                          // there are more frames than were asked for
	NoRules                        // code without rules, and nothing else led on
	Unreadable                     // a word of the stack is not in the copy
	NoProgress                     // the caller's frame is not above the callee's
	Unmapped                       // an address lies in no executable mapping
	UnknownRegister                // a rule needs a register whose value is lost
	BadRule                        // a rule cannot be evaluated
	NumOutcomes

	// Stepped is what one step gives when it has found the caller. No walk ends with it.
	Stepped = NumOutcomes
)

var outcomeNames = [NumOutcomes]string{
	"whole", "frame limit", "no unwind rules", "stack not readable", "no progress",
	"address in no mapping", "register not known", "bad unwind rule",
}

// String returns the reason as a truncated stack shows it.
func (o Outcome) String() string { return outcomeNames[o] }
