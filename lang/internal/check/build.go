package check

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// This file builds nodes of the checked tree, folding what is constant.

var (
	void                 = types.VoidType
	invalid checked.Expr = &checked.Const{Typed: checked.Typed{T: types.InvalidType}}
)

func isInvalid(xs ...checked.Expr) bool { return slices.Contains(xs, invalid) }

// isValue reports whether x can be stored or printed.
func isValue(x checked.Expr) bool {
	kind := x.Type().Kind
	return kind != types.Invalid && kind != types.Void && kind != types.Aggregate
}

func typed(t *types.Type, at diag.Span) checked.Typed { return checked.Typed{T: t, At: at} }

func placed(at diag.Span) checked.Placed { return checked.Placed{At: at} }

// constant returns a scalar, cut and extended as its type demands.
func constant(value uint64, t *types.Type, at diag.Span) *checked.Const {
	spare := 64 - 8*t.Size
	if value <<= spare; t.Signed {
		value = uint64(int64(value) >> spare)
	} else {
		value >>= spare
	}
	return &checked.Const{Typed: typed(t, at), Value: value}
}

func word(value uint64, at diag.Span) *checked.Const { return constant(value, types.Uint64, at) }

func boolean(value bool, at diag.Span) *checked.Const {
	if value {
		return constant(1, types.BoolType, at)
	}
	return constant(0, types.BoolType, at)
}

func text(s string, at diag.Span) *checked.Bytes {
	return &checked.Bytes{Typed: typed(types.StringOf(len(s)+1), at), Data: s}
}

func zero(t *types.Type, at diag.Span) checked.Expr {
	if t.IsScalar() {
		return constant(0, t, at)
	}
	return &checked.Bytes{Typed: typed(t, at)}
}

func nothing(at diag.Span) checked.Expr { return &checked.Block{Typed: typed(void, at)} }

func constantOf(x checked.Expr) (uint64, bool) {
	if k, ok := x.(*checked.Const); ok && x != invalid {
		return k.Value, true
	}
	return 0, false
}

// textOf returns the characters of a constant string, up to its first NUL.
func textOf(x checked.Expr) (string, bool) {
	b, ok := x.(*checked.Bytes)
	if !ok || b.T.Kind != types.String {
		return "", false
	}
	for i := range len(b.Data) {
		if b.Data[i] == 0 {
			return b.Data[:i], true
		}
	}
	return b.Data, true
}

func isConstant(x checked.Expr) bool {
	switch x := x.(type) {
	case *checked.Const, *checked.Bytes:
		return x != invalid
	case *checked.Compose:
		return !slices.ContainsFunc(x.Parts, func(part checked.Expr) bool { return !isConstant(part) })
	}
	return false
}

func intrinsic(fn checked.Intrinsic, t *types.Type, at diag.Span, args ...checked.Expr) *checked.Call {
	return &checked.Call{Typed: typed(t, at), Fn: fn, Args: args}
}

func assign(v *checked.Var, x checked.Expr) checked.Stmt {
	v.Type = x.Type()
	return &checked.Assign{Placed: placed(x.Span()), Var: v, X: x}
}

// sequence runs stmts and then yields result.
func sequence(stmts []checked.Stmt, result checked.Expr) checked.Expr {
	if len(stmts) == 0 || isInvalid(result) {
		return result
	}
	b := &checked.Block{Typed: typed(result.Type(), result.Span()), Stmts: stmts, Result: result}
	if b.T.Kind == types.Void {
		b.Stmts, b.Result = append(b.Stmts, effects(result)...), nil
	}
	b.Stmts = reachable(b.Stmts)
	return b
}

// effects returns statements that evaluate x and drop its value.
func effects(x checked.Expr) []checked.Stmt {
	switch x := x.(type) {
	case nil, *checked.Const, *checked.Bytes, *checked.VarRef:
		return nil
	case *checked.Block:
		return append(slices.Clip(x.Stmts), effects(x.Result)...)
	case *checked.Cond:
		return ifStmt(x.If, effects(x.Then), effects(x.Else))
	}
	return []checked.Stmt{&checked.Eval{Placed: placed(x.Span()), X: x}}
}

