package ruby

import (
	"iter"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

type x86Code struct{ *image }

// stackGuard is where the thread pointer leads to the canary.
const stackGuard = 0x28

func (m x86Code) instructions(function uint64) iter.Seq2[uint64, *x86asm.Inst] {
	return x86.All(m.function(function), function)
}

func (m x86Code) accessesOf(function uint64) (found accesses) {
	for address, inst := range m.instructions(function) {
		found.calls = found.calls || inst.Op == x86asm.CALL
		if constant, _ := inst.Args[1].(x86asm.Imm); inst.Op == x86asm.MOV && constant < 0 {
			found.constant = int64(constant)
		}
		memory, reads := inst.Args[1].(x86asm.Mem)
		if inst.Op == x86asm.CMP && !reads {
			memory, reads = inst.Args[0].(x86asm.Mem)
		}
		offset := x86.Displacement(memory)
		switch target := address + uint64(inst.Len) + uint64(offset); {
		case !reads || memory.Base == x86asm.RSP || memory.Segment == x86asm.FS && offset == stackGuard:
		case memory.Base != x86asm.RIP:
			found.members = append(found.members, offset)
			found.threadPointer = found.threadPointer || memory.Segment == x86asm.FS
		case inst.Op != x86asm.LEA:
			found.variables = append(found.variables, target)
		default:
			found.addressed = target
		}
	}
	return found
}

func (m x86Code) targets(function uint64) (found []uint64) {
	for address, inst := range m.instructions(function) {
		if target, ok := x86.Target(inst, address); ok {
			found = append(found, target)
		}
	}
	return found
}

func (m x86Code) startsTag(function uint64) bool {
	for address, inst := range m.instructions(function) {
		if address-function > tagReach {
			break
		}
		if _, stores := inst.Args[0].(x86asm.Mem); stores && inst.Op == x86asm.MOV && (inst.Args[1] == x86asm.Imm(undefined) || inst.Args[1] == x86asm.Imm(undefinedIn31)) {
			return true
		}
	}
	return false
}

// findSlot tells from the accesses to a thread-local variable which model the compiler and the linker have chosen.
func (m x86Code) findSlot(b *stepBuild, function uint64) bool {
	found := m.accessesOf(function)
	if len(found.members) <= 2 {
		return false
	}
	for _, offset := range found.members[:len(found.members)-2] {
		b.ContextSlot += offset
	}
	if b.VectorEntrySize = m.vectorEntrySize(); found.calls && b.VectorEntrySize == 0 {
		return false
	}
	switch {
	case found.calls && !found.threadPointer: // __tls_get_addr, in a library
		b.TlsIndex = m.fromBias(found.addressed)
		return found.addressed != 0
	case found.calls: // a descriptor, whose second word is its function's argument
		b.TlsOffset = m.fromBias(found.addressed + x86.WordSize)
		return found.addressed != 0
	case len(found.variables) == 1: // an offset that the loader fills in
		b.TlsOffset = m.fromBias(found.variables[0])
		return found.threadPointer
	}
	b.ContextSlot += found.constant // in a program
	return found.threadPointer && b.ContextSlot < 0
}
