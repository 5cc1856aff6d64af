package code

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

func (x86Set) pastStackCheck(g *Go, start uint64) uint64 {
	const maxCheck = 96
	entry := start
	text, _ := g.file.ReadAddress(start, maxCheck)
	for at, inst := range x86.All(text, start) {
		next := at + uint64(inst.Len)
		switch target, _ := x86.Target(inst, at); inst.Op {
		case x86asm.JBE, x86asm.JB, x86asm.JE:
			if !g.startsOver(target, start) {
				return entry
			}
			entry = next
		case x86asm.JA: // Before Go 1.5, the branch is taken if there is room.
			if g.startsOver(next, start) {
				return target
			}
			return entry
		case x86asm.MOV, x86asm.LEA, x86asm.SUB, x86asm.NOP, x86asm.XORPS:
			if inst.Args[0] == x86asm.RSP {
				return entry
			}
		case x86asm.CMP:
		default:
			return entry
		}
	}
	return entry
}

func (x86Set) pastRestart(_ *Go, address uint64) uint64 { return address }
