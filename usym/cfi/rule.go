package cfi

import (
	"encoding/binary"

	"sonde/usym/internal/wire"
)

// Rule says how to find the caller's registers from one place in the code.
// The CFA (canonical frame address) is the value that the stack pointer had
// before the call.
type Rule struct {
	Form Form
	state
	// Start and End are the file offsets of the stretch that has no rules.
	// They are set for Gap and Framed, where the stretch is known.
	Start, End uint64

	// expressions holds the rule's DWARF expressions, each after its length.
	expressions []byte
}

// Form says what sort of frame a rule describes.
type Form uint8

// The forms of rule. The first two have no CFA and no columns.
const (
	Gap        Form = iota // code without rules
	Framed                 // code without rules that keeps frame pointers
	Called                 // an ordinary frame
	Trampoline             // where a signal handler returns to: the caller was interrupted, on any stack
	Injected               // a call that Go's runtime faked: the caller was interrupted
	Switched               // Go code that has moved to another stack, whose frame is found from rbp or from a copy of rsp
	Parked                 // the same without a frame: the goroutine has saved the place of the return address
	CalledC                // Go's call of C: the CFA by rsp holds the frame's depth in its goroutine's stack, and then the goroutine
)

// state is one line of DWARF's table: what DW_CFA_remember_state saves.
type state struct {
	CFA     CFA
	Columns [NumRegisters]Column
}

// CFA is a register plus Offset, or else the value of an expression.
type CFA struct {
	Register   Register // NumRegisters for one that a walk does not follow
	Computed   bool
	Offset     int32
	Expression int32 // for Rule.Expression, if Computed
}

// Column says where the caller's value of a register is.
type Column struct {
	How     How
	Operand int32
}

// How says what a column's operand means.
type How uint8

// The register rules of DWARF.
const (
	Same         How = iota // unchanged; the stack pointer is the CFA
	Undefined               // lost
	AtOffset                // stored at the CFA plus the operand
	IsOffset                // the CFA plus the operand
	InRegister              // in the register that the operand names
	AtExpression            // stored at the address that an expression gives
	IsExpression            // the value of an expression
)

// HasRules reports whether the CFA and the columns mean anything.
func (r *Rule) HasRules() bool { return r.Form > Framed }

// IsOutermost reports whether the frame has no caller.
func (r *Rule) IsOutermost() bool { return r.HasRules() && r.Columns[RIP].How == Undefined }

// Expression returns the DWARF expression that a CFA or column refers to.
func (r *Rule) Expression(operand int32) []byte {
	d := wire.Decoder{Data: r.expressions[operand:]}
	return d.Block()
}

// addExpression stores a copy of an expression and returns its operand.
func (r *Rule) addExpression(code []byte) int32 {
	operand := len(r.expressions)
	r.expressions = append(binary.AppendUvarint(r.expressions, uint64(len(code))), code...)
	return int32(operand)
}

// frameOf returns the rule of a frame whose CFA lies size bytes above rsp,
// with the return address just below it.
func frameOf(size int32) Rule {
	r := Rule{Form: Called}
	r.CFA = CFA{Register: RSP, Offset: size}
	r.Columns[RIP] = Column{AtOffset, -WordSize}
	return r
}

func outermost() Rule {
	r := frameOf(WordSize)
	r.Columns[RIP] = Column{How: Undefined}
	return r
}
