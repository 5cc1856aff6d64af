package php

import (
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// hybrid is ZEND_VM_KIND_HYBRID. In other kinds of executor, the JIT's code has frames of its own.
const hybrid = 4

// An instructionSet reads from a processor's code what PHP does not export.
type instructionSet interface {
	// jumpsOutOf returns the addresses outside a function that it jumps to.
	jumpsOutOf(f function) []uint64
	// isHybrid reports what zend_vm_kind returns.
	isHybrid(kind function) bool
	// frameOf returns what loop_rule needs to know of execute_ex. The size is 0 if that is not understood.
	frameOf(loop function) (size, savedFP uint32)
	// lastStubBytes returns what scan_stubs needs to know of a release.
	lastStubBytes(api string) uint64
	// findSubtraction returns a function's first.
	findSubtraction(f function) (subtraction, bool)
}

func instructionsOf(file *elffile.File) instructionSet {
	if file.Arch() == arch.ARM64 {
		return arm64Code{}
	}
	return x86Code{}
}
