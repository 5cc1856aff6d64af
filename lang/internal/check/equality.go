package check

// This file compares values as their own languages do.

import (
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// compareValues is comparison for values that may have views.
func (c *checker) compareValues(op checked.Op, x, y checked.Expr, at diag.Span) checked.Expr {
	if isPointer(x) && isPointer(y) && x.Type().Link != types.Copy && y.Type().Link != types.Copy {
		if isReferenceToView(x.Type()) && isReferenceToView(y.Type()) {
			c.report(diag.Warnf(at, "This compares the addresses of two references").Hintf("for their contents, put a * before each"))
		}
		return c.comparison(op, x, y, at)
	}
	for _, pair := range [][2]checked.Expr{{x, y}, {y, x}} {
		if one, other := pair[0], pair[1]; viewOf(one.Type()).Is(types.Choice) && viewOf(other.Type()) == nil {
			if result := c.compareChoice(op, one, other, at); result != nil {
				return result
			}
		}
	}
	x, y = c.comparable(x, y, at), c.comparable(y, x, at)
	if (op == checked.Eq || op == checked.Ne) && (hasLength(x) || hasLength(y)) {
		return c.compareWithLengths(op, x, y, at)
	}
	return c.comparison(op, c.shownUnlessScalar(x), c.shownUnlessScalar(y), at)
}

// comparable returns the address in a value, or the value at an address, as suits the other operand.
func (c *checker) comparable(one, other checked.Expr, at diag.Span) checked.Expr {
	switch view := viewOf(one.Type()); {
	case isInteger(other), isPointer(other) && other.Type().Link == types.PlainPointer, view.Is(types.Handle) && !view.ShowsTarget:
		return c.enumeratorNamed(c.pointerIn(one), other.Type())
	case isPointer(one) && view != nil && one.Type().Link == types.PlainPointer:
		return c.dereference(one, at)
	case isPointer(one) && c.hasViews(one.Type()):
		return c.onEntry(one, func(x checked.Expr) checked.Expr { return c.dereference(x, at) })
	}
	return one
}

func (c *checker) shownUnlessScalar(x checked.Expr) checked.Expr {
	if x.Type().IsScalar() {
		return x
	}
	return c.show(x)
}

func hasLength(x checked.Expr) bool {
	return !isPointer(x) && viewOf(x.Type()).Is(types.Text, types.Sequence)
}

// compareWithLengths tells apart what shows alike because it has been cut. Where the lengths do not, it warns.
func (c *checker) compareWithLengths(op checked.Op, x, y checked.Expr, at diag.Span) checked.Expr {
	var stmts []checked.Stmt
	measure := func(x checked.Expr) (shown, length, held checked.Expr) {
		x = c.temporary(&stmts, c.detached(x))
		switch shown = c.temporary(&stmts, c.show(x)); {
		case shown.Type().Kind == types.String:
			held = intrinsic(checked.StrLen, types.Uint64, at, shown)
		case shown.Type().View().Is(types.List):
			held = word(uint64(shown.Type().View().Contents.Type.Len), at)
		}
		if length = held; hasLength(x) || x.Type().View().Is(types.List) {
			length = asWord(c.withView(x, c.length))
		}
		return shown, length, held
	}
	left, length, held := measure(x)
	right, otherLength, _ := measure(y)
	alike := c.comparison(checked.Eq, left, right, at)
	if alike == nil || isInvalid(alike) {
		return alike
	}
	warning := ifStmt(compare(checked.Lt, held, length, at), effects(runtimeWarning("Only the starts of these values were compared, up to a NUL or the room that max_strlen gives. Those are equal.", at)), nil)
	equal := choose(alike, choose(compare(checked.Eq, length, otherLength, at), sequence(warning, boolean(true, at)), boolean(false, at), at), boolean(false, at), at)
	if op == checked.Ne {
		equal = negate(equal, at)
	}
	return sequence(stmts, equal)
}
