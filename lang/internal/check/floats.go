package check

// BPF has no floating-point instructions. A float is an integer with its bits, on which this file
// builds comparisons and the cast to an integer. The bitwise operators see the bits as they are.

import (
	"math"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// floatLiteral equals float64, and is told from it by address: a literal takes the size of the float that it meets.
var floatLiteral = &types.Type{Kind: types.Int, Size: 8, Float: true}

const castFloatFirst = "BPF cannot compute with floats: cast it to an integer first, as in (int64)x"

func isFloat(x checked.Expr) bool { return x.Type().Float }

// isLiteralType holds for the numbers that adapt to a float.
func isLiteralType(t *types.Type) bool {
	return t == floatLiteral || isNatural(t) || isNegative(t) || t == huge
}

func floatConstant(value float64, t *types.Type, at diag.Span) *checked.Const {
	if t.Size == types.Float32.Size {
		return constant(uint64(math.Float32bits(float32(value))), t, at)
	}
	return constant(math.Float64bits(value), t, at)
}

// asFloat returns x as a float of type t, or nil if that would take arithmetic.
func asFloat(x checked.Expr, t *types.Type) checked.Expr {
	bits, known := constantOf(x)
	switch {
	case isFloat(x) && x.Type().Size == t.Size:
		return scalarAs(x, t)
	case !known || !isInteger(x):
		return nil
	case !isFloat(x):
		value, _ := exact(x).Float64()
		return floatConstant(value, t, x.Span())
	case x.Type().Size == types.Float32.Size:
		return floatConstant(float64(math.Float32frombits(uint32(bits))), t, x.Span())
	}
	return floatConstant(math.Float64frombits(bits), t, x.Span())
}

// mergeFloats is mergeIntegers where either is a float.
func mergeFloats(a, b *types.Type) *types.Type {
	switch {
	case a.Float && b.Float && a.Size == b.Size, a.Float && isLiteralType(b) && a != floatLiteral:
		return a
	case b.Float && isLiteralType(a):
		return b
	case a == floatLiteral && isLiteralType(b):
		return a
	}
	return nil
}

// A floatFormat has the fields of one size of float.
type floatFormat struct{ fractionBits, bias, sign uint64 }

func formatOf(t *types.Type) floatFormat {
	if t.Size == types.Float32.Size {
		return floatFormat{23, 127, 1 << 31}
	}
	return floatFormat{52, 1023, 1 << 63}
}

// magnitude returns the bits without the sign, which are in the order of the numbers.
func magnitude(x checked.Expr) checked.Expr {
	return arithmetic(checked.And, x, word(formatOf(x.Type()).sign-1, x.Span()), types.Int64, x.Span())
}

func isNumber(x checked.Expr) checked.Expr {
	f := formatOf(x.Type())
	return compare(checked.Le, magnitude(x), constant((2*f.bias+1)<<f.fractionBits, types.Int64, x.Span()), x.Span())
}

// withSignOf negates n if the float is negative.
func withSignOf(x, n checked.Expr) checked.Expr {
	at := x.Span()
	atTop := arithmetic(checked.Shl, x, word(uint64(64-8*x.Type().Size), at), types.Int64, at)
	sign := arithmetic(checked.Shr, atTop, word(63, at), types.Int64, at)
	return arithmetic(checked.Sub, arithmetic(checked.Xor, n, sign, types.Int64, at), sign, types.Int64, at)
}

func negatedFloat(x checked.Expr, at diag.Span) checked.Expr {
	return scalarAs(arithmetic(checked.Xor, x, word(formatOf(x.Type()).sign, at), types.Uint64, at), x.Type())
}

// compareFloats takes two numbers, of which at least one is a float. A constant is rounded to the other's size.
func (c *checker) compareFloats(op checked.Op, x, y checked.Expr, at diag.Span) checked.Expr {
	t := x.Type()
	if !isFloat(x) || isFloat(y) && isConstant(x) && t == floatLiteral {
		t = y.Type()
	}
	left, right := asFloat(x, t), asFloat(y, t)
	if left == nil || right == nil {
		c.errorf(at, "Type mismatch for '%s': comparing %s with %s", op, x.Type(), y.Type()).Hintf(castFloatFirst)
		return invalid
	}
	var stmts []checked.Stmt
	left, right = c.temporary(&stmts, left), c.temporary(&stmts, right)
	ordered := compare(op, withSignOf(left, magnitude(left)), withSignOf(right, magnitude(right)), at)
	unordered := boolean(op == checked.Ne, at)
	return sequence(stmts, choose(isNumber(left), choose(isNumber(right), ordered, unordered, at), unordered, at))
}

// truncated drops a float's fraction. What is too large for 64 bits gives the nearest number that is not, and a NaN gives 0.
func (c *checker) truncated(x checked.Expr, to *types.Type, at diag.Span) checked.Expr {
	f, limit := formatOf(x.Type()), uint64(math.MaxInt64)
	if to.Size == 8 && !to.Signed {
		limit = math.MaxUint64
	}
	with := func(op checked.Op, x checked.Expr, n uint64) checked.Expr {
		return arithmetic(op, x, word(n, at), types.Uint64, at)
	}
	return scalarAs(c.reuse(x, func(x checked.Expr) checked.Expr {
		exponent := with(checked.Shr, magnitude(x), f.fractionBits)
		below := func(power uint64) checked.Expr { return compare(checked.Lt, exponent, word(f.bias+power, at), at) }
		digits := with(checked.Or, with(checked.Shl, x, 63-f.fractionBits), 1<<63)
		whole := arithmetic(checked.Shr, digits, arithmetic(checked.Sub, word(f.bias+63, at), exponent, types.Uint64, at), types.Uint64, at)
		size := choose(below(0), word(0, at), choose(below(63+limit>>63), whole, word(limit, at), at), at)
		return withSignOf(x, choose(isNumber(x), size, word(0, at), at))
	}), to)
}
