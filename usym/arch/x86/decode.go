// Package x86 decodes the instructions of x86-64.
package x86

import (
	"bytes"
	"iter"

	"golang.org/x/arch/x86/x86asm"
)

// MaxLen is the length of the longest instruction.
const MaxLen = 15

// Decode returns the instruction at the start of code. It adds those that
// compilers and hand-written arithmetic use, and x86asm lacks.
func Decode(code []byte) (inst x86asm.Inst, ok bool) {
	// x86asm's VEX decoder can index past a short input.
	var padded [2 * MaxLen]byte
	available := copy(padded[:MaxLen], code)
	if padded[0] == 0xf3 || padded[0] == 0x66 {
		opcode := padded[1:]
		if opcode[0]&0xf0 == 0x40 { // REX
			opcode = opcode[1:]
		}
		switch {
		case bytes.HasPrefix(opcode, []byte{0x0f, 0x1e}) && opcode[2] >= 0xc0: // endbr64, rdssp
			inst = x86asm.Inst{Op: x86asm.NOP, Len: len(padded) - len(opcode) + 3}
			return inst, inst.Len <= available
		case bytes.HasPrefix(opcode, []byte{0x0f, 0x38, 0xf6}): // adcx and adox have crc32's operands
			padded[0], opcode[2] = 0xf2, 0xf1
		}
	}
	inst, err := x86asm.Decode(padded[:], 64)
	if inst.Op == x86asm.VZEROUPPER || inst.Op == x86asm.VZEROALL {
		inst.Len = bytes.IndexByte(padded[2:], 0x77) + 3 // x86asm counts a ModRM byte that they lack
	}
	return inst, err == nil && inst.Op != 0 && inst.Len <= available
}

// Target returns where a direct jump or call at an address leads.
func Target(inst *x86asm.Inst, address uint64) (target uint64, ok bool) {
	relative, ok := inst.Args[0].(x86asm.Rel)
	return address + uint64(inst.Len) + uint64(relative), ok
}

// IsPadding reports whether assemblers fill the space between functions with the instruction.
func IsPadding(inst *x86asm.Inst) bool { return inst.Op == x86asm.NOP || inst.Op == x86asm.INT }

// All yields each instruction of code that starts at an address, up to one that is unknown.
func All(code []byte, address uint64) iter.Seq2[uint64, *x86asm.Inst] {
	return func(yield func(uint64, *x86asm.Inst) bool) {
		for at := 0; ; {
			inst, ok := Decode(code[at:])
			if !ok || !yield(address+uint64(at), &inst) {
				return
			}
			at += inst.Len
		}
	}
}
