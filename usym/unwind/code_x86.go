package unwind

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

// decode returns the instruction at an address.
func (w *x86Walker) decode(address uint64) (x86asm.Inst, bool) {
	if w.code.budget--; w.code.budget < 0 {
		return x86asm.Inst{}, false
	}
	return x86.Decode(w.code.read(w.process, address))
}

func (*x86Walker) startsStack(*Registers) bool { return false }

func (w *x86Walker) followsCall(address uint64) bool {
	_, ok := w.callBefore(address)
	return ok
}

// callBefore returns a call instruction that ends at an address.
func (w *x86Walker) callBefore(address uint64) (x86asm.Inst, bool) {
	// Prefixes do not change what is a call, so they need not be seen.
	for _, length := range [...]uint64{5, 2, 3, 4, 6, 7} {
		if inst, ok := w.decode(address - length); ok && inst.Op == x86asm.CALL && uint64(inst.Len) == length {
			return inst, true
		}
	}
	return x86asm.Inst{}, false
}

// mayStartFunction reports whether an address follows padding or the end of other code.
func (w *x86Walker) mayStartFunction(address uint64) bool {
	const longestPadding, sectionAlignment = 11, 16
	for length := uint64(1); length <= longestPadding; length++ {
		inst, ok := w.decode(address - length)
		if !ok || uint64(inst.Len) != length {
			continue
		}
		switch inst.Op {
		case x86asm.RET, x86asm.JMP, x86asm.CALL, x86asm.NOP, x86asm.INT, x86asm.HLT, x86asm.UD2:
			return true
		case x86asm.ADD: // two zeros, as linkers leave between sections
			if inst.Opcode == 0 && length == 2 && address%sectionAlignment == 0 {
				return true
			}
		}
	}
	return false
}
