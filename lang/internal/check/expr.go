package check

import (
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/literal"
	"sonde/lang/internal/syntax"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// usage says whether an expression's value is wanted, which changes what ++, delete and if come to.
type usage bool

const (
	wanted    usage = true
	discarded usage = false
)

// MaxValueBytes is the size of the largest tuple or record.
const MaxValueBytes = 1 << 22

// expr checks an expression of any type, even void.
func (c *checker) expr(x syntax.Expr) checked.Expr { return c.eval(x, wanted) }

// value checks an expression that must yield something to store or print.
func (c *checker) value(x syntax.Expr) checked.Expr { return c.requireValue(c.expr(x)) }

func (c *checker) requireValue(x checked.Expr) checked.Expr {
	switch t := x.Type(); {
	case t.Kind == types.Void:
		return c.wrong(x.Span(), "This expression has no value")
	case t.Kind == types.Aggregate:
		return c.wrong(x.Span(), "%s() must be assigned directly to a map", t.Aggregation.Function)
	case t.Kind == types.String && t.Size == 0: // a flexible array of char
		if load, ok := x.(*checked.Load); ok {
			return readString(addressOf(load), load.Space, c.config.MaxStrlen, nil)
		}
		return text("", x.Span())
	}
	return x
}

func (c *checker) condition(cond syntax.Expr) checked.Expr {
	x := c.value(cond)
	if b := truth(c.viewTruth(x)); b != nil {
		return b
	}
	return c.wrong(x.Span(), "Invalid condition: %s", x.Type())
}

func (c *checker) eval(x syntax.Expr, use usage) checked.Expr {
	return c.asText(c.evalAsStored(x, use))
}

// header is expr, except that a Go string stays its address and length.
func (c *checker) header(x syntax.Expr) checked.Expr { return c.evalAsStored(x, wanted) }

func (c *checker) evalAsStored(x syntax.Expr, use usage) checked.Expr {
	return c.orAssumed(c.evalNode(x, use), c.span(x))
}

func (c *checker) evalNode(x syntax.Expr, use usage) checked.Expr {
	c.spend(1, c.span(x))
	if c.depth++; c.depth > maxDepth {
		panic(overLimit{diag.Errorf(c.span(x), "Expressions are nested deeper than the limit of %d", maxDepth)})
	}
	defer func() { c.depth-- }()
	switch x := x.(type) {
	case *syntax.Paren:
		return c.evalAsStored(x.X, use)
	case *syntax.Block:
		return c.block(x, use)
	case *syntax.If:
		return c.ifElse(x, use)
	case *syntax.Ternary:
		return c.ternary(x, use)
	case *syntax.Ident:
		return c.identifier(x, use)
	case *syntax.Call:
		return c.call(x, x.Name, x.Args, use)
	case *syntax.Step:
		return c.step(x, use)
	case *syntax.Unary:
		return c.unary(x)
	case *syntax.Binary:
		return c.binary(x)
	case *syntax.Cast:
		return c.cast(x)
	case *syntax.Field:
		return c.field(x)
	case *syntax.Index:
		return c.index(x)
	case *syntax.Tuple:
		return c.tuple(x)
	}
	return c.operand(x)
}

func (c *checker) operand(x syntax.Expr) checked.Expr {
	at := c.span(x)
	switch x := x.(type) {
	case *syntax.Integer:
		return integerLiteral(x.Value, false, at)
	case *syntax.Float:
		return floatConstant(x.Value, floatLiteral, at)
	case *syntax.String:
		c.spend(len(x.Value)/bytesPerNode, at)
		return text(x.Value, at)
	case *syntax.Parameter:
		return c.parameter(x)
	case *syntax.Variable:
		if v := c.variable(x); v != nil {
			return c.readVariable(v, at)
		}
	case *syntax.Map:
		if e, ok := c.mapEntry(x); ok {
			return c.readEntry(e)
		}
	default:
		c.errorf(at, "A type cannot be used as a value")
	}
	return invalid
}

// parameter is a number if it looks like one, and 0 if it is missing.
func (c *checker) parameter(x *syntax.Parameter) checked.Expr {
	at := c.span(x)
	switch {
	case x.Index == 0:
		return integerLiteral(uint64(len(c.options.Positional)), false, at)
	case x.Index > len(c.options.Positional):
		return integerLiteral(0, false, at)
	}
	given := c.options.Positional[x.Index-1]
	if number := signedLiteral(given, at); number != nil {
		return number
	}
	return text(given, at)
}

func signedLiteral(s string, at diag.Span) *checked.Const {
	digits, negative := strings.CutPrefix(s, "-")
	value, err := literal.Integer(digits)
	switch {
	case err != nil || negative && value > 1<<63:
		return nil
	case negative:
		value = -value
	}
	return integerLiteral(value, negative, at)
}

// parameterText returns the text of x if it is $1, $2 and so on.
func (c *checker) parameterText(x syntax.Expr) (string, bool) {
	x, _ = c.resolve(x)
	p, ok := x.(*syntax.Parameter)
	if !ok || p.Index == 0 || p.Index > len(c.options.Positional) {
		return "", ok && p.Index != 0
	}
	return c.options.Positional[p.Index-1], true
}

// identifier finds a bare name: a macro's parameter, a C macro, a macro or builtin, or an enumerator.
func (c *checker) identifier(x *syntax.Ident, use usage) (result checked.Expr) {
	at := c.span(x)
	if argument, ok := c.arguments[x.Name]; ok {
		c.in(c.caller, func() { result = c.eval(argument, use) })
		return result
	}
	if x.Name == "true" || x.Name == "false" {
		return boolean(x.Name == "true", at)
	}
	if t := c.cDecls.Enumerator(x.Name); t != nil {
		return enumerator(t, x.Name, at)
	}
	if b := findBuiltin(x.Name); b == nil || !b.standsAlone() || b.yieldsToC || formerNames[x.Name] != "" {
		if result = c.expandDefine(x); result != nil {
			return result
		}
	}
	if c.isCallable(x.Name) && (c.variableList(x) == "" || c.options.System.Enumerator(x.Name, c.group.first()) == nil) {
		return c.call(x, x.Name, nil, use)
	}
	c.dependOn(byFile)
	if t := c.options.System.Enumerator(x.Name, c.group.first()); t != nil {
		return enumerator(t, x.Name, at)
	}
	switch kind := c.group.kind(); {
	case x.Name == "NULL" || x.Name == "nil":
		return integerLiteral(0, false, at)
	case x.Name == "this" && (kind == probe.Uprobe || kind == probe.Uretprobe):
		return c.member(c.allArguments(at), x.Name, at)
	}
	return c.unknownToKernel(at, "Unknown identifier: '"+x.Name+"'", x.Name, c.callableNames)
}

func enumerator(t *types.Type, name string, at diag.Span) checked.Expr {
	values := t.Enum.Values
	value := values[slices.IndexFunc(values, func(e types.Enumerator) bool { return e.Name == name })].Value
	signed := t.Signed && slices.ContainsFunc(values, func(e types.Enumerator) bool { return int64(e.Value) < 0 })
	return constant(value, types.EnumOf(t.Enum, 8, signed), at)
}

func (c *checker) tuple(x *syntax.Tuple) checked.Expr {
	parts := make([]checked.Expr, len(x.Elems))
	for i, elem := range x.Elems {
		parts[i] = c.value(elem)
	}
	seen := map[string]bool{}
	for _, name := range x.Names {
		if seen[name] {
			return c.wrong(c.span(x), "The record has two fields called '%s'", name)
		}
		seen[name] = true
	}
	if isInvalid(parts...) {
		return invalid
	}
	composed := compose(x.Names, parts, c.span(x))
	if c.spend(members(composed.T, MaxNodes), c.span(x)); composed.T.Size > MaxValueBytes {
		return c.wrong(c.span(x), "This value takes more than the limit of %d bytes", MaxValueBytes)
	}
	return composed
}

// members counts the members of t at every depth, up to about limit. Tuples of tuples double in size with each statement.
func members(t *types.Type, limit int) int {
	count := 0
	if t.Kind == types.Tuple || t.Kind == types.Record {
		for _, f := range t.Fields() {
			if count < limit {
				count += 1 + members(f.Type, limit-count)
			}
		}
	}
	return count
}

// compose builds a record, or a tuple if names is nil.
func compose(names []string, parts []checked.Expr, at diag.Span) *checked.Compose {
	like, fields := types.TupleOf(), make([]types.Field, len(parts))
	if names != nil {
		like = types.RecordOf()
	}
	for i, part := range parts {
		fields[i].Type = part.Type()
	}
	for i, name := range names {
		fields[i].Name = name
	}
	return &checked.Compose{Typed: typed(withFields(like, fields), at), Parts: parts}
}

func (c *checker) block(b *syntax.Block, use usage) checked.Expr {
	c.openScope()
	leading, last := splitResult(b)
	stmts, result := c.stmts(leading), nothing(c.span(b))
	if last != nil {
		result = c.eval(last, use)
	}
	c.closeScope()
	return sequence(stmts, result)
}
