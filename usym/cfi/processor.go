package cfi

import (
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// A processor is what takes more than a description of registers: reading
// instructions, and the forms of rule that the kernel's walker knows.
type processor interface {
	// compact encodes a rule of the form Called, Trampoline or Switched, or gives Ask.
	compact(r *Rule) Compact
	// savedAt is Compact.SavedAt.
	savedAt(rule Compact, cfa, sp, fp uint64) (pc, callerFP uint64)
	// mend corrects a rule that a C library is known to get wrong.
	mend(r *Rule)
	// entryPoint returns the code with which a program starts, or an empty range.
	entryPoint(file *elffile.File) boundary
	// findBoundaries returns those in some code that starts at an address.
	findBoundaries(code []byte, address uint64) []boundary
	// stubs describes the code that the linker makes, or returns nil.
	stubs(file *elffile.File) source
	// countFramePrologues returns how often some code sets up a frame pointer.
	countFramePrologues(code []byte) int
}

var processors = map[*arch.Arch]processor{arch.X86: x86Processor{}, arch.ARM64: arm64Processor{}}
