package code

import "sonde/usym/arch/arm64"

func (s arm64Set) pastStackCheck(g *Go, start uint64) uint64 {
	const maxCheck = 48
	entry := start
	text, _ := g.file.ReadAddress(start, maxCheck)
	for in := range s.decode(text, start) {
		switch {
		case in.op == opBranch && g.startsOver(in.target, start):
			entry = in.next
		case in.direct, in.op == opCall, in.op.leaves(), in.growsStack, in.switchesStack:
			return entry
		}
	}
	return entry
}

// Go's assembler builds a large constant or an address in a register of its own, for the instruction that follows.
func (arm64Set) pastRestart(g *Go, address uint64) uint64 {
	const temporary, longest = 27, 6
	text, _ := g.file.ReadAddress(address, longest*arm64.InstructionSize)
	for i := 0; i+1 < len(text)/arm64.InstructionSize; i++ {
		_, writes := arm64.At(text, i).Uses()
		reads, _ := arm64.At(text, i+1).Uses()
		if writes != 1<<temporary || !reads.Has(temporary) {
			break
		}
		address += arm64.InstructionSize
	}
	return address
}
