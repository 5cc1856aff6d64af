package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// Builtin is one entry of the standard library.
type Builtin struct {
	// Form is the name and parameters. Optional ones are in brackets, and "..." stands
	// for any number more. With none required, it can be used without parentheses.
	Form   string
	Result string
	Doc    string
	Only   []probe.Kind // where it is allowed; nil for anywhere
	Unsafe bool

	// yieldsToC lets a C macro or type of its name win, as for a name that bpftrace leaves free.
	yieldsToC bool
	check     func(*call) checked.Expr
}

// Topic is a group of builtins.
type Topic struct {
	Title    string
	Builtins []Builtin
}

// Library returns the table of builtins.
func Library() []Topic {
	return []Topic{
		{"Output", outputBuiltins()},
		{"Speculation and spans", eventBuiltins()},
		{"Aggregations", aggregationBuiltins()},
		{"Maps", mapBuiltins()},
		{"The probe", probeBuiltins()},
		{"Stacks and symbols", symbolBuiltins()},
		{"The task and the machine", taskBuiltins()},
		{"Containers", containerBuiltins()},
		{"Time", timeBuiltins()},
		{"Strings", stringBuiltins()},
		{"Memory and networks", memoryBuiltins()},
		{"Compile time", comptimeBuiltins()},
		{"Changing the system", unsafeBuiltins()},
	}
}

// Name returns the builtin's name.
func (b *Builtin) Name() string {
	name, _, _ := strings.Cut(b.Form, "(")
	return name
}

func (b *Builtin) arity() (least, most int) {
	_, params, _ := strings.Cut(strings.TrimSuffix(b.Form, ")"), "(")
	for param := range strings.FieldsSeq(params) {
		switch {
		case param == "...":
			return least, MaxNodes
		case param[0] != '[':
			least++
		}
		most++
	}
	return least, most
}

// standsAlone reports whether the builtin can be written without parentheses.
func (b *Builtin) standsAlone() bool {
	least, _ := b.arity()
	return least == 0
}

// formerNames are older spellings of builtins.
var formerNames = map[string]string{"sym": "ksym", "stack": "kstack", "name": "probe", "quantize": "hist", "override_return": "override"}

var (
	builtinsByName map[string]*Builtin
	indexOnce      sync.Once
)

// findBuiltin returns the builtin called name, or nil. arg0, arg1... are all argN.
func findBuiltin(name string) *Builtin {
	indexOnce.Do(func() {
		builtinsByName = map[string]*Builtin{}
		for _, topic := range Library() {
			for i := range topic.Builtins {
				builtinsByName[topic.Builtins[i].Name()] = &topic.Builtins[i]
			}
		}
	})
	if stem := strings.TrimRight(name, "0123456789"); stem != name && (stem == "arg" || stem == "sarg") {
		name = stem + "N"
	} else if present, ok := formerNames[name]; ok {
		name = present
	}
	return builtinsByName[name]
}

func (c *checker) isCallable(name string) bool {
	return c.macros[name] != nil || findBuiltin(name) != nil
}

func (c *checker) callableNames() []string {
	names := slices.AppendSeq(append(slices.Collect(maps.Keys(c.macros)), c.cDecls.Names()...), maps.Keys(builtinsByName))
	return slices.AppendSeq(names, maps.Keys(c.arguments))
}

// call checks a use of a macro or builtin, with or without parentheses.
func (c *checker) call(x syntax.Expr, name string, args []syntax.Expr, use usage) checked.Expr {
	if m := c.findMacro(name, args); m != nil {
		return c.expandMacro(x, m, args, use)
	}
	b, at := findBuiltin(name), c.span(x)
	switch {
	case b == nil && c.macros[name] != nil:
		return c.mismatchedMacro(x, c.macros[name][0], args)
	case b == nil: // wrong even in a branch that cannot run
		muted := c.muted
		c.muted = 0
		c.unknown(at, "Unknown function: '"+name+"'", name, c.callableNames)
		c.muted = muted
		return invalid
	}
	if least, most := b.arity(); len(args) < least || len(args) > most {
		c.errorf(at, "%s() %s (%d provided)", name, describeArity(least, most, len(args)), len(args)).Hintf("write %s", b.Form)
		return invalid
	}
	if !c.isAllowedHere(b, name, at) {
		return invalid
	}
	if b.Unsafe && !c.options.Unsafe {
		c.errorf(at, "%s() is an unsafe function being used in safe mode", name).Hintf("run with --unsafe")
	}
	f := &call{checker: c, name: name, args: args, at: at, use: use}
	if result := b.check(f); !f.broken {
		if event, ok := result.(*checked.Call); ok && slices.Contains(printing, event.Fn) {
			c.group.printed = append(c.group.printed, event)
		}
		return result
	}
	return invalid
}

