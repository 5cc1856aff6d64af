package php

import (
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
	entries, _ := opcache.Exported("zend_extension_entry")
	list, entry := exported["zend_extensions"], entries["zend_extension_entry"]
	const startup = 5 // the member's number, where the name's is 0
	members := opcache.Pointers(entry, startup+1)
	if !found || list == 0 || entry == 0 || members == nil {
		return stepJit{}, false
	}
	return stepJit{
		Start: bounds.right, End: bounds.left, Extensions: loop.fromBias(list),
		Name: members[0], Startup: members[startup],
	}, true
}

// A subtraction has the addresses of two variables.
type subtraction struct{ left, right uint64 }
