// Package unwind walks a copy of a thread's stack in user space. It is the
// reference for the kernel's walker, and takes over where that one asks.
package unwind

import "sonde/usym/cfi"

// Registers is a thread's state, indexed by cfi.Register.
type Registers struct {
	Values [cfi.NumRegisters]uint64
	Known  uint32 // bit r is set if Values[r] is known
	// AfterCall says that the pc is a return address, as when a walk is resumed.
	AfterCall bool
	// GoroutineSP is the stack pointer of the goroutine that a thread on Go's system stack works for, or 0.
	GoroutineSP uint64
}

// AllKnown is the mask of a full register set.
const AllKnown = 1<<cfi.NumRegisters - 1

// Set records a register's value.
func (r *Registers) Set(register cfi.Register, value uint64) {
	r.Values[register] = value
	r.Known |= 1 << register
}

func (r *Registers) has(register cfi.Register) bool { return r.Known&(1<<register) != 0 }

func (r *Registers) get(register cfi.Register) (value uint64, known bool) {
	return r.Values[register], r.has(register)
}

func (r *Registers) forget(register cfi.Register) { r.Known &^= 1 << register }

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
)

var outcomeNames = [NumOutcomes]string{
	"whole", "frame limit", "no unwind rules", "stack not readable", "no progress",
	"address in no mapping", "register not known", "bad unwind rule",
}

// String returns the reason as a truncated stack shows it.
func (o Outcome) String() string { return outcomeNames[o] }
