package cfi

import "sonde/usym/arch"

// The call-frame instructions (DW_CFA_*). The first three carry an operand in
// their low six bits.
const (
	opAdvance = 0x40
	opOffset  = 0x80
	opRestore = 0xc0
	lowBits   = 0x3f

	opNop              = 0x00
	opSetLocation      = 0x01
	opAdvance1         = 0x02
	opAdvance2         = 0x03
	opAdvance4         = 0x04
	opOffsetExtended   = 0x05
	opRestoreExtended  = 0x06
	opUndefined        = 0x07
	opSameValue        = 0x08
	opRegister         = 0x09
	opRememberState    = 0x0a
	opRestoreState     = 0x0b
	opCFA              = 0x0c
	opCFARegister      = 0x0d
	opCFAOffset        = 0x0e
	opCFAExpression    = 0x0f
	opExpression       = 0x10
	opOffsetSigned     = 0x11
	opCFASigned        = 0x12
	opCFAOffsetSigned  = 0x13
	opValueOffset      = 0x14
	opValueOffsetSign  = 0x15
	opValueExpression  = 0x16
	opNegateSigned     = 0x2d // AArch64
	opArgumentsSize    = 0x2e // GNU
	opNegativeOffset   = 0x2f // GNU
	maxRememberedDepth = 64
)

// machine runs call-frame instructions, which edit the pass's rule and now
// and then say how far the rule so far holds.
type machine struct {
	*pass
	cursor
	layout   *arch.Frames
	location uint64
	inCIE    bool
}

// evaluate gives the pass the rules of one FDE, whose CIE the pass holds.
// From a corrupt instruction on, the function counts as a gap.
func (p *pass) evaluate(f *fde) {
	p.rule = Rule{Form: Called}
	p.rule.CFA.Register, p.remembered = arch.NoRegister, p.remembered[:0]
	if p.cie.signal {
		p.rule.Form = Trampoline
	}
	m := machine{pass: p, layout: &p.table.arch.Frames, location: f.start, inCIE: true}
	m.set(p.cie.returnColumn, Same, 0)
	if !m.run(&p.cie.program, f.end) {
		return
	}
	p.initial = p.rule.state
	if m.inCIE = false; m.run(&f.program, f.end) {
		p.emit(f.end)
	}
}

// run runs a program of the function that ends at an address, and reports whether the pass wants more.
func (m *machine) run(program *cursor, end uint64) bool {
	for m.cursor = *program; m.More(); {
		if !m.step() {
			return false
		}
	}
	if m.Failed {
		m.rule = Rule{Form: Gap}
		m.emit(end)
	}
	return !m.Failed
}

// step runs one instruction, and reports whether the pass wants more.
func (m *machine) step() bool {
	if m.budget--; m.budget < 0 {
		m.Fail()
		return true
	}
	switch op := m.Byte(); {
	case op >= opRestore:
		m.restore(uint64(op & lowBits))
	case op >= opOffset:
		m.set(uint64(op&lowBits), AtOffset, m.factored(int64(m.ULEB())))
	case op >= opAdvance:
		return m.moveTo(m.location + uint64(op&lowBits)*m.cie.codeAlignment)
	case op >= opAdvance1 && op <= opAdvance4:
		return m.moveTo(m.location + m.Unsigned(1<<(op-opAdvance1))*m.cie.codeAlignment)
	case op == opSetLocation:
		return m.moveTo(m.cie.section.readPointer(&m.Decoder, m.cie.encoding, m.address))
	default:
		m.edit(op)
	}
	return true
}

func (m *machine) moveTo(location uint64) bool {
	if m.Failed || location < m.location {
		m.Fail()
		return true
	}
	m.location = location
	return m.emit(location)
}

