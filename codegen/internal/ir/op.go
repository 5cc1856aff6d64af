package ir

import "github.com/cilium/ebpf/asm"

// An Op is an operation. Arithmetic is on 64 bits, and as in BPF: shifts count modulo 64,
// x/0 is 0, and x%0 is x.
type Op uint8

// The operations.
const (
	Move Op = iota
	Add
	Sub
	Mul
	Div // unsigned
	Mod // unsigned
	And
	Or
	Xor
	Shl
	Shr
	Sar
	// Swap reverses the low Size bytes, and clears the others.
	Swap
	// Clamp is the unsigned minimum of a value and a constant, in a form that the verifier follows.
	Clamp
	// Opaque is a Move after which the verifier takes a pointer for a mere number.
	Opaque
	// Load extends with zeros.
	Load
	// Store and AtomicAdd take an address and a value. AtomicAdd may yield the value that was
	// there before, but not on Linux 5.10.
	Store
	AtomicAdd
	Call
)

// An OpInfo is what the passes know of an operation.
type OpInfo struct {
	Name string
	// Arity is the number of arguments, or for a Call the greatest.
	Arity int
	// Effect marks an operation that must be kept though its result is unused.
	Effect      bool
	Commutative bool
	// Fold computes a binary operation, and ALU is its instruction.
	Fold func(a, b uint64) uint64
	ALU  asm.ALUOp
	// Neutral is the right operand that leaves the left one as it is, if Fold is set.
	Neutral int64
}

var ops = [...]OpInfo{
	Move:      {Name: "move", Arity: 1},
	Add:       {Name: "add", Arity: 2, ALU: asm.Add, Commutative: true, Fold: func(a, b uint64) uint64 { return a + b }},
	Sub:       {Name: "sub", Arity: 2, ALU: asm.Sub, Fold: func(a, b uint64) uint64 { return a - b }},
	Mul:       {Name: "mul", Arity: 2, ALU: asm.Mul, Commutative: true, Neutral: 1, Fold: func(a, b uint64) uint64 { return a * b }},
	Div:       {Name: "div", Arity: 2, ALU: asm.Div, Neutral: 1, Fold: divide},
	Mod:       {Name: "mod", Arity: 2, ALU: asm.Mod, Fold: func(a, b uint64) uint64 { return a - divide(a, b)*b }},
	And:       {Name: "and", Arity: 2, ALU: asm.And, Commutative: true, Neutral: -1, Fold: func(a, b uint64) uint64 { return a & b }},
	Or:        {Name: "or", Arity: 2, ALU: asm.Or, Commutative: true, Fold: func(a, b uint64) uint64 { return a | b }},
	Xor:       {Name: "xor", Arity: 2, ALU: asm.Xor, Commutative: true, Fold: func(a, b uint64) uint64 { return a ^ b }},
	Shl:       {Name: "shl", Arity: 2, ALU: asm.LSh, Fold: func(a, b uint64) uint64 { return a << (b % 64) }},
	Shr:       {Name: "shr", Arity: 2, ALU: asm.RSh, Fold: func(a, b uint64) uint64 { return a >> (b % 64) }},
	Sar:       {Name: "sar", Arity: 2, ALU: asm.ArSh, Fold: func(a, b uint64) uint64 { return uint64(int64(a) >> (b % 64)) }},
	Swap:      {Name: "swap", Arity: 1},
	Clamp:     {Name: "clamp", Arity: 2, Neutral: -1, Fold: func(a, b uint64) uint64 { return min(a, b) }},
	Opaque:    {Name: "opaque", Arity: 1},
	Load:      {Name: "load", Arity: 1},
	Store:     {Name: "store", Arity: 2, Effect: true},
	AtomicAdd: {Name: "atomic_add", Arity: 2, Effect: true},
	Call:      {Name: "call", Arity: 5, Effect: true},
}

// Info describes the operation.
func (op Op) Info() *OpInfo { return &ops[op] }

func divide(a, b uint64) uint64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// Simplify returns the result of a binary operation, if that takes no instruction.
func Simplify(op Op, a, b Value) (Value, bool) {
	info := op.Info()
	if info.Commutative && a.IsConst() {
		a, b = b, a
	}
	switch {
	case info.Fold == nil || !b.IsConst():
		return Value{}, false
	case a.IsConst():
		return Const(info.Fold(uint64(a.N), uint64(b.N))), true
	case b.N == info.Neutral:
		return a, true
	case b.N == 0 && (op == Mul || op == Div || op == And):
		return Value{}, true
	}
	return Value{}, false
}

// A Cond is a comparison.
type Cond uint8

// The comparisons, each beside its opposite. Those with an S are signed.
const (
	Eq Cond = iota
	Ne
	Lt
	Ge
	Gt
	Le
	SLt
	SGe
	SGt
	SLe
)

var conds = [...]struct {
	name     string
	jump     asm.JumpOp
	reversed Cond
}{
	Eq: {"==", asm.JEq, Eq}, Ne: {"!=", asm.JNE, Ne},
	Lt: {"<", asm.JLT, Gt}, Ge: {">=", asm.JGE, Le}, Gt: {">", asm.JGT, Lt}, Le: {"<=", asm.JLE, Ge},
	SLt: {"s<", asm.JSLT, SGt}, SGe: {"s>=", asm.JSGE, SLe}, SGt: {"s>", asm.JSGT, SLt}, SLe: {"s<=", asm.JSLE, SGe},
}

// Not returns the comparison that holds when c does not.
func (c Cond) Not() Cond { return c ^ 1 }

// Reversed returns the comparison for swapped operands.
func (c Cond) Reversed() Cond { return conds[c].reversed }

// Signed returns the signed form of an unsigned comparison, if signed is set.
func (c Cond) Signed(signed bool) Cond {
	if signed && c >= Lt {
		return c + SLt - Lt
	}
	return c
}

// Jump returns the comparison's instruction.
func (c Cond) Jump() asm.JumpOp { return conds[c].jump }

// Holds compares two numbers.
func (c Cond) Holds(a, b int64) bool {
	switch c {
	case Eq:
		return a == b
	case Lt:
		return uint64(a) < uint64(b)
	case SLt:
		return a < b
	case Gt, SGt:
		return c.Reversed().Holds(b, a)
	}
	return !c.Not().Holds(a, b)
}
