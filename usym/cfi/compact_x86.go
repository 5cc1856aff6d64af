package cfi

import (
	"bytes"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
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

// pltExpression is the CFA of 16-byte entries that have pushed a word from byte n on.
func pltExpression(n byte) []byte {
	return []byte{
		dwInRegister + x86.RSP, x86.WordSize, dwInRegister + x86.RIP, 0, dwLiteral + 15, dwAnd,
		dwLiteral + n, dwAtLeast, dwLiteral + 3, dwShiftLeft, dwPlus,
	}
}

// compact keeps what a rule says of rip, rsp and rbp. The return address is the word below the CFA, and:
//
//	PLT     CFA = rsp + 8, and 8 more if pc&15 >= N
//	Signal  the ucontext is at rsp
//	Popped  the return address is in rdi, or in rdx if B is 1
//	Cloned  the new thread has 0 in rax
func (x86Processor) compact(r *Rule) Compact {
	switch {
	case r.Form == Trampoline:
		if r.inUcontext(r.Return, x86.RIP) && r.inUcontext(r.Columns[x86.RSP], x86.RSP) && r.inUcontext(r.Columns[x86.RBP], x86.RBP) {
			return Compact(Signal)
		}
		return Compact(Ask)
	case r.Form == Called && r.Return.How == InRegister && !r.CFA.Computed && r.CFA.Register == x86.RSP && r.Columns[x86.RSP].How == Same && r.Columns[x86.RBP].How == Same:
		return PackPoppedX86(arch.Register(r.Return.Operand), slots(int64(r.CFA.Offset)))
	case r.Return != Column{AtOffset, -x86.WordSize} || r.Columns[x86.RSP].How != Same:
		return Compact(Ask)
	case r.CFA.Computed:
		return compactX86Expression(r)
	}
	n, b := slots(int64(r.CFA.Offset)), int64(-1)
	if saved := r.Columns[x86.RBP]; saved.How == Same {
		b = 0
	} else if saved.How == AtOffset && saved.Operand != 0 {
		b = slots(-int64(saved.Operand))
	}
	switch {
	case r.Form == Switched && r.CFA.Register != x86.RBP:
		return Compact(Ask)
	case r.Form == Switched:
		return Pack(Switch, n, b)
	case r.CFA.Register == x86.RSP:
		return Pack(SP, n, b)
	case r.CFA.Register == x86.RBP:
		return Pack(BP, n, b)
	}
	return Compact(Ask)
}

// PackPoppedX86 builds a rule of kind Popped, or Ask for another register.
func PackPoppedX86(holder arch.Register, n int64) Compact {
	return Pack(Popped, n, int64(slices.Index([]arch.Register{x86.RDI, x86.RDX}, holder)))
}

func compactX86Expression(r *Rule) Compact {
	const pltThreshold = 6 // where pltExpression has its n
	cfa := r.Expression(r.CFA.Expression)
	if len(cfa) > pltThreshold && r.Columns[x86.RBP].How == Same {
		if n := cfa[pltThreshold] - dwLiteral; n < 16 && bytes.Equal(cfa, pltExpression(n)) {
			return Pack(PLT, int64(n), 0)
		}
	}
	offset, rest, ok := cutRegister(cfa, x86.RBP)
	if ok && bytes.Equal(rest, []byte{dwDeref}) && r.storedAt(r.Columns[x86.RBP], x86.RBP, 0) {
		return Pack(Realigned, slots(-offset), 0)
	}
	return Compact(Ask)
}

// inUcontext reports whether a column takes a register from a ucontext at rsp.
func (r *Rule) inUcontext(column Column, register arch.Register) bool {
	offset := arch.X86.Frames.SignalContext[register]
	return r.storedAt(column, x86.RSP, int64(offset)) || r.CFA == CFA{Register: x86.RSP} && column == Column{AtOffset, offset}
}

// storedAt reports whether a column's expression is base plus offset.
func (r *Rule) storedAt(column Column, base arch.Register, offset int64) bool {
	if column.How != AtExpression {
		return false
	}
	found, rest, ok := cutRegister(r.Expression(column.Operand), base)
	return ok && found == offset && len(rest) == 0
}

// cutRegister takes "register plus offset" from the front of an expression.
func cutRegister(expression []byte, register arch.Register) (offset int64, rest []byte, ok bool) {
	d := wire.Decoder{Data: expression}
	op, offset := d.Byte(), d.SLEB()
	return offset, expression[d.Pos:], op == dwInRegister+byte(register) && !d.Failed
}

func (x86Processor) savedAt(rule Compact, cfa, sp, _ uint64) (pc, callerFP uint64) {
	if below := uint64(rule.b()) * x86.WordSize; below != 0 && below <= cfa-sp {
		callerFP = cfa - below
	}
	return cfa - x86.WordSize, callerFP
}