func ifStmt(cond checked.Expr, then, otherwise []checked.Stmt) []checked.Stmt {
	switch value, known := constantOf(cond); {
	case known && value != 0:
		return reachable(then)
	case known:
		return reachable(otherwise)
	}
	return []checked.Stmt{&checked.If{Placed: placed(cond.Span()), Cond: cond, Then: reachable(then), Else: reachable(otherwise)}}
}

// choose picks between two values of one type.
func choose(cond, then, otherwise checked.Expr, at diag.Span) checked.Expr {
	switch value, known := constantOf(cond); {
	case known && value != 0:
		return then
	case known:
		return otherwise
	}
	return &checked.Cond{Typed: typed(then.Type(), at), If: cond, Then: then, Else: otherwise}
}

// reachable drops what follows a jump.
func reachable(stmts []checked.Stmt) []checked.Stmt {
	if i := slices.IndexFunc(stmts, isJump); i >= 0 {
		return stmts[:i+1]
	}
	return stmts
}

func isJump(s checked.Stmt) bool {
	switch s.(type) {
	case *checked.Break, *checked.Continue, *checked.Return:
		return true
	}
	return false
}

// temporary stores x in a new variable, adding the assignment to stmts, and returns a reference to it.
func (c *checker) temporary(stmts *[]checked.Stmt, x checked.Expr) checked.Expr {
	if x == nil || isInvalid(x) || isConstant(x) {
		return x
	}
	v := c.newVar("", x.Type())
	*stmts = append(*stmts, assign(v, x))
	return &checked.VarRef{Typed: typed(v.Type, x.Span()), Var: v}
}

// reuse builds an expression, which must assign to no variable, that needs the value of x several times.
func (c *checker) reuse(x checked.Expr, build func(x checked.Expr) checked.Expr) checked.Expr {
	if _, ok := x.(*checked.VarRef); ok {
		return build(x)
	}
	var stmts []checked.Stmt
	x = c.temporary(&stmts, x)
	return sequence(stmts, build(x))
}

// scalarAs converts between scalars, other than to bool.
func scalarAs(x checked.Expr, t *types.Type) checked.Expr {
	if value, ok := constantOf(x); ok {
		return constant(value, t, x.Span())
	}
	if x.Type() == t || isInvalid(x) {
		return x
	}
	if inner, ok := x.(*checked.Convert); ok && inner.T.Size == 8 {
		return scalarAs(inner.X, t)
	}
	return &checked.Convert{Typed: typed(t, x.Span()), X: x}
}

func asWord(x checked.Expr) checked.Expr { return scalarAs(x, types.Uint64) }

// arithmetic applies op, which is not a division, to two scalars, in the 8-byte type t.
func arithmetic(op checked.Op, x, y checked.Expr, t *types.Type, at diag.Span) checked.Expr {
	x, y = scalarAs(x, t), scalarAs(y, t)
	a, aKnown := constantOf(x)
	b, bKnown := constantOf(y)
	if aKnown && bKnown {
		return constant(fold(op, a, b, t.Signed), t, at)
	}
	return &checked.Binary{Typed: typed(t, at), Op: op, X: x, Y: y}
}

// compare compares two scalars of one type.
func compare(op checked.Op, x, y checked.Expr, at diag.Span) checked.Expr {
	a, aKnown := constantOf(x)
	b, bKnown := constantOf(y)
	switch {
	case aKnown && bKnown && x.Type().Signed:
		return boolean(holds(op, int64(a), int64(b)), at)
	case aKnown && bKnown:
		return boolean(holds(op, a, b), at)
	}
	return &checked.Compare{Typed: typed(types.BoolType, at), Op: op, X: x, Y: y}
}

func negate(x checked.Expr, at diag.Span) checked.Expr {
	return compare(checked.Eq, x, boolean(false, at), at)
}

// reinterpret keeps the bytes of x and changes their type.
func reinterpret(x checked.Expr, t *types.Type) checked.Expr {
	at := x.Span()
	if t.IsScalar() && x.Type().IsScalar() {
		return scalarAs(x, t)
	}
	if data, ok := bytesOf(x); ok {
		return fromBytes(data, t, at)
	}
	if load, ok := x.(*checked.Load); ok && t.Size <= load.T.Size {
		return &checked.Load{Typed: typed(t, at), Address: load.Address, Offset: load.Offset, Space: load.Space}
	}
	return &checked.Reinterpret{Typed: typed(t, at), X: x}
}
