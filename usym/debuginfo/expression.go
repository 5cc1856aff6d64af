package debuginfo

// A location is a program for a stack machine: DWARF 5, sections 2.5 and 2.6. It is run here on terms
// in place of numbers, which gives a formula that a probe can work out when it fires.

import (
	"debug/dwarf"
	"math"
	"slices"
	"strconv"
	"strings"

	"sonde/usym/internal/wire"
)

const (
	wordSize = 8
	// maxTermSize bounds a formula, which the machine can double at each step.
	maxTermSize = 48
	maxPieces   = 64

	encodingSigned, encodingUnsigned = 5, 7
)

// An Operator is the kind of a Term.
type Operator uint8

// The operators. Those from Add on have two operands.
const (
	Constant    Operator = iota // N
	FileAddress                 // N, plus the address at which the file is loaded
	Register                    // the one with the number N
	AtEntry                     // what register N held when the function was entered
	FrameBase                   // see Entry.FrameBase
	CallFrame                   // the canonical frame address, which the unwind rules give
	ThreadLocal                 // the address of the thread's copy of what lies at offset N in the file's block of those
	Load                        // N bytes at the address of its operand
	Add
	Subtract
	Multiply
	And
	Or
	Xor
	ShiftLeft
	ShiftRight
	ShiftRightSigned
	Divide
	DivideSigned
	Remainder
	LessSigned // 1 or 0
	Equal
)

// A Term is a formula for a 64-bit number.
type Term struct {
	Op       Operator
	N        int64
	Operands []Term
}

// Apply returns the term for an operator with two operands.
func (t Term) Apply(op Operator, operand Term) Term {
	return Term{Op: op, Operands: []Term{t, operand}}
}

// Plus returns t + n.
func (t Term) Plus(n int64) Term {
	base, offset := t.Split()
	if offset += n; offset == 0 {
		return base
	}
	return base.Apply(Add, Term{N: offset})
}

// Split takes a sum apart into a term and a constant, which may be zero.
func (t Term) Split() (base Term, offset int64) {
	if t.Op == Add && t.Operands[1].Op == Constant {
		base, offset = t.Operands[0].Split()
		return base, offset + t.Operands[1].N
	}
	return t, 0
}

// Loaded returns the term for size bytes at the address t.
func (t Term) Loaded(size int) Term { return Term{Op: Load, N: int64(size), Operands: []Term{t}} }

// Rewrite replaces each part of a term that has no operands. It fails if replace does.
func (t Term) Rewrite(replace func(Term) (Term, bool)) (Term, bool) {
	if len(t.Operands) == 0 {
		return replace(t)
	}
	t.Operands = slices.Clone(t.Operands)
	for i, operand := range t.Operands {
		var ok bool
		if t.Operands[i], ok = operand.Rewrite(replace); !ok {
			return Term{}, false
		}
	}
	return t, true
}

func (t Term) size() int {
	size := 1
	for _, operand := range t.Operands {
		size += operand.size()
	}
	return size
}

// A Piece is a run of a variable's bytes.
type Piece struct {
	Offset, Size int
	// Term is the bytes themselves, from the lowest up, or their address if they are InMemory.
	Term     Term
	InMemory bool
}

// The operations that are understood.
const (
	opAddr              = 0x03
	opDeref             = 0x06
	opConst1u           = 0x08
	opConst8s           = 0x0f
	opConstu            = 0x10
	opConsts            = 0x11
	opDup               = 0x12
	opDrop              = 0x13
	opOver              = 0x14
	opSwap              = 0x16
	opGe                = 0x2a
	opGt                = 0x2b
	opLe                = 0x2c
	opNe                = 0x2e
	opGNUUninit         = 0xf0
	opNeg               = 0x1f
	opNot               = 0x20
	opPlusUconst        = 0x23
	opLit0              = 0x30
	opReg0              = 0x50
	opBreg0             = 0x70
	opRegx              = 0x90
	opFbreg             = 0x91
	opBregx             = 0x92
	opPiece             = 0x93
	opDerefSize         = 0x94
	opFormTLSAddress    = 0x9b
	opCallFrameCFA      = 0x9c
	opImplicitValue     = 0x9e
	opStackValue        = 0x9f
	opAddrx             = 0xa1
	opEntryValue        = 0xa3
	opConvert           = 0xa8
	opGNUPushTLSAddress = 0xe0
	opGNUEntryValue     = 0xf3
	opGNUConvert        = 0xf7
	opGNUAddrIndex      = 0xfb
	operationsInAGroup  = 32 // of lit, reg and breg
)

