package check

import (
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/types"
)

func (c *checker) ifElse(x *syntax.If, use usage) checked.Expr {
	var otherwise syntax.Expr
	switch {
	case x.ElseIf != nil:
		otherwise = x.ElseIf
	case x.Else != nil:
		otherwise = x.Else
	default:
		use = discarded
	}
	return c.branch(x.Cond, x.Then, otherwise, use, c.span(x))
}

func (c *checker) ternary(x *syntax.Ternary, use usage) checked.Expr {
	at := c.span(x)
	if x.Then != nil {
		return c.branch(x.Cond, x.Then, x.Else, use, at)
	}
	var stmts []checked.Stmt
	first := c.temporary(&stmts, c.value(x.Cond))
	cond := truth(first)
	if cond == nil {
		return c.wrong(first.Span(), "Invalid condition: %s", first.Type())
	}
	return sequence(stmts, c.join(cond, first, c.value(x.Else), at))
}

func (c *checker) isComptime(cond syntax.Expr) bool {
	cond, _ = c.resolve(cond)
	u, ok := cond.(*syntax.Unary)
	return ok && u.Op == "comptime"
}

// branch checks a conditional. otherwise may be nil.
func (c *checker) branch(condition, then, otherwise syntax.Expr, use usage, at diag.Span) checked.Expr {
	arm := func(x syntax.Expr) checked.Expr {
		if x == nil {
			return nothing(at)
		}
		if use == discarded {
			return sequence(c.discard(c.eval(x, use)), nothing(at))
		}
		return c.eval(x, use)
	}
	cond := c.condition(condition)
	value, known := constantOf(cond)
	if known && value == 0 {
		then, otherwise = otherwise, then
	}
	switch {
	case c.isComptime(condition) && !known:
		return invalid
	case c.isComptime(condition):
		return arm(then)
	case known:
		return c.knownBranch(func() checked.Expr { return arm(then) }, func() checked.Expr { return arm(otherwise) })
	case isInvalid(cond) && c.macro != nil && c.recursing():
		return invalid // it may become a constant that ends the recursion
	}
	return c.join(cond, arm(then), arm(otherwise), at)
}

// knownBranch yields the arm that is taken, in a type that would hold the other too.
func (c *checker) knownBranch(taken, untaken func() checked.Expr) checked.Expr {
	x := taken()
	var other checked.Expr
	c.unreachable(func() { other = untaken() })
	if isValue(x) && isValue(other) && !isConstant(other) {
		if t := merge(x.Type(), other.Type()); t != nil {
			return c.convert(x, t)
		}
	}
	return x
}

// join gives both arms one type. An arm that ends in a jump needs no value.
func (c *checker) join(cond, then, otherwise checked.Expr, at diag.Span) checked.Expr {
	if isInvalid(cond, then, otherwise) {
		return invalid
	}
	then, otherwise = likeOther(then, otherwise), likeOther(otherwise, then)
	if then.Type().Kind == types.Void && otherwise.Type().Kind == types.Void {
		return sequence(ifStmt(cond, effects(then), effects(otherwise)), nothing(at))
	}
	t := merge(then.Type(), otherwise.Type())
	if t == nil {
		return c.wrong(at, "Branches must return the same type: have '%s' and '%s'", then.Type(), otherwise.Type())
	}
	if t.Kind == types.Aggregate {
		return c.requireValue(then)
	}
	return choose(cond, c.convert(then, t), c.convert(otherwise, t), at)
}

func likeOther(arm, other checked.Expr) checked.Expr {
	b, ok := arm.(*checked.Block)
	if !ok || b.Result != nil || len(b.Stmts) == 0 || !isJump(b.Stmts[len(b.Stmts)-1]) || !isValue(other) {
		return arm
	}
	return sequence(b.Stmts, zero(other.Type(), b.At))
}

func (c *checker) logical(x *syntax.Binary) checked.Expr {
	at := c.span(x)
	left, right := c.condition(x.X), c.condition(x.Y)
	switch {
	case isInvalid(left, right):
		return invalid
	case x.Op == "&&":
		return choose(left, right, boolean(false, at), at)
	}
	return choose(left, boolean(true, at), right, at)
}