func (m *machine) edit(op byte) {
	cfa := &m.rule.CFA
	switch op {
	case opNop:
	case opNegateSigned: // The walkers strip every return address, signed or not.
		if m.layout.Link == arch.NoRegister {
			m.Fail()
		}
	case opArgumentsSize: // matters only to code that resumes in the frame
		m.ULEB()

	case opCFA:
		*cfa = CFA{Register: m.register(), Offset: m.narrow(int64(m.ULEB()))}
	case opCFASigned:
		*cfa = CFA{Register: m.register(), Offset: m.factored(m.SLEB())}
	case opCFARegister:
		// After an expression this is against the standard, but hand-written
		// assembly does it, and means the offset that was last set.
		cfa.Register, cfa.Computed = m.register(), false
	case opCFAOffset:
		cfa.Offset = m.narrow(int64(m.ULEB()))
	case opCFAOffsetSigned:
		cfa.Offset = m.factored(m.SLEB())
	case opCFAExpression:
		cfa.Expression, cfa.Computed = m.expression(), true

	case opOffsetExtended:
		m.set(m.ULEB(), AtOffset, m.factored(int64(m.ULEB())))
	case opOffsetSigned:
		m.set(m.ULEB(), AtOffset, m.factored(m.SLEB()))
	case opNegativeOffset:
		m.set(m.ULEB(), AtOffset, m.factored(-int64(m.ULEB())))
	case opValueOffset:
		m.set(m.ULEB(), IsOffset, m.factored(int64(m.ULEB())))
	case opValueOffsetSign:
		m.set(m.ULEB(), IsOffset, m.factored(m.SLEB()))
	case opRegister:
		m.set(m.ULEB(), InRegister, int32(m.register()))
	case opExpression:
		m.set(m.ULEB(), AtExpression, m.expression())
	case opValueExpression:
		m.set(m.ULEB(), IsExpression, m.expression())
	case opUndefined:
		m.set(m.ULEB(), Undefined, 0)
	case opSameValue:
		m.set(m.ULEB(), Same, 0)
	case opRestoreExtended:
		m.restore(m.ULEB())

	case opRememberState:
		if m.remembered = append(m.remembered, m.rule.state); len(m.remembered) > maxRememberedDepth {
			m.Fail()
		}
	case opRestoreState:
		if last := len(m.remembered) - 1; last >= 0 {
			m.rule.state, m.remembered = m.remembered[last], m.remembered[:last]
		} else {
			m.Fail()
		}
	default:
		m.Fail()
	}
}

// column returns where a state keeps a DWARF column's rule. Vector registers
// and the like have no place: no walk needs them.
func (m *machine) column(s *state, number uint64) *Column {
	switch {
	case number == m.cie.returnColumn:
		return &s.Return
	case number < uint64(m.layout.Registers) && number != uint64(m.layout.PC):
		return &s.Columns[number]
	}
	return nil
}

func (m *machine) set(number uint64, how How, operand int32) {
	// Where calls use a link register, the return address's column is a register's own.
	if how == Same && number == m.cie.returnColumn && m.layout.Link != arch.NoRegister {
		how, operand = InRegister, int32(min(number, uint64(arch.NoRegister)))
	}
	if column := m.column(&m.rule.state, number); column != nil {
		*column = Column{how, operand}
	}
}

func (m *machine) restore(number uint64) {
	if m.inCIE {
		m.set(number, Same, 0)
	} else if initial := m.column(&m.initial, number); initial != nil {
		m.set(number, initial.How, initial.Operand)
	}
}

func (m *machine) register() arch.Register {
	if number := m.ULEB(); number < uint64(m.layout.Registers) {
		return arch.Register(number)
	}
	return arch.NoRegister
}

func (m *machine) expression() int32 {
	code := m.Block()
	if m.budget -= len(code); m.budget < 0 {
		m.Fail()
		code = nil
	}
	return m.rule.addExpression(code)
}

func (m *machine) factored(offset int64) int32 {
	return m.narrow(int64(m.narrow(offset)) * int64(m.narrow(m.cie.dataAlignment)))
}

func (m *machine) narrow(value int64) int32 {
	if value != int64(int32(value)) {
		m.Fail()
	}
	return int32(value)
}
