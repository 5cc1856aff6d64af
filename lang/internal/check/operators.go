package check

import (
	"math"
	"slices"

	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/types"
)

var comparisons = []checked.Op{checked.Eq, checked.Ne, checked.Lt, checked.Le, checked.Gt, checked.Ge}

var bitwise = []checked.Op{checked.And, checked.Or, checked.Xor, checked.Shl, checked.Shr}

// isInteger counts bools too, which older scripts use as numbers.
func isInteger(x checked.Expr) bool { return x.Type().Kind == types.Int || x.Type().Kind == types.Bool }

func isPointer(x checked.Expr) bool { return x.Type().Kind == types.Pointer }

func isAddress(x checked.Expr) bool { return isPointer(x) || x.Type().Kind == types.Int }

func (c *checker) unary(u *syntax.Unary) checked.Expr {
	at := c.span(u)
	switch u.Op {
	case "&":
		return c.address(u)
	case "!":
		if x := c.condition(u.X); !isInvalid(x) {
			return negate(x, at)
		}
		return invalid
	}
	x := c.value(u.X)
	if u.Op == "*" {
		if held := c.held(x, at); held != nil {
			return held
		}
	}
	switch {
	case isInvalid(x):
		return invalid
	case u.Op == "*" && isPointer(x) && ownsTarget(x):
		return c.onEntry(x, func(x checked.Expr) checked.Expr { return c.dereference(x, at) })
	case u.Op == "comptime" && !isConstant(x):
		return c.wrong(at, "Unable to resolve comptime expression")
	case u.Op == "comptime", u.Op == "+" && isInteger(x):
		return x
	case u.Op == "-" && isFloat(x):
		return negatedFloat(x, at)
	case u.Op == "-" && isIntegerLiteral(x):
		return c.operate(checked.Sub, integerLiteral(0, false, at), x, at)
	case u.Op == "*" && isAddress(x):
		return c.dereference(x, at)
	case u.Op == "*" || !isInteger(x):
		return c.wrong(at, "The %s operator can not be used on expressions of type '%s'", u.Op, x.Type())
	}
	return signOrComplement(u.Op, x, at)
}

func signOrComplement(op string, x checked.Expr, at diag.Span) checked.Expr {
	if value, _ := constantOf(x); isIntegerLiteral(x) {
		return integerLiteral(^value, false, at)
	}
	// These two wrap at the operand's own width.
	own, wide := types.Integer(x.Type().Size, x.Type().Signed), types.Integer(8, x.Type().Signed)
	if op == "-" {
		x = arithmetic(checked.Sub, word(0, at), x, wide, at)
	} else {
		x = arithmetic(checked.Xor, x, word(math.MaxUint64, at), wide, at)
	}
	return scalarAs(scalarAs(x, own), wide)
}

func (c *checker) binary(b *syntax.Binary) checked.Expr {
	if b.Op == "&&" || b.Op == "||" {
		return c.logical(b)
	}
	op, at := checked.Op(b.Op), c.span(b)
	x, y := c.value(b.X), c.value(b.Y)
	if !slices.Contains(comparisons, op) {
		return c.operate(op, x, y, at)
	}
	// Beside a string, a parameter is its text even if it is missing or numeric.
	if s, ok := c.parameterText(b.X); ok && y.Type().Kind == types.String {
		x = text(s, x.Span())
	}
	if s, ok := c.parameterText(b.Y); ok && x.Type().Kind == types.String {
		y = text(s, y.Span())
	}
	if isInvalid(x, y) {
		return invalid
	}
	if result := c.compareValues(op, x, y, at); result != nil {
		return result
	}
	return c.wrong(at, "Type mismatch for '%s': comparing %s with %s", op, x.Type(), y.Type())
}

// operate checks arithmetic, which is always done in 64 bits.
func (c *checker) operate(op checked.Op, x, y checked.Expr, at diag.Span) checked.Expr {
	switch {
	case isInvalid(x, y):
		return invalid
	case (isFloat(x) || isFloat(y)) && (!slices.Contains(bitwise, op) || x.Type() == floatLiteral || y.Type() == floatLiteral):
		c.errorf(at, "The %s operator can not be used on expressions of types %s, %s", op, x.Type(), y.Type()).Hintf(castFloatFirst)
		return invalid
	case isIntegerLiteral(x) && isIntegerLiteral(y):
		if folded := foldLiterals(op, x, y, at); folded != nil {
			return folded
		} else if op == checked.Div || op == checked.Mod {
			return c.wrong(at, "Division by zero")
		}
		return c.wrong(at, "unable to fold literals due to overflow or underflow")
	case x.Type().Kind == types.Bool && y.Type().Kind == types.Bool:
		return truth(integerArithmetic(op, x, y, at))
	case isInteger(x) && isInteger(y):
		return integerArithmetic(op, x, y, at)
	case isPointer(x) && isInteger(y) && (op == checked.Add || op == checked.Sub):
		return arithmetic(op, x, scaled(y, x.Type()), x.Type(), at)
	case isInteger(x) && isPointer(y) && op == checked.Add:
		return arithmetic(op, scaled(x, y.Type()), y, y.Type(), at)
	}
	if s, ok := textOf(x); ok && op == checked.Add {
		if suffix, ok := textOf(y); ok {
			return c.joinTexts(s, suffix, at)
		}
		if skip, known := constantOf(y); known && isNatural(y.Type()) {
			return text(s[min(skip, uint64(len(s))):], at)
		}
	}
	return c.wrong(at, "The %s operator can not be used on expressions of types %s, %s", op, x.Type(), y.Type())
}

