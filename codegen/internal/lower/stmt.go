package lower

import (
	"sonde/codegen/internal/ir"
	"sonde/lang/checked"
	"sonde/lang/types"
)

func (l *lowerer) statements(list []checked.Stmt) {
	for len(list) > 0 {
		count, isGroup := l.nextGroup(list)
		if isGroup {
			l.scoped(func() { l.runMachine(list[:count], func(l *lowerer) { l.inPlace(list[:count]) }) })
		} else {
			l.inParts(list[:count])
		}
		list = list[count:]
	}
}

func (l *lowerer) inPlace(list []checked.Stmt) {
	outer := l.span
	fused := map[checked.Stmt]bool{}
	for i, stmt := range list {
		if fused[stmt] {
			delete(fused, stmt)
			continue
		}
		l.at(stmt.Span())
		if reset := l.printAndReset(stmt, list[i+1:]); reset != nil {
			fused[reset] = true
			continue
		}
		l.scoped(func() { l.statement(stmt) })
	}
	l.at(outer)
}

func (l *lowerer) statement(stmt checked.Stmt) {
	switch s := stmt.(type) {
	case *checked.Eval:
		l.evaluate(s.X)
	case *checked.Assign:
		l.assign(s.Var, s.X)
	case *checked.MapSet:
		l.mapSet(s)
	case *checked.Aggregate:
		l.aggregate(s)
	case *checked.If:
		l.choose(s.Cond, func() { l.statements(s.Then) }, func() { l.statements(s.Else) })
	case *checked.While:
		l.while(s)
	case *checked.ForRange:
		l.forRange(s)
	case *checked.ForMap:
		l.forMap(s)
	case *checked.Break:
		l.Jump(l.loop.exit)
	case *checked.Continue:
		l.Jump(l.loop.next)
	case *checked.Return:
		l.finish(l.optional(s.X))
	default:
		l.fail("internal error: no code for the statement %T", stmt)
	}
}

// evaluate runs an expression for its effects.
func (l *lowerer) evaluate(x checked.Expr) {
	switch {
	case x == nil:
	case x.Type().IsScalar() || x.Type().Kind == types.Void:
		l.scalar(x)
	default:
		l.prepare(x)
	}
}

// optional is scalar, or 0 for no expression.
func (l *lowerer) optional(x checked.Expr) ir.Value {
	if x == nil {
		return ir.Value{}
	}
	return l.scalar(x)
}

// choose builds an if and an else.
func (l *lowerer) choose(condition checked.Expr, then, otherwise func()) {
	yes, no, after := new(ir.Block), new(ir.Block), new(ir.Block)
	l.scoped(func() { l.branch(condition, yes, no) })
	l.Enter(yes)
	l.scoped(then)
	l.Jump(after)
	l.Enter(no)
	l.scoped(otherwise)
	l.Enter(after)
}

// branch jumps to yes or to no, by a bool that it computes only if it must.
func (l *lowerer) branch(condition checked.Expr, yes, no *ir.Block) {
	switch c := condition.(type) {
	case *checked.Compare:
		if negated := negation(c); negated != nil {
			l.branch(negated, no, yes)
			return
		}
		cond, x, y := l.comparison(c)
		l.Branch(cond, x, y, yes, no)
	case *checked.Cond:
		then, otherwise := new(ir.Block), new(ir.Block)
		l.branch(c.If, then, otherwise)
		l.Enter(then)
		l.branch(c.Then, yes, no)
		l.Enter(otherwise)
		l.branch(c.Else, yes, no)
	default:
		l.Branch(ir.Ne, l.scalar(condition), ir.Value{}, yes, no)
	}
}

// negation returns x if the comparison is !x, or else nil.
func negation(c *checked.Compare) checked.Expr {
	if zero, ok := c.Y.(*checked.Const); ok && zero.Value == 0 && c.Op == checked.Eq && c.X.Type().Kind == types.Bool {
		return c.X
	}
	return nil
}
