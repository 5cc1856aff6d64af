package check

import (
	"fmt"
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/printf"
	"sonde/lang/types"
)

func comptimeBuiltins() []Builtin {
	return []Builtin{
		{Form: "getopt(name, [default], [description])", Result: "as the default", check: checkGetopt,
			Doc: "A named parameter, given as `-- --name=value`. Without a default it is a bool."},
		{Form: "config", Result: "record", check: checkConfig, Doc: "The settings."},
		{Form: "sizeof(type)", Result: "integer", Doc: "The size of a type, or of an expression, which is not evaluated.",
			check: func(f *call) checked.Expr { return f.size(uint64(f.typeArgument(0).Size)) }},
		{Form: "offsetof(type, field)", Result: "integer", Doc: "The offset of a field, such as `a.b`, in a struct.",
			check: func(f *call) checked.Expr { return f.size(f.offsetIn(f.typeArgument(0), f.args[1])) }},
		{Form: "typeof(expression)", Result: "type", Doc: "A type for a cast, a `let` or a macro's argument.",
			check: func(f *call) checked.Expr {
				return f.fail(f.at, "typeof() gives a type, which cannot be used as a value")
			}},
		{Form: "typeinfo(expression)", Result: "record", check: checkTypeinfo, Doc: "Names a type, in the strings `base_type` and `full_type`."},
		{Form: "is_integer(expression)", Result: "bool", check: ofKind(types.Int), Doc: "Whether it is an integer."},
		{Form: "is_unsigned_integer(expression)", Result: "bool", Doc: "Whether it is an unsigned integer.",
			check: func(f *call) checked.Expr {
				t := f.typeArgument(0)
				return boolean(t.Kind == types.Int && !t.Signed, f.at)
			}},
		{Form: "is_str(expression)", Result: "bool", check: ofKind(types.String), Doc: "Whether it is a string."},
		{Form: "is_ptr(expression)", Result: "bool", check: ofKind(types.Pointer), Doc: "Whether it is a pointer."},
		{Form: "is_array(expression)", Result: "bool", check: ofKind(types.Array), Doc: "Whether it is an array."},
		{Form: "is_literal(expression)", Result: "bool", check: checkIsLiteral, Doc: "Whether it is a constant."},
		{Form: "kfunc_exist(name)", Result: "bool", Doc: "Whether the kernel has the function.",
			check: func(f *call) checked.Expr { return boolean(f.options.System.HasKernelFunction(f.literal(0)), f.at) }},
		{Form: "kfunc_allowed(name)", Result: "bool", Doc: "Whether this type of probe may call the kernel function.",
			check: func(f *call) checked.Expr {
				return boolean(f.options.System.KfuncAllowed(f.literal(0), f.group.kind()), f.at)
			}},
		{Form: "has_feature(name)", Result: "bool", check: checkHasFeature, Doc: "Whether the kernel has a feature that `--info` lists."},
		{Form: "fail(format, ...)", check: checkFail, Doc: "Refuses the script, unless a constant condition rules this call out."},
		{Form: "static_assert(condition, message)", check: checkStaticAssert, Doc: "Refuses the script unless a constant condition holds."},
		{Form: "assert_str(expression)", Doc: "Refuses the script unless it is a string, or an array of or pointer to bytes.",
			check: func(f *call) checked.Expr { f.unevaluated(func() { f.str(0) }); return nothing(f.at) }},
	}
}

func (f *call) typeArgument(i int) *types.Type {
	if t := f.typeOf(f.args[i]); t != nil {
		return t
	}
	f.broken = true
	return void
}

// size returns n in the smallest unsigned type.
func (f *call) size(n uint64) checked.Expr {
	bytes := 1
	for bytes < 8 && n>>(8*bytes) != 0 {
		bytes *= 2
	}
	return constant(n, types.Integer(bytes, false), f.at)
}

func (f *call) offsetIn(t *types.Type, path syntax.Expr) uint64 {
	_, offset := f.follow(t, path)
	return uint64(offset)
}

// follow finds the type and offset of a path of fields, such as a.b.c.
func (f *call) follow(t *types.Type, path syntax.Expr) (*types.Type, int) {
	name, offset := "", 0
	switch step, _ := f.resolve(path); step := step.(type) {
	case *syntax.Ident:
		name = step.Name
	case *syntax.Field:
		t, offset = f.follow(t, step.X)
		name = step.Name
	default:
		f.fail(f.span(path), "%s() expects the name of a field", f.name)
	}
	field, ok := t.Field(name)
	if ok {
		return field.Type, offset + field.Offset
	}
	if !f.broken {
		f.keep(f.unknownField(t, name, f.at))
	}
	return void, 0
}

