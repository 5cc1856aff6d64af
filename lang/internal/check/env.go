package check

import (
	"cmp"
	"maps"
	"slices"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/types"
)

// env is the names in sight in the body of a probe, or in one expansion of a macro.
type env struct {
	file      *diag.File
	expansion *expansion
	scope     *lexicalScope
	ended     map[string]bool // variables whose blocks have ended

	// In a macro:
	site      *diag.Span
	caller    *env
	macro     *macro
	level     int
	arguments map[string]syntax.Expr // to be checked in caller
	mapArgs   map[string]*mapState
}

// expansion is what lasts from walk to walk about the body of a probe, or about one call of a macro.
type expansion struct {
	slots   map[syntax.Located]*slot
	calls   map[syntax.Located]*expansion
	hoisted []string // variables used after the block that assigned them, as older scripts do
}

type lexicalScope struct {
	outer *lexicalScope
	vars  map[string]*variable
}

// slot is a type being inferred.
type slot struct {
	at       diag.Span
	t        *types.Type // nil until something is assigned
	fixed    bool        // declared, or frozen by an earlier unit
	used     bool        // whether the present walk has relied on t
	assumed  bool        // by a block that is left out, so that a live one may replace t
	fallback fallback
	awaits   *slot // for a variable, the map whose lack of a type leaves it without one
	tracked  bool  // whether its pointer goes to a kernel helper
}

// fallback ranks the slots that become integers if no assignment gives them a type.
type fallback uint8

const (
	staysUntyped fallback = iota
	merelyDeclared
	updatedInPlace
)

type variable struct {
	*checked.Var
	slot     *slot
	implicit bool
}

func fileEnv(file *diag.File) *env { return &env{file: file, expansion: &expansion{}} }

func (e *env) span(n syntax.Located) diag.Span {
	r := n.Range()
	return diag.Span{File: e.file, Start: r.Start, End: r.End, Site: e.site}
}

// entryOf returns (*m)[key], making what is missing.
func entryOf[T any](m *map[syntax.Located]*T, key syntax.Located) *T {
	if *m == nil {
		*m = map[syntax.Located]*T{}
	}
	if (*m)[key] == nil {
		(*m)[key] = new(T)
	}
	return (*m)[key]
}

// in runs check with another env's names in sight.
func (c *checker) in(e *env, check func()) {
	saved := c.env
	c.env = e
	check()
	c.env = saved
}

func (c *checker) openScope() { c.scope = &lexicalScope{outer: c.scope} }

func (c *checker) closeScope() {
	for name, v := range c.scope.vars {
		if v.implicit {
			if c.ended == nil {
				c.ended = map[string]bool{}
			}
			c.ended[name] = true
		}
	}
	c.scope = c.scope.outer
}

// hoistedVariable identifies a variable's slot where no node declares it.
type hoistedVariable struct {
	*syntax.Block
	name string
}

// enter opens the outermost scope of a probe or macro, and returns the statements that zero its hoisted variables.
func (c *checker) enter(body *syntax.Block) []checked.Stmt {
	c.openScope()
	var stmts []checked.Stmt
	for _, name := range c.expansion.hoisted {
		v := c.declareVariable(name, hoistedVariable{body, name})
		stmts = append(stmts, c.zeroVariable(v, c.span(body))...)
	}
	return stmts
}

func (c *checker) zeroVariable(v *variable, at diag.Span) []checked.Stmt {
	t := c.typeIn(v.slot)
	if t == nil {
		return nil
	}
	return []checked.Stmt{assign(v.Var, zero(t, at))}
}

func (e *env) bind(name string, v *variable) {
	if e.scope.vars == nil {
		e.scope.vars = map[string]*variable{}
	}
	e.scope.vars[name] = v
}

func (c *checker) declareVariable(name string, declaration syntax.Located) *variable {
	s := entryOf(&c.expansion.slots, declaration)
	s.at, s.used = c.span(declaration), false
	v := &variable{Var: c.newVar(name, s.t), slot: s}
	c.bind(name, v)
	return v
}

func (c *checker) newVar(name string, t *types.Type) *checked.Var {
	v := &checked.Var{Name: name, Type: t}
	c.vars = append(c.vars, v)
	return v
}

func (e *env) findVariable(name string) *variable {
	for s := e.scope; s != nil; s = s.outer {
		if v := s.vars[name]; v != nil {
			return v
		}
	}
	return nil
}

// variable returns a variable that must exist, or nil.
func (c *checker) variable(x *syntax.Variable) *variable {
	v := c.findVariable(x.Name)
	switch {
	case v != nil:
	case c.ended[x.Name]:
		if !slices.Contains(c.expansion.hoisted, x.Name) {
			c.expansion.hoisted = append(c.expansion.hoisted, x.Name)
		}
		c.markStale(c.span(x))
	default:
		c.unknown(c.span(x), "Undefined or undeclared variable: "+x.Name, x.Name, c.variableNames)
	}
	return v
}

func (c *checker) variableNames() []string {
	var names []string
	for s := c.scope; s != nil; s = s.outer {
		names = slices.AppendSeq(names, maps.Keys(s.vars))
	}
	return names
}

func (c *checker) readVariable(v *variable, at diag.Span) checked.Expr {
	if c.typeIn(v.slot) == nil {
		c.awaited = append(c.awaited, v.slot.awaits)
		if c.failed() {
			return invalid // most likely, what was assigned to it is wrong
		}
		return c.wrong(at, "The type of %s cannot be inferred", v.Name)
	}
	v.Type = v.slot.t
	return &checked.VarRef{Typed: typed(v.Type, at), Var: v.Var}
}

func (c *checker) markStale(at diag.Span) {
	if c.stale == nil {
		c.stale = &at
	}
}

// typeIn returns a slot's type so far, and notes that the walk relies on it.
func (c *checker) typeIn(s *slot) *types.Type {
	if s.t == nil && !s.used {
		c.untyped = append(c.untyped, s)
	}
	if !s.used { // the slots of earlier units are shared, and already marked
		s.used = true
	}
	return s.t
}

// widen makes room in a slot for values of type t, and reports whether there can be.
func (c *checker) widen(s *slot, t *types.Type) bool {
	if s.fixed {
		return fitsFixed(s.t, t) && (!c.late || t.Size <= s.t.Size)
	}
	merged := t
	if s.t != nil {
		merged = merge(s.t, t)
	}
	if c.assuming && s.t == nil {
		s.assumed = c.leftOut
	} else if s.assumed && !c.leftOut {
		merged, s.assumed = cmp.Or(merged, t), false
	}
	if merged == nil {
		return false
	}
	if merged != s.t && s.used {
		c.markStale(s.at)
	}
	s.t, s.used = merged, true
	return true
}

// assumeIntegers types the most likely counters among the slots that nothing else has typed, such as that of @n++.
func (c *checker) assumeIntegers() {
	best := merelyDeclared
	for _, s := range c.untyped {
		best = max(best, s.fallback)
	}
	for _, s := range c.untyped {
		if s.fallback == best && best == updatedInPlace {
			c.widen(s, types.Int64)
		} else if s.fallback == best {
			c.widen(s, naturals[0])
		}
	}
}
