package check

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/types"
)

// body checks a block whose value is not wanted.
func (c *checker) body(b *syntax.Block) []checked.Stmt {
	c.openScope()
	stmts := c.stmts(b.Stmts)
	c.closeScope()
	return stmts
}

func (c *checker) stmts(list []syntax.Stmt) []checked.Stmt {
	var stmts []checked.Stmt
	for i, s := range list {
		if _, ok := list[max(0, i-1)].(*syntax.Jump); ok && i > 0 {
			c.warnf(c.span(s), "Unreachable statement.")
		}
		c.spend(1, c.span(s))
		stmts = append(stmts, c.stmt(s)...)
	}
	return reachable(stmts)
}

func (c *checker) stmt(s syntax.Stmt) []checked.Stmt {
	switch s := s.(type) {
	case *syntax.Let:
		return c.let(s)
	case *syntax.While:
		cond := c.condition(s.Cond)
		return []checked.Stmt{&checked.While{Placed: placed(c.span(s)), Cond: cond, Body: c.loopBody(s.Body)}}
	case *syntax.For:
		c.openScope()
		loop := c.forLoop(s)
		c.closeScope()
		return loop
	case *syntax.Unroll:
		return c.unroll(s)
	case *syntax.Jump:
		return c.jump(s)
	case *syntax.Simple:
		if s.Op != "" {
			return c.assignment(s)
		}
	}
	x, _ := expressionOf(s)
	return c.discard(c.eval(x, discarded))
}

// expressionOf returns the expression that a statement consists of, or nil.
func expressionOf(s syntax.Stmt) (x syntax.Expr, semicolon bool) {
	switch s := s.(type) {
	case *syntax.Simple:
		if s.Op == "" {
			return s.X, s.End.Semicolon
		}
	case *syntax.Compound:
		if s.If != nil {
			return s.If, s.Semicolon
		}
		return s.Block, s.Semicolon
	}
	return nil, false
}

// splitResult separates the expression that gives a block its value, if it has one.
func splitResult(b *syntax.Block) ([]syntax.Stmt, syntax.Expr) {
	if last := len(b.Stmts) - 1; last >= 0 {
		if x, semicolon := expressionOf(b.Stmts[last]); x != nil && !semicolon {
			return b.Stmts[:last], x
		}
	}
	return b.Stmts, nil
}

func (c *checker) discard(x checked.Expr) []checked.Stmt {
	if x.Type().Kind == types.Aggregate {
		c.requireValue(x)
		return nil
	}
	if isValue(x) {
		c.warnf(x.Span(), "Return value discarded.")
	}
	return effects(x)
}

func (c *checker) let(s *syntax.Let) []checked.Stmt {
	at, name := c.span(s), s.Name.Text
	var x checked.Expr
	if s.Value != nil {
		x = c.value(s.Value)
	}
	var declared *types.Type
	if s.Type != nil {
		declared = c.resolveType(s.Type)
	}
	if c.findVariable(name) != nil && !slices.Contains(c.expansion.hoisted, name) {
		c.errorf(at, "Variable %s was already declared. Variable shadowing is not allowed.", name)
	}
	v := c.declareVariable(name, s)
	switch {
	case s.Type != nil && declared == nil:
		v.slot.t = nil
		return nil
	case declared != nil && declared.Size > 0:
		v.slot.t, v.slot.fixed = declared, true
	case declared != nil && declared.Kind == types.String:
		c.widen(v.slot, types.StringOf(1))
	case declared != nil && declared.Kind == types.Buffer:
		c.widen(v.slot, types.BufferOf(0))
	case declared != nil && declared.Kind != types.Array: // an array takes its length from what is assigned
		c.errorf(at, "A variable cannot have the type '%s'", declared)
	}
	if x != nil {
		return c.store(v, x, at)
	}
	v.slot.fallback = merelyDeclared
	return c.zeroVariable(v, at)
}

func (c *checker) store(v *variable, x checked.Expr, at diag.Span) []checked.Stmt {
	if isInvalid(x) {
		return nil
	}
	t := x.Type()
	fits := c.widen(v.slot, t)
	if fits && v.slot.fixed && t.Kind == types.Int && v.slot.t.Kind == types.Int && !v.slot.t.Float {
		fits = c.checkNarrowing(x, v.slot.t)
	}
	if !fits {
		c.errorf(at, "Type mismatch for %s: trying to assign value of type '%s' when variable already has a type '%s'", v.Name, t, v.slot.t)
		return nil
	}
	c.checkSign(x, v.slot.t)
	if v.slot.tracked {
		x = c.tracked(x)
	}
	stored := assign(v.Var, c.convert(x, v.slot.t))
	v.Type = v.slot.t
	return []checked.Stmt{stored}
}

