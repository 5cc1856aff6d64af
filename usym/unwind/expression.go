package unwind

import (
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/internal/wire"
)

// The DWARF operations (DW_OP_*) that call-frame information may use, apart
// from those that binaryOperation alone names.
const (
	opAddress      = 0x03
	opDeref        = 0x06
	opConst1u      = 0x08 // then 1s, 2u, 2s, 4u, 4s, 8u
	opConst8s      = 0x0f
	opConstU       = 0x10
	opConstS       = 0x11
	opDup          = 0x12
	opDrop         = 0x13
	opOver         = 0x14
	opPick         = 0x15
	opSwap         = 0x16
	opRotate       = 0x17
	opAbs          = 0x19
	opDivide       = 0x1b
	opModulo       = 0x1d
	opNegate       = 0x1f
	opNot          = 0x20
	opPlusConstant = 0x23
	opBranch       = 0x28
	opSkip         = 0x2f
	opLiteral0     = 0x30
	opRegister0    = 0x50
	opBased0       = 0x70
	opRegister     = 0x90
	opBased        = 0x92
	opDerefSize    = 0x94
	opNop          = 0x96

	maxOperations = 1024
	maxOperands   = 64
)

// binaryOperation applies an operator to the two topmost values, b being the top.
func binaryOperation(op byte, a, b uint64) (result uint64, ok bool) {
	var truth bool
	switch op {
	case 0x1a: // and
		return a & b, true
	case opDivide:
		if b == 0 {
			return 0, false
		}
		return uint64(int64(a) / int64(b)), true
	case 0x1c: // minus
		return a - b, true
	case opModulo:
		return a % max(b, 1), b != 0
	case 0x1e: // mul
		return a * b, true
	case 0x21: // or
		return a | b, true
	case 0x22: // plus
		return a + b, true
	case 0x24: // shl
		return a << b, true
	case 0x25: // shr
		return a >> b, true
	case 0x26: // shra
		return uint64(int64(a) >> b), true
	case 0x27: // xor
		return a ^ b, true
	case 0x29: // eq
		truth = a == b
	case 0x2a: // ge
		truth = int64(a) >= int64(b)
	case 0x2b: // gt
		truth = int64(a) > int64(b)
	case 0x2c: // le
		truth = int64(a) <= int64(b)
	case 0x2d: // lt
		truth = int64(a) < int64(b)
	case 0x2e: // ne
		truth = a != b
	default:
		return 0, false
	}
	if truth {
		return 1, true
	}
	return 0, true
}

// evaluator computes what a rule refers to in one frame.
type evaluator struct {
	layout    *arch.Frames
	process   Process
	registers *Registers
	code      Code
}

func (e *evaluator) register(number uint64) (uint64, Outcome) {
	if number >= uint64(e.layout.Registers) || !e.registers.has(arch.Register(number)) {
		return 0, UnknownRegister
	}
	return e.registers.Values[number], Stepped
}

func (e *evaluator) load(address uint64) (uint64, Outcome) {
	if value, ok := e.process.Word(address); ok {
		return value, Stepped
	}
	return 0, Unreadable
}

// column returns the caller's value of a register.
func (e *evaluator) column(rule *cfi.Rule, column cfi.Column, cfa uint64) (uint64, Outcome) {
	switch column.How {
	case cfi.AtOffset:
		return e.load(cfa + uint64(column.Operand))
	case cfi.IsOffset:
		return cfa + uint64(column.Operand), Stepped
	case cfi.InRegister:
		return e.register(uint64(column.Operand))
	case cfi.AtExpression, cfi.IsExpression:
		value, outcome := e.evaluate(rule.Expression(column.Operand), cfa)
		if outcome == Stepped && column.How == cfi.AtExpression {
			return e.load(value)
		}
		return value, outcome
	}
	return 0, UnknownRegister
}

// evaluate runs an expression on a stack that holds the initial values.
func (e *evaluator) evaluate(expression []byte, initial ...uint64) (uint64, Outcome) {
	m := stackMachine{evaluator: *e, Decoder: wire.Decoder{Data: expression}, outcome: Stepped}
	m.depth = copy(m.stack[:], initial)
	for budget := maxOperations; m.More() && m.outcome == Stepped; budget-- {
		if m.step(m.Byte()); budget == 0 {
			m.Fail()
		}
	}
	result := m.pop()
	if m.Failed {
		return 0, BadRule
	}
	return result, m.outcome
}

