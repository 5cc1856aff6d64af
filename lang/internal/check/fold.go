package check

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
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
	huge      = &types.Type{Kind: types.Int, Size: 8} // past the largest int64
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
			return constant(value, huge, at)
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
	return known && (isNatural(x.Type()) || isNegative(x.Type()) || x.Type() == huge)
}

// foldLiterals computes with two literals as with plain numbers, and returns nil if the result does not fit in 64 bits.
func foldLiterals(op checked.Op, x, y checked.Expr, at diag.Span) checked.Expr {
	a, b := exact(x), exact(y)
	switch op {
	case checked.Div, checked.Mod:
		if b.Sign() == 0 {
			return nil
		}
	case checked.Shl, checked.Shr:
		if !b.IsUint64() || b.Uint64() >= 64 {
			return nil
		}
	}
	n := map[checked.Op]func(x, y *big.Int) *big.Int{
		checked.Add: a.Add, checked.Sub: a.Sub, checked.Mul: a.Mul, checked.Div: a.Quo, checked.Mod: a.Rem,
		checked.And: a.And, checked.Or: a.Or, checked.Xor: a.Xor,
		checked.Shl: func(x, y *big.Int) *big.Int { return a.Lsh(x, uint(y.Uint64())) },
		checked.Shr: func(x, y *big.Int) *big.Int { return a.Rsh(x, uint(y.Uint64())) },
	}[op](a, b)
	switch {
	case n.IsUint64():
		return integerLiteral(n.Uint64(), false, at)
	case n.IsInt64():
		return integerLiteral(uint64(n.Int64()), true, at)
	}
	return nil
}

func exact(constant checked.Expr) *big.Int {
	value, _ := constantOf(constant)
	if constant.Type().Signed {
		return big.NewInt(int64(value))
	}
	return new(big.Int).SetUint64(value)
}

// foldDivision divides two constants as the kernel would. It leaves division by zero to run time, which warns of it.
func foldDivision(op checked.Op, x, y checked.Expr) (uint64, bool) {
	if exact(y).Sign() == 0 {
		return 0, false
	}
	result, remainder := new(big.Int).QuoRem(exact(x), exact(y), new(big.Int))
	if op == checked.Mod {
		result = remainder
	}
	return result.And(result, new(big.Int).SetUint64(math.MaxUint64)).Uint64(), true
}

// fold computes any other operation as the kernel would.
func fold(op checked.Op, a, b uint64, signed bool) uint64 {
	if signed {
		return uint64(compute(op, int64(a), int64(b)))
	}
	return compute(op, a, b)
}

func compute[T int64 | uint64](op checked.Op, a, b T) T {
	switch op {
	case checked.Add:
		return a + b
	case checked.Sub:
		return a - b
	case checked.Mul:
		return a * b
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
