package php

import (
	"path"

	"sonde/usym/elffile"
)

// findJIT says where opcache keeps the bounds of the JIT's buffer, and what that code's frame is: see jit.h.
// If it cannot, the result is empty, and stacks end in that code as in any without rules.
func findJIT(php *elffile.File, loop function, extensions uint64, folder string) (jit stepJit) {
	code := instructionsOf(php)
	if !code.isHybrid(findFunction(php, "zend_vm_kind")) || extensions == 0 {
		return jit
	}
	jit.FrameBytes, jit.SavedFp = code.frameOf(loop)
	// From 8.5, opcache is in PHP's own file.
	if bounds, found := code.findSubtraction(findFunction(php, statusFunction)); found {
		jit.Opcache = stepOpcache{Start: loop.fromBias(bounds.right), End: loop.fromBias(bounds.left)}
		return jit
	}
	jit.Extensions = loop.fromBias(extensions)
	// Any other is described when it is mapped, which may be after the process's first events.
	if file, err := php.View.Open(path.Join(folder, "opcache.so")); err == nil {
		jit.Opcache, _ = describeOpcache(file)
		file.Close()
	}
	return jit
}

// statusFunction reports the size of the buffer, so it subtracts the one bound from the other.
const statusFunction = "zend_jit_status"

func describeOpcache(file *elffile.File) (opcache stepOpcache, found bool) {
	const name, startup = 0, 5 // members of a zend_extension
	exported, _ := file.Exported("zend_extension_entry")
	members := file.Pointers(exported["zend_extension_entry"], startup+1)
	bounds, found := instructionsOf(file).findSubtraction(findFunction(file, statusFunction))
	if !found || len(exported) == 0 || members == nil {
		return opcache, false
	}
	return stepOpcache{Start: bounds.right, End: bounds.left, Name: members[name], Startup: members[startup]}, true
}

// opcacheKey is what the step can work out from the process's list of extensions.
func opcacheKey(opcache stepOpcache) uint64 {
	const page = 4096
	return (opcache.Name-opcache.Startup)*page + opcache.Name%page
}

// A subtraction has the addresses of two variables.
type subtraction struct{ left, right uint64 }
