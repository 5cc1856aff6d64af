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

// callees returns the addresses outside a function that it calls or jumps to.
func callees(code []byte, address uint64) (targets []uint64) {
	for at, inst := range x86.All(code, address) {
		if target, direct := x86.Target(inst, at); direct && target-address >= uint64(len(code)) {
			targets = append(targets, target)
		}
	}
	return targets
}

// catchesAroundCall reports whether a function has room for a jmp_buf, and calls through a pointer that it holds.
func catchesAroundCall(code []byte) bool {
	const jumpBuffer = 200
	roomy := false
	for _, inst := range x86.All(code, 0) {
		size, _ := inst.Args[1].(x86asm.Imm)
		roomy = roomy || inst.Op == x86asm.SUB && inst.Args[0] == x86asm.RSP && size >= jumpBuffer
		_, byRegister := inst.Args[0].(x86asm.Reg)
		if memory, _ := inst.Args[0].(x86asm.Mem); roomy && inst.Op == x86asm.CALL && (byRegister || memory.Base == x86asm.RSP || memory.Base == x86asm.RBP) {
			return true
		}
	}
	return false
}
