package php

import (
	"math"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

type x86Code struct{}

func (x86Code) jumpsOutOf(f function) (targets []uint64) {
	for address, inst := range x86.All(f.code, f.address) {
		if target, direct := x86.Target(inst, address); direct && inst.Op != x86asm.CALL && target-f.address >= uint64(len(f.code)) {
			targets = append(targets, target)
		}
	}
	return targets
}

func (x86Code) isHybrid(kind function) bool {
	for _, inst := range x86.All(kind.code, kind.address) {
		if inst.Op == x86asm.MOV && inst.Args[0] == x86asm.EAX {
			return inst.Args[1] == x86asm.Imm(hybrid)
		}
	}
	return false
}

// frameOf returns the size of a function's frame with its return address, and how far below its top rbp is saved.
// The size is 0 unless the function starts with pushes and one subtraction, and saves rbp.
func (x86Code) frameOf(f function) (size, savedFP uint32) {
	size = x86.WordSize
	for _, inst := range x86.All(f.code, f.address) {
		locals, isConstant := inst.Args[1].(x86asm.Imm)
		switch {
		case inst.Op == x86asm.PUSH:
			if size += x86.WordSize; inst.Args[0] == x86asm.RBP {
				savedFP = size
			}
		case inst.Op == x86asm.SUB && inst.Args[0] == x86asm.RSP && isConstant && savedFP != 0:
			return size + uint32(locals), savedFP
		case inst.Op == x86asm.ADD && inst.Args[0] == x86asm.RSP && locals < 0 && savedFP != 0:
			return size + uint32(-locals), savedFP
		case inst.Op != x86asm.NOP && inst.Op != x86asm.MOV:
			return 0, 0
		}
	}
	return 0, 0
}

// lastStubBytes returns the eight that end the JIT's stubs: the constant 1.0, or from 8.4 the return of a new array.
func (x86Code) lastStubBytes(api string) uint64 {
	if api < "20240924" {
		return math.Float64bits(1)
	}
	return 0xc3_5b_00000307_08_43
}

func (x86Code) findSubtraction(f function) (s subtraction, found bool) {
	variables := map[x86asm.Arg]uint64{} // that the registers hold
	for address, inst := range x86.All(f.code, f.address) {
		source := variables[inst.Args[1]]
		if memory, ok := inst.Args[1].(x86asm.Mem); ok && memory.Base == x86asm.RIP {
			source = address + uint64(inst.Len) + uint64(x86.Displacement(memory))
		}
		switch target := variables[inst.Args[0]]; {
		case inst.Op == x86asm.SUB && target != 0 && source != 0:
			return subtraction{target, source}, true
		case inst.Op == x86asm.MOV:
			variables[inst.Args[0]] = source
		case inst.Op != x86asm.TEST && inst.Op != x86asm.CMP:
			delete(variables, inst.Args[0])
		}
	}
	return s, false
}
