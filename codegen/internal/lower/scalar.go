package lower

import (
	"slices"

	"sonde/codegen/internal/ir"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// scalar evaluates an expression whose type is a scalar, or void.
func (l *lowerer) scalar(expr checked.Expr) (value ir.Value) {
	outer := l.span
	l.span = expr.Span()
	l.scoped(func() { value = l.computeScalar(expr) })
	l.span = outer
	return value
}

func (l *lowerer) computeScalar(expr checked.Expr) ir.Value {
	switch x := expr.(type) {
	case *checked.Const:
		return ir.Const(x.Value)
	case *checked.VarRef:
		return l.variable(x.Var)
	case *checked.Address:
		return l.Opaque(l.addressOf(l.homes[x.Var]))
	case *checked.Binary:
		return l.arithmetic(x)
	case *checked.Compare:
		return l.Test(l.comparison(x))
	case *checked.Cond:
		result := l.Func.NewReg(false)
		l.choose(x.If, func() { l.Set(result, l.optional(x.Then)) }, func() { l.Set(result, l.optional(x.Else)) })
		// Were both arms to leave the probe, nothing would assign the result, but nor would anything read it.
		return result
	case *checked.Convert:
		return l.convert(l.scalar(x.X), x.X.Type(), x.T)
	case *checked.Context:
		return l.contextField(x)
	case *checked.AtEntry:
		return l.scalar(l.entryValue(x))
	case *checked.MapGet:
		return l.mapScalar(x)
	case *checked.MapAdd:
		return l.mapAdd(x)
	case *checked.Block:
		l.statements(x.Stmts)
		if x.T.Kind == types.Void {
			l.evaluate(x.Result)
			return ir.Value{}
		}
		return l.optional(x.Result)
	case *checked.Call:
		if l.iteratesThreads() {
			if value, differs := l.iteratedScalar(x); differs {
				return value
			}
		}
		if lowering := scalarIntrinsics[x.Fn]; lowering != nil {
			return lowering(l, x)
		}
		if lowering := actions[x.Fn]; lowering != nil {
			lowering(l, x)
			return ir.Value{}
		}
	case *checked.Part, *checked.Element, *checked.Load, *checked.Reinterpret:
		return l.loadScalar(l.place(expr), expr.Type())
	}
	l.fail("internal error: no code for the expression %T", expr)
	return ir.Value{}
}

func (l *lowerer) convert(value ir.Value, from, to *types.Type) ir.Value {
	if to.Size > from.Size && (to.Signed || !from.Signed) || to.Size == from.Size && to.Signed == from.Signed {
		return value
	}
	return l.Extend(value, to.Size, to.Signed)
}

func (l *lowerer) contextField(x *checked.Context) ir.Value {
	if l.plan.TypedContext {
		// These may be pointers to the verifier, which restricts arithmetic on them.
		return l.Extend(l.Opaque(l.Load(l.context.Plus(x.Offset), x.T.Size)), x.T.Size, x.T.Signed)
	}
	if value, changes := l.afterReturn(x.Offset); changes {
		return value
	}
	if slices.Contains(userProbes, l.plan.Probe.Kind) && l.isCorrected(x.Offset) {
		return l.register(x.Offset)
	}
	return l.loadScalar(l.context.Plus(x.Offset), x.T)
}

var operations = map[checked.Op]ir.Op{
	checked.Add: ir.Add, checked.Sub: ir.Sub, checked.Mul: ir.Mul, checked.Div: ir.Div, checked.Mod: ir.Mod,
	checked.And: ir.And, checked.Or: ir.Or, checked.Xor: ir.Xor, checked.Shl: ir.Shl, checked.Shr: ir.Shr,
}

func (l *lowerer) arithmetic(x *checked.Binary) ir.Value {
	op, left, right := operations[x.Op], l.scalar(x.X), l.scalar(x.Y)
	switch op {
	case ir.Div, ir.Mod:
		result := l.divide(op, left, right, x.X.Type().Signed, x.Y.Type().Signed)
		if right.IsConst() && right.N != 0 {
			return result
		}
		result = l.Copy(result)
		l.Rarely(ir.Eq, right, ir.Value{}, func() {
			l.warn("Divide or modulo by 0 detected. This can lead to unexpected results. 1 is being used as the result.")
			l.Set(result, ir.Const(1))
		})
		return result
	case ir.Shr:
		if x.T.Signed {
			op = ir.Sar
		}
	}
	return l.Binary(op, left, right)
}

// divide rounds towards zero. Linux 5.10 divides only without a sign.
func (l *lowerer) divide(op ir.Op, x, y ir.Value, xSigned, ySigned bool) ir.Value {
	// A sign is 0 or -1, and applying it negates a number if it is -1.
	apply := func(v, sign ir.Value) ir.Value { return l.Binary(ir.Sub, l.Binary(ir.Xor, v, sign), sign) }
	signOf := func(v ir.Value, signed bool) ir.Value {
		if !signed {
			return ir.Value{}
		}
		return l.Binary(ir.Sar, v, ir.Const(63))
	}
	sign, divisorSign := signOf(x, xSigned), signOf(y, ySigned)
	magnitude := l.Binary(op, apply(x, sign), apply(y, divisorSign))
	if op == ir.Div {
		sign = l.Binary(ir.Xor, sign, divisorSign)
	}
	return apply(magnitude, sign)
}

var comparisons = map[checked.Op]ir.Cond{
	checked.Eq: ir.Eq, checked.Ne: ir.Ne, checked.Lt: ir.Lt, checked.Le: ir.Le, checked.Gt: ir.Gt, checked.Ge: ir.Ge,
}

// comparison reduces any comparison to one of two numbers.
func (l *lowerer) comparison(c *checked.Compare) (cond ir.Cond, x, y ir.Value) {
	t := c.X.Type()
	switch {
	case t.IsScalar():
		x, y = l.scalar(c.X), l.scalar(c.Y)
	case t.Kind == types.String:
		x = l.stringsDiffer(c.X, c.Y, max(t.Size, c.Y.Type().Size))
	default:
		places := l.places(c.X, c.Y)
		x = l.bytesDiffer(places[0], places[1], t.Size)
	}
	return comparisons[c.Op].Signed(t.Signed), x, y
}

// call32 calls a routine whose result has 32 bits and no sign.
func (l *lowerer) call32(function string, args ...ir.Value) ir.Value {
	return l.Extend(l.Call(function, args...), 4, false)
}