var binaryOperators = map[byte]Operator{
	0x1a: And, 0x1c: Subtract, 0x1e: Multiply, 0x21: Or, 0x22: Add, 0x24: ShiftLeft, 0x25: ShiftRight, 0x26: ShiftRightSigned, 0x27: Xor,
	0x1b: DivideSigned, 0x1d: Remainder, 0x29: Equal, 0x2d: LessSigned,
}

// A machine works out one piece of a location.
type machine struct {
	*wire.Decoder
	unit  *unit
	stack []Term
	// isValue is set if the top of the stack is the piece, and not its address. literal has a piece that is spelt out.
	isValue bool
	literal []byte
	lost    bool
	// typed is the encoding of the 64-bit integers that GCC has converted the stack to, or 0.
	typed uint64
}

// Evaluate returns the result of an expression in the unwind rules.
func Evaluate(code []byte) (Term, bool) {
	if pieces := (*unit)(nil).pieces(code, wordSize); len(pieces) == 1 && pieces[0].InMemory {
		return pieces[0].Term, true
	}
	return Term{}, false
}

// pieces runs the location of a variable of so many bytes. After an unknown operation, nothing more can be decoded.
func (u *unit) pieces(code []byte, size int) (pieces []Piece) {
	d := &wire.Decoder{Data: code}
	for offset := 0; d.More() && len(pieces) < maxPieces; {
		if offset >= size && offset > 0 { // Go before 1.18 runs together those of several variables.
			return nil
		}
		m, length := machine{Decoder: d, unit: u}, max(size-offset, 0)
		for d.More() {
			op := d.Byte()
			if op == opPiece {
				length = int(min(d.ULEB(), uint64(length)))
				break
			}
			m.step(op)
		}
		switch {
		case d.Failed || m.lost:
		case m.literal != nil:
			pieces = append(pieces, literalPieces(m.literal[:min(len(m.literal), length)], offset)...)
		case len(m.stack) > 0:
			pieces = append(pieces, Piece{offset, length, m.pop(), !m.isValue})
		}
		offset += length
	}
	return pieces
}

func (m *machine) push(t Term) {
	if t.size() > maxTermSize || len(m.stack) == maxTermSize {
		m.Fail()
		return
	}
	m.stack = append(m.stack, t)
}

func (m *machine) pop() Term {
	if len(m.stack) == 0 {
		m.Fail()
		return Term{}
	}
	top := m.stack[len(m.stack)-1]
	m.stack = m.stack[:len(m.stack)-1]
	return top
}

func (m *machine) step(op byte) {
	if op == opGNUUninit { // The variable has its place, and no value yet.
		m.lost = true
	} else if m.isValue { // It must end its piece.
		m.Fail()
	} else if t, ok := m.operand(op); ok {
		m.push(t)
	} else if operator, ok := binaryOperators[op]; ok {
		m.apply(operator)
	} else {
		m.rearrange(op)
	}
}

func (m *machine) apply(operator Operator) {
	right, left := m.pop(), m.pop()
	switch isUnsigned := m.typed == encodingUnsigned; {
	case operator == DivideSigned && isUnsigned:
		operator = Divide
	case operator == LessSigned && isUnsigned:
		left, right = left.Apply(Xor, Term{N: math.MinInt64}), right.Apply(Xor, Term{N: math.MinInt64})
	case operator == Remainder && m.typed == encodingSigned:
		m.lost = true
	}
	m.push(left.Apply(operator, right))
}

// operand decodes an operation that takes nothing from the stack.
func (m *machine) operand(op byte) (Term, bool) {
	switch {
	case op-opLit0 < operationsInAGroup:
		return Term{N: int64(op - opLit0)}, true
	case op-opReg0 < operationsInAGroup:
		m.isValue = true
		return Term{Op: Register, N: int64(op - opReg0)}, true
	case op == opRegx:
		m.isValue = true
		return Term{Op: Register, N: int64(m.ULEB())}, true
	case op-opBreg0 < operationsInAGroup:
		return Term{Op: Register, N: int64(op - opBreg0)}.Plus(m.SLEB()), true
	case op == opBregx:
		return Term{Op: Register, N: int64(m.ULEB())}.Plus(m.SLEB()), true
	case op == opFbreg:
		return Term{Op: FrameBase}.Plus(m.SLEB()), true
	case op == opCallFrameCFA:
		return Term{Op: CallFrame}, true
	case op >= opConst1u && op <= opConst8s && op%2 == 0:
		return Term{N: int64(m.Unsigned(1 << ((op - opConst1u) / 2)))}, true
	case op >= opConst1u && op <= opConst8s:
		return Term{N: m.Signed(1 << ((op - opConst1u) / 2))}, true
	case op == opConstu:
		return Term{N: int64(m.ULEB())}, true
	case op == opConsts:
		return Term{N: m.SLEB()}, true
	case op == opAddr && m.unit != nil:
		return Term{Op: FileAddress, N: int64(m.Unsigned(m.unit.addressSize))}, true
	case (op == opAddrx || op == opGNUAddrIndex) && m.unit != nil:
		return Term{Op: FileAddress, N: int64(m.unit.indexedAddress(m.ULEB()))}, true
	case op == opEntryValue || op == opGNUEntryValue:
		inner := m.Block()
		if len(inner) == 1 && inner[0]-opReg0 < operationsInAGroup {
			return Term{Op: AtEntry, N: int64(inner[0] - opReg0)}, true
		}
		m.lost = true
		return Term{}, true
	}
	return Term{}, false
}