func (c *checker) isAllowedHere(b *Builtin, name string, at diag.Span) bool {
	allowed := b.Only == nil || slices.Contains(b.Only, c.group.kind())
	if !allowed {
		c.errorf(at, "%s can not be used with \"%s\" probes", name, c.group.kind()).Hintf("it works with %s", b.Places())
	}
	return allowed
}

// Places lists the probe types in Only.
func (b *Builtin) Places() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(b.Only), "[]"), " ", ", ")
}

func describeArity(least, most, given int) string {
	count, bound := most, "takes up to"
	switch {
	case least == most:
		bound = "requires"
	case given < least:
		count, bound = least, "requires at least"
	}
	if count == 1 {
		return bound + " 1 argument"
	}
	return fmt.Sprintf("%s %d arguments", bound, count)
}

// call is a use of a builtin. Its methods check one argument each. After a
// mistake they return a harmless stand-in, and the call as a whole is invalid.
type call struct {
	*checker
	name   string
	args   []syntax.Expr
	at     diag.Span
	use    usage
	broken bool
}

// fail reports a mistake, unless it may follow from an earlier one.
func (f *call) fail(at diag.Span, format string, args ...any) checked.Expr {
	if !f.broken {
		f.errorf(at, format, args...)
	}
	f.broken = true
	return invalid
}

func (f *call) has(i int) bool { return i < len(f.args) }

// keep passes on a result, noting whether it is invalid.
func (f *call) keep(x checked.Expr) checked.Expr {
	f.broken = f.broken || isInvalid(x)
	return x
}

func (f *call) any(i int) checked.Expr { return f.keep(f.value(f.args[i])) }

// expect returns x if it is acceptable, and else standIn.
func (f *call) expect(x checked.Expr, acceptable bool, what string, standIn checked.Expr) checked.Expr {
	if acceptable {
		return x
	}
	if !isInvalid(x) {
		f.errorf(x.Span(), "%s() expects %s (%s provided)", f.name, what, x.Type())
	}
	f.broken = true
	return standIn
}

func (f *call) integer(i int) checked.Expr {
	x := f.any(i)
	if isFloat(x) {
		f.errorf(x.Span(), "%s() expects an integer (%s provided)", f.name, x.Type()).Hintf(castFloatFirst)
		x = invalid
	}
	return f.expect(x, isInteger(x), "an integer", word(0, f.at))
}

// pointer accepts an integer too, and gives the address of an array in memory.
func (f *call) pointer(i int) checked.Expr { return f.asPointer(f.keep(f.expr(f.args[i]))) }

func (f *call) asPointer(x checked.Expr) checked.Expr {
	if l, ok := x.(*checked.Load); ok && !l.T.IsScalar() {
		return scalarAs(addressOf(l), types.PointerTo(l.T, l.Space))
	}
	return f.expect(x, isAddress(x), "a pointer", word(0, f.at))
}

// number returns a constant integer within bounds.
func (f *call) number(i int, least, most int64) int64 {
	x := f.any(i)
	value, known := constantOf(x)
	n := int64(value)
	if f.expect(x, known && isInteger(x) && !isFloat(x), "a constant integer", nil) == nil {
		return least
	}
	if n < least || n > most || n < 0 && !x.Type().Signed {
		f.fail(x.Span(), "%s() expects a number from %d to %d here", f.name, least, most)
		return least
	}
	return n
}

// literal returns a constant string.
func (f *call) literal(i int) string {
	if s, ok := f.parameterText(f.args[i]); ok {
		return s
	}
	x := f.any(i)
	s, known := textOf(x)
	f.expect(x, known, "a string literal", nil)
	return s
}

// bareWord returns an argument that is just a name, or "".
func (f *call) bareWord(i int) string {
	x, _ := f.resolve(f.args[i])
	if name, ok := x.(*syntax.Ident); ok {
		return name.Name
	}
	return ""
}

// keyword returns the index in choices of an argument that must be one of them.
func (f *call) keyword(i int, choices ...string) int {
	choice := slices.Index(choices, f.bareWord(i))
	if choice < 0 {
		f.fail(f.span(f.args[i]), "%s() expects one of: %s", f.name, strings.Join(choices, ", "))
	}
	return max(0, choice)
}

func (f *call) intrinsic(fn checked.Intrinsic, t *types.Type, args ...checked.Expr) *checked.Call {
	return intrinsic(fn, t, f.at, args...)
}

// simply is the check of a builtin that is an intrinsic without arguments.
func simply(fn checked.Intrinsic, t *types.Type) func(*call) checked.Expr {
	return func(f *call) checked.Expr { return f.intrinsic(fn, t) }
}