// checkNarrowing refuses a literal that t cannot hold, and warns of any other integer that it may not.
func (c *checker) checkNarrowing(x checked.Expr, t *types.Type) bool {
	if value, known := constantOf(x); known && isIntegerLiteral(x) {
		return constant(value, t, x.Span()).Value == value && (isNatural(x.Type()) || t.Signed == x.Type().Signed)
	}
	if !types.Equal(merge(t, x.Type()), t) {
		c.warnOfCast(x, t)
	}
	return true
}

// checkSign warns of the one implicit conversion that widening cannot make safe.
func (c *checker) checkSign(x checked.Expr, t *types.Type) {
	if from := x.Type(); from.Kind == types.Int && from.Size == 8 && !from.Signed && !from.Float && t.Signed && !isNatural(t) && !c.options.Interactive {
		c.warnOfCast(x, t)
	}
}

func (c *checker) warnOfCast(x checked.Expr, t *types.Type) {
	c.warnf(x.Span(), "Expression of type: %s being cast to type: %s. This may cause unexpected results. "+
		"Use an explicit cast to suppress this warning.", x.Type(), t)
}

func (c *checker) loopBody(b *syntax.Block) []checked.Stmt {
	c.loops++
	defer func() { c.loops-- }()
	return c.body(b)
}

func (c *checker) forLoop(s *syntax.For) []checked.Stmt {
	at, head := c.span(s), s.Over
	if c.findVariable(head.Name.Text) != nil && !slices.Contains(c.expansion.hoisted, head.Name.Text) {
		c.errorf(c.span(head.Name), "Loop declaration shadows existing variable: %s", head.Name.Text)
	}
	if head.To == nil {
		m, t := c.iteratedMap(head.From)
		v := c.declareVariable(head.Name.Text, head)
		v.Type, v.slot.t, v.slot.fixed = t, t, t != nil
		return []checked.Stmt{&checked.ForMap{Placed: placed(at), Var: v.Var, Map: m, Body: c.loopBody(s.Body)}}
	}
	start, end := c.rangeBound(head.From), c.rangeBound(head.To)
	v := c.declareVariable(head.Name.Text, head)
	if !isInvalid(start, end) && c.widen(v.slot, merge(start.Type(), end.Type())) {
		v.Type = v.slot.t
		start, end = scalarAs(start, v.Type), scalarAs(end, v.Type)
	}
	return []checked.Stmt{&checked.ForRange{Placed: placed(at), Var: v.Var, Start: start, End: end, Body: c.loopBody(s.Body)}}
}

func (c *checker) rangeBound(bound syntax.Expr) checked.Expr {
	x := c.value(bound)
	if !isInvalid(x) && (x.Type().Kind != types.Int || isFloat(x)) {
		return c.wrong(x.Span(), "Loop range requires an integer, not '%s'", x.Type())
	}
	return x
}

// iteratedMap returns a map and the type of its entries, which is nil after a mistake.
func (c *checker) iteratedMap(x syntax.Expr) (*checked.Map, *types.Type) {
	m, isMap := c.wholeMap(x)
	if !isMap {
		c.errorf(c.span(x), "Loop expression must be a map or a range")
	}
	if m == nil {
		return nil, nil
	}
	key, value := c.typeIn(&m.key), c.readType(m, c.span(x))
	if m.shape == scalar {
		c.errorf(c.span(x), "%s has no explicit keys (scalar map), and cannot be used for iteration", m.Name)
	}
	if key == nil || value == nil {
		return nil, nil
	}
	return m.Map, types.TupleOf(key, value)
}

func (c *checker) unroll(s *syntax.Unroll) []checked.Stmt {
	x := c.value(s.Count)
	count, known := constantOf(x)
	if !isInvalid(x) && (!known || count < 1 || count > MaxUnroll) {
		c.errorf(x.Span(), "unroll needs a constant from 1 to %d", MaxUnroll)
		count = 1
	}
	before := c.nodes
	body := c.body(s.Body)
	c.spend((c.nodes-before)*max(0, int(count)-1), c.span(s))
	return slices.Repeat(body, int(count))
}

func (c *checker) jump(s *syntax.Jump) []checked.Stmt {
	at := c.span(s)
	switch {
	case s.Keyword == "return" && s.Value == nil:
		return []checked.Stmt{&checked.Return{Placed: placed(at)}}
	case s.Keyword == "return":
		x := c.value(s.Value)
		if isInteger(x) {
			return []checked.Stmt{&checked.Return{Placed: placed(at), X: scalarAs(x, types.Int64)}}
		}
		if !isInvalid(x) {
			c.errorf(x.Span(), "A probe can return only an integer, not '%s'", x.Type())
		}
	case s.Value != nil:
		c.errorf(at, "'%s' takes no value", s.Keyword)
	case c.loops == 0:
		c.errorf(at, "'%s' used outside of a loop", s.Keyword)
	case s.Keyword == "break":
		return []checked.Stmt{&checked.Break{Placed: placed(at)}}
	default:
		return []checked.Stmt{&checked.Continue{Placed: placed(at)}}
	}
	return nil
}
