package checked

import "sonde/lang/diag"

// Stmt is a statement. Statements that follow a Break, Continue or Return in the same list are removed.
type Stmt interface {
	Span() diag.Span
	stmt()
}

// Placed is embedded in every statement.
type Placed struct{ At diag.Span }

// Span returns the text that the statement came from.
func (p Placed) Span() diag.Span { return p.At }

func (Placed) stmt() {}

// Eval evaluates X and discards its value.
type Eval struct {
	Placed
	X Expr
}

// Assign stores X, which has the variable's type.
type Assign struct {
	Placed
	Var *Var
	X   Expr
}

// MapSet stores X, which has the map's value type. X is evaluated before Key.
type MapSet struct {
	Placed
	Map    *Map
	Key, X Expr
}

// Aggregate feeds X to a map whose value type is an aggregate. X is a 64-bit
// integer of that type's sign, or nil for count.
type Aggregate struct {
	Placed
	Map    *Map
	Key, X Expr
}

// If runs Then or Else, by a bool.
type If struct {
	Placed
	Cond       Expr
	Then, Else []Stmt
}

// While runs Body for as long as a bool holds.
type While struct {
	Placed
	Cond Expr
	Body []Stmt
}

// ForRange runs Body with Var set to each integer from Start up to, and not including, End.
// Both have the type of Var and are evaluated once. Assigning to Var does not affect the loop.
type ForRange struct {
	Placed
	Var        *Var
	Start, End Expr
	Body       []Stmt
}

// ForMap runs Body for each entry of a map that has keys. Var is a tuple of the key
// and of the value as MapGet gives it.
type ForMap struct {
	Placed
	Var  *Var
	Map  *Map
	Body []Stmt
}

// Break leaves the innermost loop.
type Break struct{ Placed }

// Continue starts the next turn of the innermost loop.
type Continue struct{ Placed }

// Return ends the probe's run, also from inside loops. X is an int64, or nil for 0.
type Return struct {
	Placed
	X Expr
}