func (m *machine) rearrange(op byte) {
	switch op {
	case opPlusUconst:
		m.push(m.pop().Plus(int64(m.ULEB())))
	case opDeref:
		m.push(m.pop().Loaded(wordSize))
	case opDerefSize:
		size := int(m.Byte())
		m.push(m.pop().Loaded(size))
		m.lost = m.lost || !slices.Contains([]int{1, 2, 4, 8}, size)
	case opNeg:
		m.push(Term{}.Apply(Subtract, m.pop()))
	case opNot:
		m.push(m.pop().Apply(Xor, Term{N: -1}))
	case opGt, opLe, opGe, opNe:
		if op == opGt || op == opLe {
			m.rearrange(opSwap)
		}
		if m.apply(map[bool]Operator{false: LessSigned, true: Equal}[op == opNe]); op != opGt {
			m.push(m.pop().Apply(Xor, Term{N: 1}))
		}
	case opDrop:
		m.pop()
	case opDup:
		top := m.pop()
		m.push(top)
		m.push(top)
	case opSwap, opOver:
		top, below := m.pop(), m.pop()
		if op == opOver {
			m.push(below)
		}
		m.push(top)
		m.push(below)
	case opFormTLSAddress, opGNUPushTLSAddress:
		offset := m.pop()
		m.push(Term{Op: ThreadLocal, N: offset.N})
		m.lost = m.lost || offset.Op != Constant
	case opStackValue:
		m.isValue = true
	case opImplicitValue:
		m.literal, m.isValue = m.Block(), true
	case opConvert, opGNUConvert:
		m.convert(m.ULEB())
	default:
		m.Fail()
	}
}

// convert follows integers of 64 bits, and the types that LLVM makes up to widen and narrow others. The next piece may do without the rest.
func (m *machine) convert(position uint64) {
	var name string
	var size uint64
	if m.typed = 0; position == 0 {
		return
	}
	if m.unit != nil {
		if to := m.unit.entryAt(position); to != nil {
			name = to.Text(dwarf.AttrName)
			size, _ = to.Number(dwarf.AttrByteSize)
			m.typed, _ = to.Number(dwarf.AttrEncoding)
		}
	}
	if size == wordSize && (m.typed == encodingSigned || m.typed == encodingUnsigned) {
		return
	}
	sign, width, _ := strings.Cut(strings.TrimPrefix(name, "DW_ATE_"), "_")
	bits, _ := strconv.Atoi(width)
	switch spare := (Term{N: int64(64 - bits)}); {
	case bits < 1 || bits > 64:
		m.lost = true
	case sign == "signed":
		m.push(m.pop().Apply(ShiftLeft, spare).Apply(ShiftRightSigned, spare))
	default:
		m.push(m.pop().Apply(And, Term{N: 1<<bits - 1}))
	}
}

func constantPieces(f *field, size int) []Piece {
	switch f.form {
	case formData1, formData2, formData4, formData8, formSdata, formUdata, formImplicitConst:
		return []Piece{{Size: min(size, wordSize), Term: Term{N: int64(f.number)}}}
	case formBlock, formBlock1, formBlock2, formBlock4, formData16:
		return literalPieces(f.bytes[:min(size, len(f.bytes))], 0)
	}
	return nil
}

func literalPieces(data []byte, offset int) (pieces []Piece) {
	for word := range slices.Chunk(data[:min(len(data), maxPieces*wordSize)], wordSize) {
		d := wire.Decoder{Data: word}
		pieces = append(pieces, Piece{Offset: offset, Size: len(word), Term: Term{N: int64(d.Unsigned(uint64(len(word))))}})
		offset += len(word)
	}
	return pieces
}