func ofKind(kind types.Kind) func(*call) checked.Expr {
	return func(f *call) checked.Expr { return boolean(f.typeArgument(0).Kind == kind, f.at) }
}

func checkIsLiteral(f *call) (result checked.Expr) {
	f.unevaluated(func() { result = boolean(isConstant(f.keep(f.expr(f.args[0]))), f.at) })
	return result
}

func checkHasFeature(f *call) checked.Expr {
	has, err := f.options.System.HasFeature(f.literal(0))
	if err != nil && !f.broken {
		return f.fail(f.at, "%v", err)
	}
	return boolean(has, f.at)
}

func checkTypeinfo(f *call) checked.Expr {
	f.allowUnstable(f.at, "typeinfo", "unstable_typeinfo", f.config.UnstableTypeinfo)
	t := f.typeArgument(0)
	parts := []checked.Expr{word(0, f.at), text(t.Kind.String(), f.at), text(t.String(), f.at)}
	return compose([]string{"btf_id", "base_type", "full_type"}, parts, f.at)
}

func checkConfig(f *call) checked.Expr {
	var parts []checked.Expr
	for _, s := range config.Settings() {
		switch value := s.Get(f.config).(type) {
		case bool:
			parts = append(parts, boolean(value, f.at))
		case int:
			parts = append(parts, word(uint64(value), f.at))
		case string:
			parts = append(parts, text(value, f.at))
		}
	}
	return compose(settingNames(), parts, f.at)
}

// goValue returns a constant as a bool, int64, uint64 or string, or nil.
func goValue(x checked.Expr) any {
	if s, ok := textOf(x); ok {
		return s
	}
	switch value, known := constantOf(x); {
	case !known:
		return nil
	case x.Type().Kind == types.Bool:
		return value != 0
	case x.Type().Signed:
		return int64(value)
	default:
		return value
	}
}

func checkGetopt(f *call) checked.Expr {
	option, value := checked.Option{Name: f.literal(0)}, checked.Expr(boolean(false, f.at))
	if f.has(1) {
		value = f.any(1)
	}
	if f.has(2) {
		option.Description = f.literal(2)
	}
	option.Default = goValue(value)
	if f.expect(value, option.Default != nil, "a constant bool, integer or string", nil); f.broken {
		return invalid
	}
	if i := slices.IndexFunc(f.named, func(o checked.Option) bool { return o.Name == option.Name }); i < 0 {
		if f.named = append(f.named, option); len(f.named) > MaxOptions {
			panic(overLimit{diag.Errorf(f.at, "The script has more than the limit of %d named parameters", MaxOptions)})
		}
	} else if f.named[i].Default != option.Default {
		return f.fail(f.at, "Command line option '%s' needs to have the same default value in all places it is used", option.Name)
	}
	if given, ok := f.options.Named[option.Name]; ok {
		value = f.parseOption(option, given)
	}
	if isIntegerLiteral(value) && isNatural(value.Type()) {
		return asWord(value)
	}
	return value
}

func (f *call) parseOption(option checked.Option, given string) checked.Expr {
	switch option.Default.(type) {
	case string:
		return text(given, f.at)
	case bool:
		if i := slices.Index([]string{"0", "1", "false", "true", "off", "on", "no", "yes"}, strings.ToLower(given)); i >= 0 {
			return boolean(i%2 == 1, f.at)
		}
		return f.fail(f.at, "program command line option --%s expects true or false, got '%s'", option.Name, given)
	}
	if number := signedLiteral(given, f.at); number != nil {
		return number
	}
	return f.fail(f.at, "program command line option --%s expects an integer, got '%s'", option.Name, given)
}

func checkFail(f *call) checked.Expr {
	format, args := f.format()
	if f.broken {
		return invalid
	}
	message := format.Texts[0]
	for i, x := range args {
		value := goValue(x)
		f.expect(x, value != nil, "a constant", nil)
		message += render(format.Verbs[i], value) + format.Texts[i+1]
	}
	return f.fail(f.at, "%s", message)
}

func render(verb printf.Verb, value any) string {
	if strings.Contains("xXoc", verb.Conversion) {
		return fmt.Sprintf("%"+verb.Conversion, value)
	}
	return fmt.Sprint(value)
}

func checkStaticAssert(f *call) checked.Expr {
	cond, message := f.keep(f.condition(f.args[0])), f.literal(1)
	value, known := constantOf(cond)
	if f.expect(cond, known, "a constant condition", nil); value == 0 {
		return f.fail(f.at, "%s", message)
	}
	return nothing(f.at)
}
