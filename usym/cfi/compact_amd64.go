package cfi

import (
	"bytes"

	"sonde/usym/internal/wire"
)

// The DWARF operations (DW_OP_*) in the expressions that have a compact form.
const (
	dwDeref      = 0x06
	dwAnd        = 0x1a
	dwPlus       = 0x22
	dwShiftLeft  = 0x24
	dwAtLeast    = 0x2a
	dwLiteral    = 0x30 // plus the number
	dwInRegister = 0x70 // plus the register; an offset follows
)

// contextOffsets says where the kernel's ucontext holds each register.
var contextOffsets = [NumRegisters]int32{
	R8: 40, R9: 48, R10: 56, R11: 64, R12: 72, R13: 80, R14: 88, R15: 96,
	RDI: 104, RSI: 112, RBP: 120, RBX: 128, RDX: 136, RAX: 144, RCX: 152, RSP: 160, RIP: 168,
}

// signalFrame is the rule of the code that a signal handler returns to.
func signalFrame() Rule {
	r := frameOf(0)
	r.Form = Trampoline
	for register, offset := range contextOffsets {
		r.Columns[register] = Column{AtOffset, offset}
	}
	return r
}

// pltExpression is the CFA of 16-byte entries that have pushed a word from byte n on.
func pltExpression(n byte) []byte {
	return []byte{
		dwInRegister + byte(RSP), WordSize, dwInRegister + byte(RIP), 0, dwLiteral + 15, dwAnd,
		dwLiteral + n, dwAtLeast, dwLiteral + 3, dwShiftLeft, dwPlus,
	}
}

// compact returns the rule as the kernel reads it, or Ask if that would say
// something else about rip, rsp or rbp.
func (r *Rule) compact() Compact {
	switch {
	case r.Form == Gap || r.Form == Injected:
		return Compact(Ask)
	case r.Form == Framed:
		return Compact(FramePointer)
	case r.IsOutermost():
		return Compact(Outermost)
	case r.Form == Trampoline:
		if r.inContext(RIP) && r.inContext(RSP) && r.inContext(RBP) {
			return Compact(Signal)
		}
		return Compact(Ask)
	case r.Form == Called && r.Columns[RIP].How == InRegister && !r.CFA.Computed && r.CFA.Register == RSP && r.Columns[RSP].How == Same && r.Columns[RBP].How == Same:
		return PackPopped(Register(r.Columns[RIP].Operand), slots(int64(r.CFA.Offset)))
	case r.Columns[RIP] != Column{AtOffset, -WordSize} || r.Columns[RSP].How != Same:
		return Compact(Ask)
	case r.CFA.Computed:
		return r.compactExpression()
	}
	n, b := slots(int64(r.CFA.Offset)), int64(-1)
	if saved := r.Columns[RBP]; saved.How == Same {
		b = 0
	} else if saved.How == AtOffset && saved.Operand != 0 {
		b = slots(-int64(saved.Operand))
	}
	switch {
	case r.Form == Switched && r.CFA.Register != RBP:
		return Compact(Ask)
	case r.Form == Switched:
		return Pack(Switch, n, b)
	case r.Form == Parked:
		return Pack(Switch, 0, 0)
	case r.Form == CalledC:
		return Pack(Runtime, n, b)
	case r.CFA.Register == RSP:
		return Pack(SP, n, b)
	case r.CFA.Register == RBP:
		return Pack(BP, n, b)
	}
	return Compact(Ask)
}

// slots converts bytes to words, or to a number that Pack refuses.
func slots(size int64) int64 {
	if size%WordSize != 0 {
		return -1
	}
	return size / WordSize
}

func (r *Rule) compactExpression() Compact {
	const pltThreshold = 6 // where pltExpression has its n
	cfa := r.Expression(r.CFA.Expression)
	if len(cfa) > pltThreshold && r.Columns[RBP].How == Same {
		if n := cfa[pltThreshold] - dwLiteral; n < 16 && bytes.Equal(cfa, pltExpression(n)) {
			return Pack(PLT, int64(n), 0)
		}
	}
	offset, rest, ok := cutRegister(cfa, RBP)
	if ok && bytes.Equal(rest, []byte{dwDeref}) && r.storedAt(RBP, RBP, 0) {
		return Pack(Realigned, slots(-offset), 0)
	}
	return Compact(Ask)
}

// inContext reports whether the rule takes a register from a ucontext at rsp.
func (r *Rule) inContext(register Register) bool {
	offset := contextOffsets[register]
	return r.storedAt(register, RSP, int64(offset)) ||
		r.CFA == CFA{Register: RSP} && r.Columns[register] == Column{AtOffset, offset}
}

// storedAt reports whether an expression puts a register at base plus offset.
func (r *Rule) storedAt(register, base Register, offset int64) bool {
	if r.Columns[register].How != AtExpression {
		return false
	}
	found, rest, ok := cutRegister(r.Expression(r.Columns[register].Operand), base)
	return ok && found == offset && len(rest) == 0
}

// cutRegister takes "register plus offset" from the front of an expression.
func cutRegister(expression []byte, register Register) (offset int64, rest []byte, ok bool) {
	d := wire.Decoder{Data: expression}
	op, offset := d.Byte(), d.SLEB()
	return offset, expression[d.Pos:], op == dwInRegister+byte(register) && !d.Failed
}
