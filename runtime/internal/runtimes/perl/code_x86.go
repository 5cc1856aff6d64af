package perl

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

// firstMember returns the offset of the first word that a function loads through its first argument, or 0.
func firstMember(code []byte) uint64 {
	holdsArgument := map[x86asm.Arg]bool{x86asm.RDI: true}
	for _, inst := range x86.All(code, 0) {
		if inst.Op != x86asm.MOV {
			continue
		}
		if memory, ok := inst.Args[1].(x86asm.Mem); ok && holdsArgument[memory.Base] && inst.MemBytes == x86.WordSize {
			return uint64(max(x86.Displacement(memory), 0))
		}
		holdsArgument[inst.Args[0]] = holdsArgument[inst.Args[1]]
	}
	return 0
}
