package arm64

// Field is Bits for a caller that calculates with it.
func (i Inst) Field(low, width int) int { return int(i.Bits(low, width)) }

// SignedField is Field for a signed number.
func (i Inst) SignedField(low, width int) int { return int(i.signed(low, width)) }

// Calls holds for bl, and for blr with or without authentication.
func (i Inst) Calls() bool { return i.Branch(0).Kind == Call }

// Returns holds for ret, likewise.
func (i Inst) Returns() bool { return i.Branch(0).Kind == Return }

// Jumps holds for b.
func (i Inst) Jumps() bool {
	b := i.Branch(0)
	return b.Kind == Jump && b.Direct
}

// JumpsByRegister holds for br, with or without authentication.
func (i Inst) JumpsByRegister() bool {
	b := i.Branch(0)
	return b.Kind == Jump && !b.Direct
}

// Distance returns how far away the target is of a direct call or jump, with or without a condition.
func (i Inst) Distance() (distance int, direct bool) {
	b := i.Branch(0)
	return int(b.Target), b.Direct
}

// Traps holds for udf, brk and hlt.
func (i Inst) Traps() bool {
	return i.IsUndefined() || i.Is(0xffe0001f, 0xd4200000) || i.Is(0xffe0001f, 0xd4400000)
}

// SetsFramePointer reports whether it sets x29 from sp.
func (i Inst) SetsFramePointer() bool { return i.Is(0xffc003ff, 0x910003fd) }

// AtByte is At for an offset in bytes.
func AtByte(code []byte, offset int) Inst {
	if offset < 0 || offset > len(code) {
		return 0
	}
	return At(code[offset:], 0)
}