type stackMachine struct {
	evaluator
	wire.Decoder
	stack   [maxOperands]uint64
	depth   int
	outcome Outcome
}

func (m *stackMachine) push(values ...uint64) {
	if m.depth+len(values) > maxOperands {
		m.Fail()
		return
	}
	m.depth += copy(m.stack[m.depth:], values)
}

func (m *stackMachine) pick(index int) uint64 {
	if index >= m.depth {
		m.Fail()
		return 0
	}
	return m.stack[m.depth-1-index]
}

func (m *stackMachine) pop() uint64 {
	top := m.pick(0)
	m.depth = max(m.depth-1, 0)
	return top
}

// checked notes why a register or a word of memory could not be had.
func (m *stackMachine) checked(value uint64, outcome Outcome) uint64 {
	m.outcome = outcome
	return value
}

func (m *stackMachine) step(op byte) {
	switch {
	case op >= opLiteral0 && op < opRegister0:
		m.push(uint64(op - opLiteral0))
	case op >= opRegister0 && op < opBased0:
		m.push(m.checked(m.register(uint64(op - opRegister0))))
	case op >= opBased0 && op < opRegister:
		m.push(m.checked(m.register(uint64(op-opBased0))) + uint64(m.SLEB()))
	case op >= opConst1u && op <= opConst8s && op%2 == 0:
		m.push(m.Unsigned(1 << ((op - opConst1u) / 2)))
	case op >= opConst1u && op <= opConst8s:
		m.push(uint64(m.Signed(1 << ((op - opConst1u) / 2))))
	default:
		m.stepSingle(op)
	}
}

// stepSingle runs an operation that is not one of a numbered family.
func (m *stackMachine) stepSingle(op byte) {
	switch op {
	case opNop:
	case opAddress:
		m.push(m.Unsigned(uint64(m.layout.WordSize)) + m.loadBias())
	case opConstU:
		m.push(m.ULEB())
	case opConstS:
		m.push(uint64(m.SLEB()))
	case opRegister:
		m.push(m.checked(m.register(m.ULEB())))
	case opBased:
		m.push(m.checked(m.register(m.ULEB())) + uint64(m.SLEB()))
	case opDeref:
		m.push(m.checked(m.load(m.pop())))
	case opDerefSize:
		size := min(m.Byte(), wordBytes)
		m.push(m.checked(m.load(m.pop())) & (1<<(8*size) - 1))

	case opDup:
		m.push(m.pick(0))
	case opOver:
		m.push(m.pick(1))
	case opPick:
		m.push(m.pick(int(m.Byte())))
	case opDrop:
		m.pop()
	case opSwap:
		m.push(m.pop(), m.pop())
	case opRotate:
		top, second, third := m.pop(), m.pop(), m.pop()
		m.push(top, third, second)

	case opAbs:
		value := int64(m.pop())
		m.push(uint64(max(value, -value)))
	case opNegate:
		m.push(-m.pop())
	case opNot:
		m.push(^m.pop())
	case opPlusConstant:
		m.push(m.pop() + m.ULEB())

	case opSkip, opBranch:
		distance := int(m.Signed(2))
		if op == opSkip || m.pop() != 0 {
			m.Pos += distance
		}
		if m.Failed || m.Pos < 0 || m.Pos > len(m.Data) {
			m.Fail()
		}
	default:
		b, a := m.pop(), m.pop()
		result, ok := binaryOperation(op, a, b)
		if m.push(result); !ok {
			m.Fail()
		}
	}
}

// loadBias returns how far the file was loaded from its stated addresses.
func (m *stackMachine) loadBias() uint64 {
	stated, _ := m.code.Table.File().Address(m.code.Offset)
	// The code's offset may be that of the byte before the pc. A bias is whole pages, of whatever size.
	return (m.registers.Values[m.layout.PC] - stated) &^ 1
}
