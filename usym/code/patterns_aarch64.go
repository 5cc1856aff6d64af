package code

// What is recognised by a few instructions in a row.

import (
	"encoding/binary"
	"iter"

	"sonde/usym/arch/arm64"
	"sonde/usym/elffile"
)

func (arm64Set) apparentJumps(text []byte, address uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(uint64, uint64) bool) {
		for at, i := range alignedWords(text, address) {
			if b := i.Branch(at); b.Direct && b.Kind != arm64.Call && !yield(at, b.Target) {
				return
			}
		}
	}
}

// apparentCalls takes a call through a slot to be adrp, ldr and blr in a row.
func (arm64Set) apparentCalls(text []byte, address uint64) iter.Seq[instruction] {
	return func(yield func(instruction) bool) {
		var first, second arm64.Inst
		for at, i := range alignedWords(text, address) {
			if b := i.Branch(at); b.Kind == arm64.Call {
				call := instruction{at: at, next: at + arm64.InstructionSize, target: b.Target, direct: b.Direct}
				if to, slot, ok := loadsSlot(first, second, at-2*arm64.InstructionSize); ok && !b.Direct && to == b.Register {
					call.data, call.hasData = slot, true
				}
				if (call.direct || call.hasData) && !yield(call) {
					return
				}
			}
			first, second = second, i
		}
	}
}

func alignedWords(text []byte, address uint64) iter.Seq2[uint64, arm64.Inst] {
	skip := min(-address%arm64.InstructionSize, uint64(len(text)))
	return arm64.All(text[skip:], address+skip)
}

// loadsSlot recognises an adrp at an address, and an ldr from its page.
func loadsSlot(first, second arm64.Inst, at uint64) (to uint8, slot uint64, ok bool) {
	base, page, _, isAddress := first.Address(at)
	load, isAccess := second.Access()
	return load.Registers[0], page + uint64(load.Offset), isAddress && isAccess && load.Loads && load.Base == base && load.Index == arm64.Zero
}

// stubAt looks back for the start, since linkers make stubs of 16 or 24 bytes from these:
//
//	[bti c]; adrp x16, slot; ldr x17, [x16, slot]; [add x16, x16, slot]; [autia1716]; br x17; [nop]
func (arm64Set) stubAt(f *elffile.File, table, address uint64) (start, slot uint64, ok bool) {
	const maxStub, size = 24, arm64.InstructionSize
	address &^= size - 1
	from := address - min(address-table, maxStub-size)
	text, _ := f.ReadAddress(from, 2*maxStub)
	n := int(address-from) / size
	if arm64.At(text, n).IsBTI() {
		n++
	}
	for ; n >= 0; n-- {
		start = from + uint64(n*size)
		if _, slot, ok = loadsSlot(arm64.At(text, n), arm64.At(text, n+1), start); ok {
			if arm64.At(text, n-1).IsBTI() {
				start -= size
			}
			return start, slot, true
		}
	}
	return 0, 0, false
}

func (arm64Set) seeThrough(f *elffile.File, in *instruction) {
	const longest = 24
	text, _ := f.ReadAddress(in.target, longest)
	if target, ok := veneerTarget(text, in.target); ok {
		in.target = target
		return
	}
	// For errata of the Cortex-A53, a linker moves one instruction away, and jumps there and back.
	if back := arm64.At(text, 1).Branch(in.target + arm64.InstructionSize); in.op == opJump && back.Kind == arm64.Jump && back.Target == in.next &&
		arm64.At(text, 0).Branch(0).Kind == arm64.NoBranch {
		in.target = in.next
		return
	}
	// Compilers call a helper for an atomic operation, which tests a flag to see if the processor has one instruction for it.
	n := 0
	if arm64.At(text, 0).IsBTI() {
		n++
	}
	if _, _, ok := loadsSlot(arm64.At(text, n), arm64.At(text, n+1), 0); ok && arm64.At(text, n+2).Branch(0).Kind == arm64.OnZero {
		in.locks, in.exchanges = arm64.At(text, n+3).IsCompareAndSwap(), arm64.At(text, n+3).IsSwap()
	}
}

// veneerTarget recognises what linkers put between a branch and a target that is out of its reach.
func veneerTarget(text []byte, at uint64) (target uint64, ok bool) {
	const (
		jump       = 0xd61f0200 // br x16
		ownAddress = 0x10000011 // adr x17, .
		addOwn     = 0x8b110210 // add x16, x16, x17
	)
	first, second, third := arm64.At(text, 0), arm64.At(text, 1), arm64.At(text, 2)
	if to, page, _, ok := first.Address(at); ok {
		add, _ := second.Sum()
		return page + uint64(add.Constant), to == arm64.IP0 && third == jump &&
			add == arm64.Sum{To: to, From: to, Other: arm64.Zero, Constant: add.Constant, Wide: true}
	}
	literal, size, ok := first.Literal(at)
	if !ok || size != arm64.WordSize || first.Bits(0, 5) != arm64.IP0 || literal < at || literal-at+size > uint64(len(text)) {
		return 0, false
	}
	target = binary.LittleEndian.Uint64(text[literal-at:])
	if second == ownAddress && third == addOwn {
		return target + at + arm64.InstructionSize, arm64.At(text, 3) == jump
	}
	return target, second == jump && target != 0 // A relocation may fill it in.
}
