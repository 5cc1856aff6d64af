package code

// The kernel steps through a displaced instruction in another page, or does a plain branch's or an
// adr's work itself. This follows arch/arm64/kernel/probes/decode-insn.c from Linux 5.10 on. It also
// refuses what some releases accept and get wrong: a literal, bc.cond, and the copies of memory in three steps.

import (
	"slices"

	"sonde/usym/arch/arm64"
)

// steppedHints are nop, xpaclri, and those that sign a pointer. One that authenticates may fault.
var steppedHints = []uint32{0, 7, 8, 10, 24, 25, 26, 27}

func (arm64Set) bearsUprobe(text []byte) bool {
	i := arm64.At(text, 0)
	_, _, isLiteral := i.Literal(0)
	switch branch := i.Branch(0); {
	case len(text) < arm64.InstructionSize, !i.IsAllocated(), isLiteral, i.IsExclusive():
		return false
	case i.Is(0xff000010, 0x54000010), i.Is(0x3b200c00, 0x19000400): // bc.cond; cpy and set
		return false
	case branch.Kind != arm64.NoBranch:
		return !branch.Authenticates
	case i.IsHint():
		return i.IsBTI() || slices.Contains(steppedHints, i.Bits(5, 7))
	case i.Is(0xfff8f01f, 0xd500401f), i.Is(0xfff00000, 0xd5100000), i.Is(0xffffffe0, 0xd53b4220): // msr; mrs of DAIF
		return false
	}
	// Of the group of branches, exceptions and system instructions, only the last are left to allow.
	return !i.Is(0x1c000000, 0x14000000) || i.Is(0xffc00000, 0xd5000000)
}

// isIndivisible looks for an exclusive load whose store is yet to come. A breakpoint between the two
// makes the store fail each time, so that the thread never leaves its loop. The kernel does not check a uprobe for that.
func (arm64Set) isIndivisible(before, after []byte) bool {
	if len(after) < arm64.InstructionSize || arm64.At(after, 0).Branch(0).Kind == arm64.Return {
		return false
	}
	for n := len(before)/arm64.InstructionSize - 1; n >= 0; n-- {
		i := arm64.At(before, n)
		clears := i.Is(0xfffff0ff, 0xd503305f) // clrex
		if kind := i.Branch(0).Kind; i.IsStoreExclusive() || clears || kind == arm64.Jump || kind == arm64.Call || kind == arm64.Return {
			return false
		}
		if i.IsLoadExclusive() {
			return reachesExclusiveStore(before, after)
		}
	}
	return false
}

// reachesExclusiveStore looks straight ahead, and at the targets of branches back, since a loop may have its store first.
func reachesExclusiveStore(before, after []byte) bool {
	for at, i := range arm64.All(after, uint64(len(before))) {
		if i.IsExclusive() {
			return i.IsStoreExclusive()
		}
		if branch := i.Branch(at); branch.Direct && branch.Target < uint64(len(before)) {
			for _, earlier := range arm64.All(before[branch.Target:], 0) {
				if earlier.IsStoreExclusive() {
					return true
				} else if earlier.IsExclusive() {
					break
				}
			}
		}
	}
	return false
}
