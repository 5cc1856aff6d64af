package arm64

import "encoding/binary"

// A Word is an instruction as it is encoded. Reading its fields is far quicker than decoding it.
type Word uint32

// WordAt returns the instruction that starts at an index of some code, or 0, which is undefined.
func WordAt(code []byte, at int) Word {
	if at < 0 || at+InstructionSize > len(code) {
		return 0
	}
	return Word(binary.LittleEndian.Uint32(code[at:]))
}

// Is reports whether the bits under a mask are as given.
func (w Word) Is(mask, bits Word) bool { return w&mask == bits }

// Field returns so many bits from the lowest one on.
func (w Word) Field(lowest, width int) int { return int(w >> lowest & (1<<width - 1)) }

// SignedField is Field for a signed number.
func (w Word) SignedField(lowest, width int) int {
	return int(int32(w<<(32-lowest-width)) >> (32 - width))
}

// Calls reports whether it is bl, or blr with or without authentication.
func (w Word) Calls() bool { return w.Is(0xfc000000, 0x94000000) || w.Is(0xfefff000, 0xd63f0000) }

// Returns reports whether it is ret, with or without authentication.
func (w Word) Returns() bool { return w.Is(0xfffff000, 0xd65f0000) }

// Jumps reports whether it is b.
func (w Word) Jumps() bool { return w.Is(0xfc000000, 0x14000000) }

// JumpsByRegister reports whether it is br, with or without authentication.
func (w Word) JumpsByRegister() bool { return w.Is(0xfefff000, 0xd61f0000) }

// Traps reports whether it is udf, brk or hlt.
func (w Word) Traps() bool {
	return w>>16 == 0 || w.Is(0xffe0001f, 0xd4200000) || w.Is(0xffe0001f, 0xd4400000)
}

// Hints reports whether it is nop or the like, as are bti and what signs the link register.
func (w Word) Hints() bool { return w.Is(0xfffff01f, 0xd503201f) }

// SetsFramePointer reports whether it sets x29 from sp.
func (w Word) SetsFramePointer() bool { return w.Is(0xffc003ff, 0x910003fd) }

// Branch returns how far away the target is of a direct call or jump, with or without a condition.
func (w Word) Branch() (distance int, ok bool) {
	switch {
	case w.Is(0x7c000000, 0x14000000): // b, bl
		return w.SignedField(0, 26) * InstructionSize, true
	case w.Is(0xff000000, 0x54000000), w.Is(0x7e000000, 0x34000000): // b.cond, cbz, cbnz
		return w.SignedField(5, 19) * InstructionSize, true
	case w.Is(0x7e000000, 0x36000000): // tbz, tbnz
		return w.SignedField(5, 14) * InstructionSize, true
	}
	return 0, false
}
