package check

import (
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/types"
)

func (c *checker) assignment(s *syntax.Simple) []checked.Stmt {
	at := c.span(s).To(c.span(s.Value))
	if s.Op != "=" {
		op := checked.Op(strings.TrimSuffix(s.Op, "="))
		return effects(c.update(s.X, update{op: op, operand: c.value(s.Value), at: at}))
	}
	earlier := len(c.awaited)
	switch target := s.X.(type) {
	case *syntax.Variable:
		x := c.keptFromEntry(c.value(s.Value))
		v := c.findVariable(target.Name)
		if v == nil {
			v = c.declareVariable(target.Name, s)
			v.implicit = true
		}
		if len(c.awaited) > earlier {
			v.slot.awaits = c.awaited[earlier]
		}
		return c.store(v, x, at)
	case *syntax.Map:
		x := c.expr(s.Value)
		if x.Type().Kind != types.Aggregate {
			x = c.forMap(c.requireValue(x))
		}
		e, ok := c.mapEntry(target)
		if e.mapState != nil {
			c.markWritten(e.mapState, at)
			if slices.Contains(c.awaited[earlier:], &e.value) { // as in @n = @n + 1
				e.value.fallback = max(e.value.fallback, merelyDeclared)
			}
		}
		if !ok {
			return nil
		}
		return c.storeEntry(e, x, at)
	case *syntax.Ident:
		if target.Name == "_" {
			return effects(c.value(s.Value))
		}
	}
	c.unassignable(s.X)
	return nil
}

func (c *checker) unassignable(target syntax.Expr) {
	d := c.errorf(c.span(target), "Only a variable or a map can be assigned to")
	switch target := target.(type) {
	case *syntax.Ident:
		d.Hintf("did you mean $%s or @%[1]s?", target.Name)
	case *syntax.Field, *syntax.Index:
		d.Hintf("tuples, records and traced memory cannot be changed")
	}
}

// update is an assignment such as += or ++.
type update struct {
	op      checked.Op
	operand checked.Expr
	at      diag.Span
	step    bool // ++ or --
	yields  yield
}

type yield uint8

const (
	noValue yield = iota
	oldValue
	newValue
)

func (c *checker) step(x *syntax.Step, use usage) checked.Expr {
	u := update{op: checked.Op(x.Op[:1]), operand: integerLiteral(1, false, c.span(x)), at: c.span(x), step: true}
	switch {
	case use == discarded:
	case x.Postfix:
		u.yields = oldValue
	default:
		u.yields = newValue
	}
	return c.update(x.X, u)
}

func (c *checker) update(target syntax.Expr, u update) checked.Expr {
	switch target := target.(type) {
	case *syntax.Paren:
		return c.update(target.X, u)
	case *syntax.Variable:
		if v := c.variable(target); v != nil {
			return c.updateVariable(v, u)
		}
	case *syntax.Map:
		e, ok := c.mapEntry(target)
		if e.mapState != nil && !e.frozen {
			c.markWritten(e.mapState, u.at)
			e.value.fallback = updatedInPlace
		}
		if ok {
			return c.updateEntry(e, u)
		}
	default:
		c.unassignable(target)
	}
	return invalid
}

func (c *checker) updateVariable(v *variable, u update) checked.Expr {
	if v.slot.fallback == merelyDeclared {
		v.slot.fallback = updatedInPlace
	}
	var stmts []checked.Stmt
	current := c.readVariable(v, u.at)
	old := current
	if u.yields == oldValue {
		old = c.temporary(&stmts, current)
	}
	result := c.applyUpdate(u, current)
	if isInvalid(result) {
		return invalid
	}
	if u.step && v.slot.fixed {
		result = scalarAs(result, v.slot.t)
	}
	stmts = append(stmts, c.store(v, result, u.at)...)
	switch u.yields {
	case oldValue:
		return sequence(stmts, old)
	case newValue:
		result = c.temporary(&stmts, current)
		return sequence(stmts, result)
	}
	return sequence(stmts, nothing(u.at))
}

func (c *checker) applyUpdate(u update, current checked.Expr) checked.Expr {
	if t := current.Type(); u.step && !isInvalid(current) && t.Kind != types.Int && t.Kind != types.Pointer {
		return c.wrong(u.at, "The %s%[1]s operator can not be used on expressions of type '%s'", u.op, t)
	}
	return c.operate(u.op, current, u.operand, u.at)
}

func (c *checker) updateEntry(e entry, u update) checked.Expr {
	t := c.valueType(e.mapState, e.at)
	if t == nil {
		return invalid
	}
	if t.Kind == types.Aggregate {
		return c.wrong(u.at, "%s holds a %s, which only %s() can change", e.Name, t, t.Aggregation.Function)
	}
	result := c.applyUpdate(u, &checked.MapGet{Typed: typed(t, e.at), Map: e.Map, Key: e.keyExpr})
	if !c.widenValue(e.mapState, result, u.at) {
		return invalid
	}
	t = e.value.t
	if t.Size == 8 && isInteger(u.operand) && (u.op == checked.Add || u.op == checked.Sub) {
		return c.addAtomically(e, u)
	}
	var stmts []checked.Stmt
	e.keyExpr = c.temporary(&stmts, e.keyExpr)
	old := c.temporary(&stmts, c.readEntry(e))
	result = c.temporary(&stmts, c.convert(c.applyUpdate(u, old), t))
	stmts = append(stmts, c.storeEntry(e, result, u.at)...)
	return sequence(stmts, [...]checked.Expr{noValue: nothing(u.at), oldValue: old, newValue: result}[u.yields])
}

func (c *checker) addAtomically(e entry, u update) checked.Expr {
	t, delta := e.value.t, scalarAs(u.operand, types.Int64)
	if t.Kind == types.Pointer {
		delta = scaled(delta, t)
	}
	if u.op == checked.Sub {
		delta = arithmetic(checked.Sub, word(0, u.at), delta, types.Int64, u.at)
	}
	add := &checked.MapAdd{Typed: typed(void, u.at), Map: e.Map, Key: e.keyExpr, Delta: delta}
	if u.yields == noValue {
		return add
	}
	add.T = t
	c.note(e.mapState, &e.ReadBack)
	if u.yields == oldValue {
		return add
	}
	return arithmetic(checked.Add, add, delta, t, u.at) // only ++ and -- yield, so delta is a constant
}
