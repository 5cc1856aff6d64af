package checked

import (
	"sonde/lang/diag"
	"sonde/lang/types"
)

// Expr is an expression. Operands are evaluated from left to right.
type Expr interface {
	Type() *types.Type
	Span() diag.Span
}

// Typed is embedded in every expression.
type Typed struct {
	T  *types.Type
	At diag.Span
}

// Type returns the type of the expression's value.
func (t Typed) Type() *types.Type { return t.T }

// Span returns the text that the expression came from.
func (t Typed) Span() diag.Span { return t.At }

// Const is a constant of a scalar type, extended to 64 bits by that type's sign.
type Const struct {
	Typed
	Value uint64
}

// Bytes is a constant of any other type: Data, then zeros up to the type's size.
type Bytes struct {
	Typed
	Data string
}

// VarRef is a variable's value.
type VarRef struct {
	Typed
	Var *Var
}

// Address is the address of a variable, to be read with Load or passed to an intrinsic.
type Address struct {
	Typed
	Var *Var
}

// Op is an operator.
type Op string

// The operators. Unary ones are spelt with these: -x is 0 - x, ~x is x ^ -1, and !x is x == 0.
const (
	Add Op = "+"
	Sub Op = "-"
	Mul Op = "*"
	Div Op = "/" // dividing by zero gives a warning at run time, and 1 as in bpftrace
	Mod Op = "%" // likewise
	And Op = "&"
	Or  Op = "|"
	Xor Op = "^"
	Shl Op = "<<" // by the count's low 6 bits
	Shr Op = ">>" // likewise

	Eq Op = "=="
	Ne Op = "!="
	Lt Op = "<"
	Le Op = "<="
	Gt Op = ">"
	Ge Op = ">="
)

// Binary is arithmetic on two 8-byte integers or pointers, with an 8-byte result.
// Pointer arithmetic is already scaled. Shr is signed if the result's type is. Div and Mod read
// each operand by its own sign, and round towards zero.
type Binary struct {
	Typed
	Op   Op
	X, Y Expr
}

// Compare is a comparison, with a bool result. Its operands are one of:
//   - scalars of one size and sign, for any Op;
//   - strings of any sizes, for Eq and Ne, which are compared up to the first NUL;
//   - values of one type, for Eq and Ne, which are compared byte by byte.
type Compare struct {
	Typed
	Op   Op
	X, Y Expr
}

// Cond evaluates Then or Else, by a bool. Both have its type, which may be void.
// It also stands for && and ||.
type Cond struct {
	Typed
	If, Then, Else Expr
}

// Convert changes one scalar to another: it extends by the sign of X's type, then
// cuts to its own size. It never yields a bool; a Compare with zero does that.
type Convert struct {
	Typed
	X Expr
}

// Reinterpret copies the bytes of X, cut or padded with zeros to its own size. At most
// one of the two types is a scalar. It widens strings and buffers, and casts arrays.
type Reinterpret struct {
	Typed
	X Expr
}

// Compose builds a value from Parts, one for each of its type's Fields, with zero padding.
type Compose struct {
	Typed
	Parts []Expr
}

// Part is the value at Offset bytes within X, which is not a scalar.
type Part struct {
	Typed
	X      Expr
	Offset int
}

// Element is an element of the array or string X, by a uint64 that is not
// a constant. An index past the end gives zeros, and a warning at run time.
type Element struct {
	Typed
	X, Index Expr
}

// Load reads a value of its type at Address + Offset in Space. A failed read gives zeros.
type Load struct {
	Typed
	Address Expr
	Offset  int
	Space   types.Space
	// Speculative is set for a read whose failure is expected, and is not reported.
	Speculative bool
}

// Context is the scalar at Offset in the program's context, read with a plain
// load: a saved register, or an argument of a tracepoint, fentry or iterator.
type Context struct {
	Typed
	Offset int
}

// AtEntry is the value that X had when the call under way was entered. X is evaluated by the Probe's Entries.
type AtEntry struct {
	Typed
	X Expr
}

// Lookup is the string Table[Index], or Default if the uint64 Index is past the end.
type Lookup struct {
	Typed
	Index   Expr
	Table   []string
	Default string
}

// MapGet is a map's value, or zeros if the key is absent. Key has the map's key
// type, or is nil if it has none. An aggregate gives its result as a 64-bit integer.
type MapGet struct {
	Typed
	Map *Map
	Key Expr
}

// MapAdd atomically adds Delta, an 8-byte integer, to a map's 8-byte value, which starts
// at zero. It yields the value before the addition, unless its type is void.
type MapAdd struct {
	Typed
	Map        *Map
	Key, Delta Expr
}

// Block runs Stmts, then yields Result. Result is nil if its type is void.
type Block struct {
	Typed
	Stmts  []Stmt
	Result Expr
}