func (c *checker) joinTexts(a, b string, at diag.Span) checked.Expr {
	if len(a)+len(b) >= config.MaxStringLength {
		return c.wrong(at, "This string is longer than the limit of %d bytes", config.MaxStringLength)
	}
	c.spend((len(a)+len(b))/bytesPerNode, at)
	return text(a+b, at)
}

// scaled turns a count of elements into bytes.
func scaled(count checked.Expr, pointer *types.Type) checked.Expr {
	if pointer.Elem.Size <= 1 {
		return scalarAs(count, types.Int64)
	}
	return arithmetic(checked.Mul, count, word(uint64(pointer.Elem.Size), count.Span()), types.Int64, count.Span())
}

// signedTogether reports whether an operation on a and b is signed. A natural follows the other.
func signedTogether(a, b *types.Type) bool {
	return a.Signed && b.Signed || a.Signed && !isNatural(a) || b.Signed && !isNatural(b)
}

func integerArithmetic(op checked.Op, x, y checked.Expr, at diag.Span) checked.Expr {
	a, b := x.Type(), y.Type()
	t := types.Integer(8, op == checked.Sub || signedTogether(a, b))
	switch op {
	case checked.Div, checked.Mod:
		return division(op, x, y, t, at)
	case checked.Shr: // unsigned whatever the operands, as in bpftrace
		return scalarAs(arithmetic(op, x, y, types.Uint64, at), t)
	case checked.Add, checked.Sub:
		if b.Space == types.AnySpace {
			t = t.In(a.Space)
		}
	}
	return arithmetic(op, x, y, t, at)
}

// division leaves each operand its own sign, so that neither a negative number nor a uint64
// with its top bit set is taken for the other.
func division(op checked.Op, x, y checked.Expr, t *types.Type, at diag.Span) checked.Expr {
	widened := func(x checked.Expr) checked.Expr { return scalarAs(x, types.Integer(8, t.Signed && x.Type().Signed)) }
	x, y = widened(x), widened(y)
	if isConstant(x) && isConstant(y) {
		if value, ok := foldDivision(op, x, y); ok {
			return constant(value, t, at)
		}
	}
	return &checked.Binary{Typed: typed(t, at), Op: op, X: x, Y: y}
}

// comparison returns nil if op cannot compare x with y.
func (c *checker) comparison(op checked.Op, x, y checked.Expr, at diag.Span) checked.Expr {
	if isInvalid(x, y) {
		return invalid
	}
	a, b := x.Type(), y.Type()
	if (a.Float || b.Float) && isInteger(x) && isInteger(y) {
		return c.compareFloats(op, x, y, at)
	}
	if (isInteger(x) || isPointer(x)) && (isInteger(y) || isPointer(y)) {
		t := types.Integer(8, !isPointer(x) && !isPointer(y) && signedTogether(a, b))
		return compare(op, scalarAs(x, t), scalarAs(y, t), at)
	}
	s, sKnown := textOf(x)
	u, uKnown := textOf(y)
	if sKnown && uKnown {
		return boolean(holds(op, s, u), at)
	}
	t := merge(a, b)
	if a.Kind == types.Array && b.Kind == types.Array && a.Len == b.Len && a.Size == b.Size && a.Elem.Kind == b.Elem.Kind {
		t = a
	}
	switch {
	case t == nil || op != checked.Eq && op != checked.Ne:
		return nil
	case t.Size == 0:
		return sequence(append(effects(x), effects(y)...), boolean(op == checked.Eq, at))
	case t.Kind != types.String:
		x, y = c.convert(terminated(x), t), c.convert(terminated(y), t)
	}
	if isConstant(x) && isConstant(y) {
		return boolean(sameConstant(x, y) == (op == checked.Eq), at)
	}
	return &checked.Compare{Typed: typed(types.BoolType, at), Op: op, X: x, Y: y}
}

// sameConstant compares two constants of one type.
func sameConstant(x, y checked.Expr) bool { return slices.Equal(constantBytes(x), constantBytes(y)) }

func constantBytes(x checked.Expr) []byte {
	out := make([]byte, x.Type().Size)
	if composed, ok := x.(*checked.Compose); ok {
		for i, part := range composed.Parts {
			copy(out[composed.T.Fields()[i].Offset:], constantBytes(part))
		}
		return out
	}
	data, _ := bytesOf(x)
	copy(out, data)
	return out
}
