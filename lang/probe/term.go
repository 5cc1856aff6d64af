package probe

import "slices"

// A Term is a formula for a 64-bit number, which is worked out when a user probe fires.
type Term struct {
	Op       Operator
	N        int64
	Register string
	Operands []Term
}

// An Operator is the kind of a Term.
type Operator uint8

// The operators. Those from Add on have two operands.
const (
	Constant      Operator = iota // N
	NearProbe                     // the target's address in the process, plus N
	ProgramStart                  // where the code of the process's program starts, plus N
	ThreadPointer                 // the address from which the thread's own variables are counted
	AtEntry                       // what Register held when the function was entered
	Register                      // by the name that reg() takes
	Load                          // N bytes of user memory at its operand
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

// A Piece is up to 8 bytes of an argument, which are the lowest of its Value.
type Piece struct {
	Offset, Size int
	Value        Term
}

// Uses reports whether an operator is anywhere in the term.
func (t Term) Uses(op Operator) bool {
	return t.Op == op || slices.ContainsFunc(t.Operands, func(operand Term) bool { return operand.Uses(op) })
}
