package php

import (
	"encoding/binary"
	"path"

	"sonde/usym/elffile"
)

// findJIT says where opcache keeps the bounds of the JIT's buffer, and what that code's frame is: see jit.h.
// If it cannot, the result is empty, and stacks end in that code as in any without rules.
func findJIT(php *elffile.File, loop function, extensions string) stepJit {
	if !isHybrid(findFunction(php, "zend_vm_kind")) {
		return stepJit{}
	}
	jit, found := findOwnBuffer(php, loop)
	if !found {
		jit, found = findExtensionBuffer(php, loop, path.Join(extensions, "opcache.so"))
	}
	if found {
		jit.FrameBytes, jit.SavedFp = frameOf(loop)
	}
	return jit
}

// statusFunction reports the size of the buffer, so it subtracts the one bound from the other.
const statusFunction = "zend_jit_status"

// From 8.5, opcache is in PHP's own file.
func findOwnBuffer(php *elffile.File, loop function) (stepJit, bool) {
	bounds, found := findSubtraction(findFunction(php, statusFunction))
	return stepJit{Start: loop.fromBias(bounds.right), End: loop.fromBias(bounds.left)}, found
}

func findExtensionBuffer(php *elffile.File, loop function, name string) (stepJit, bool) {
	opcache, err := php.View.Open(name)
	if err != nil {
		return stepJit{}, false
	}
	defer opcache.Close()
	bounds, found := findSubtraction(findFunction(opcache, statusFunction))
	exported, _ := php.Exported("zend_extensions")
	sample, _ := opcache.ReadAddress(bounds.lastLoad, 8)
	if !found || exported["zend_extensions"] == 0 || len(sample) < 8 {
		return stepJit{}, false
	}
	return stepJit{
		Start: bounds.right, End: bounds.left, Extensions: loop.fromBias(exported["zend_extensions"]),
		SampleAt: bounds.lastLoad, Sample: binary.NativeEndian.Uint64(sample),
	}, true
}

// A subtraction is that of one variable from another.
type subtraction struct {
	// left and right are their addresses.
	left, right uint64
	// lastLoad is the address of an instruction that names one of them.
	lastLoad uint64
}
