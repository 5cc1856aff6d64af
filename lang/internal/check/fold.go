package check

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// A literal has the smallest signed type that holds it. These types equal int8
// to int64, and are told from them by address: arithmetic on literals gives a
// literal, and a natural, being known not to be negative, adapts to either sign.
var (
	naturals  = literalTypes()
	negatives = literalTypes()
)

func literalTypes() (list [4]*types.Type) {
	for i := range list {
		list[i] = &types.Type{Kind: types.Int, Size: 1 << i, Signed: true}
	}
	return list
}

func isNatural(t *types.Type) bool { return slices.Contains(naturals[:], t) }

func isNegative(t *types.Type) bool { return slices.Contains(negatives[:], t) }

// integerLiteral returns value, read as signed if it may be negative.
func integerLiteral(value uint64, mayBeNegative bool, at diag.Span) *checked.Const {
	candidates := naturals
	if value > math.MaxInt64 {
		if !mayBeNegative {
			return word(value, at)
		}
		candidates = negatives
	}
	for _, t := range candidates[:3] {
		if k := constant(value, t, at); k.Value == value {
			return k
		}
	}
	return constant(value, candidates[3], at)
}

func isIntegerLiteral(x checked.Expr) bool {
	_, known := constantOf(x)
	return known && (isNatural(x.Type()) || isNegative(x.Type()))
}

// foldLiterals computes with two literals as with plain numbers.
func foldLiterals(op checked.Op, x, y checked.Expr, at diag.Span) (checked.Expr, bool) {
	if !isIntegerLiteral(x) || !isIntegerLiteral(y) {
		return nil, false
	}
	a, _ := constantOf(x)
	b, _ := constantOf(y)
	value, ok := fold(op, a, b, true)
	return integerLiteral(value, op == checked.Sub || isNegative(x.Type()) || isNegative(y.Type()), at), ok
}

// fold computes as the kernel would. It leaves division by zero to run time, which warns of it.
func fold(op checked.Op, a, b uint64, signed bool) (uint64, bool) {
	if b == 0 && (op == checked.Div || op == checked.Mod) {
		return 0, false
	}
	if signed {
		return uint64(compute(op, int64(a), int64(b))), true
	}
	return compute(op, a, b), true
}

func compute[T int64 | uint64](op checked.Op, a, b T) T {
	switch op {
	case checked.Add:
		return a + b
	case checked.Sub:
		return a - b
	case checked.Mul:
		return a * b
	case checked.Div:
		return a / b
	case checked.Mod:
		return a % b
	case checked.And:
		return a & b
	case checked.Or:
		return a | b
	case checked.Xor:
		return a ^ b
	case checked.Shl:
		return a << (b & 63)
	}
	return a >> (b & 63)
}

func holds[T cmp.Ordered](op checked.Op, a, b T) bool {
	switch op {
	case checked.Eq:
		return a == b
	case checked.Ne:
		return a != b
	case checked.Lt:
		return a < b
	case checked.Le:
		return a <= b
	case checked.Gt:
		return a > b
	}
	return a >= b
}

// bytesOf returns the leading bytes of a constant; the rest are zero.
func bytesOf(x checked.Expr) (string, bool) {
	if b, ok := x.(*checked.Bytes); ok {
		return b.Data, true
	}
	value, ok := constantOf(x)
	return string(binary.LittleEndian.AppendUint64(nil, value)[:min(8, x.Type().Size)]), ok
}

func fromBytes(data string, t *types.Type, at diag.Span) checked.Expr {
	data = data[:min(len(data), t.Size)]
	if !t.IsScalar() {
		return &checked.Bytes{Typed: typed(t, at), Data: data}
	}
	var padded [8]byte
	copy(padded[:], data)
	value := binary.LittleEndian.Uint64(padded[:])
	if t.Kind == types.Bool {
		return boolean(value != 0, at)
	}
	return constant(value, t, at)
}
