package check

import (
	"math"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/internal/syntax"
	"sonde/lang/printf"
	"sonde/lang/types"
)

func outputBuiltins() []Builtin {
	return []Builtin{
		{Form: "printf(format, ...)", check: formatted(checked.Printf),
			Doc: "Prints as C does. `%f`, `%e` and `%g` take a float; `%s` takes any value, and names an enum's; `%r`, `%rx` and `%rh` take a buffer; `%gr` spells GFP flags."},
		{Form: "print(value, [top], [div])", check: checkPrint,
			Doc: "Prints a value or a whole map. For a map, `top` keeps the largest rows and `div` divides the values."},
		{Form: "errorf(format, ...)", check: formatted(checked.Errorf), Doc: "Prints an error, with its place in the script."},
		{Form: "warnf(format, ...)", check: formatted(checked.Warnf), Doc: "Prints a warning, with its place in the script."},
		{Form: "debugf(format, ...)", check: checkDebugf, Doc: "Writes up to three integers or strings to the kernel's trace buffer."},
		{Form: "cat(format, ...)", check: formatted(checked.Cat), Doc: "Prints the file whose path the format gives."},
		{Form: "join(array, [separator])", check: checkJoin, Doc: "Prints an array of string pointers, such as `argv`, on one line: the first 16, and `..` if there are more."},
		{Form: "exit([status])", check: checkExit, Doc: "Leaves the probe and ends the run: `end` runs, and maps are printed."},
		{Form: "assert(condition, message)", check: checkAssert, Doc: "Prints the message and exits with status 1 unless the condition holds."},
	}
}

// format checks a format at argument 0, and the arguments of its verbs.
func (f *call) format() (*printf.Format, []checked.Expr) {
	format, err := printf.Parse(f.literal(0))
	if err != nil {
		f.fail(f.span(f.args[0]), "%v", err)
	}
	known := !f.broken
	args := make([]checked.Expr, len(f.args)-1)
	for i := range args {
		args[i] = f.any(i + 1)
	}
	if !known {
		return nil, nil
	}
	if len(args) != len(format.Verbs) {
		amount := map[bool]string{true: "too many", false: "not enough"}[len(args) > len(format.Verbs)]
		f.errorf(f.at, "%s arguments for format string (%d supplied, %d expected)", amount, len(args), len(format.Verbs))
		f.broken = true
		return nil, nil
	}
	for i, verb := range format.Verbs {
		if s, ok := f.parameterText(f.args[i+1]); ok && verb.Conversion == "s" {
			args[i] = text(s, args[i].Span())
		} else if verb.Conversion == "s" {
			args[i] = f.keep(f.show(args[i]))
		} else if !isPointer(args[i]) {
			args[i] = f.pointerIn(args[i])
		}
		if !isInvalid(args[i]) && !suits(verb, args[i]) {
			f.errorf(args[i].Span(), "unsupported format specifier for type '%s': %s", args[i].Type(), verb.Conversion).Hintf("%s", formatHint(verb))
			f.broken = true
		} else if isFloat(args[i]) && (verb.Conversion == "d" || verb.Conversion == "i") {
			f.warnf(args[i].Span(), "%%%s prints the bits of a float; %%f prints its value", verb.Conversion)
		}
	}
	return format, args
}

func formatHint(verb printf.Verb) string {
	if verb.IsFloat() {
		return "it takes a float in memory; argN and retval are the integer registers, and a probe cannot see those of floats"
	}
	return "%s prints any value"
}

func suits(verb printf.Verb, x checked.Expr) bool {
	switch {
	case verb.Conversion == "s":
		return true
	case verb.IsFloat():
		return isFloat(x)
	case strings.HasPrefix(verb.Conversion, "r"):
		return x.Type().Kind == types.Buffer
	}
	return isInteger(x) || isPointer(x)
}

func formatted(fn checked.Intrinsic) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		result := f.intrinsic(fn, void)
		result.Format, result.Args = f.format()
		return result
	}
}

func checkDebugf(f *call) checked.Expr {
	const mostArguments = 3 // of bpf_trace_printk
	result := f.intrinsic(checked.Debugf, void)
	result.Format, result.Args = f.format()
	if len(result.Args) > mostArguments {
		return f.fail(f.at, "debugf() takes up to %d values", mostArguments)
	}
	for _, x := range result.Args {
		f.expect(x, isInteger(x) && !isFloat(x) || isPointer(x) || x.Type().Kind == types.String, "an integer or a string", nil)
	}
	return result
}

func checkPrint(f *call) checked.Expr {
	m, isMap := f.wholeMap(f.args[0])
	// A map without keys that is a macro's expression argument stands for its value.
	_, viaParameter := f.args[0].(*syntax.Ident)
	if !isMap || m != nil && viaParameter && m.shape == scalar && m.value.t != nil && m.value.t.Kind != types.Aggregate {
		if f.has(1) {
			return f.fail(f.at, "Non-map print() only takes 1 argument, %d found", len(f.args))
		}
		return f.intrinsic(checked.Print, void, f.keep(f.show(f.any(0))))
	}
	result := f.onMap(checked.PrintMap, void, f.typedMap(), word(0, f.at), word(0, f.at))
	if m != nil {
		f.note(m, &m.Printed)
	}
	for i := 1; f.has(i); i++ {
		result.Args[i-1] = word(uint64(f.number(i, 0, math.MaxInt64)), f.at)
	}
	return result
}

func checkJoin(f *call) checked.Expr {
	array := f.pointer(0)
	result := f.intrinsic(checked.Join, void, asWord(array))
	result.Space, result.Text = spaceOf(array), " "
	if f.has(1) {
		result.Text = f.literal(1)
	}
	return result
}

func (f *call) exit(status checked.Expr) []checked.Stmt {
	return append(effects(f.intrinsic(checked.Exit, void, asWord(status))), &checked.Return{Placed: placed(f.at)})
}

func checkExit(f *call) checked.Expr {
	status := checked.Expr(word(0, f.at))
	if f.has(0) {
		status = f.integer(0)
	}
	return sequence(f.exit(status), nothing(f.at))
}

func checkAssert(f *call) checked.Expr {
	cond := f.keep(f.condition(f.args[0]))
	report := f.intrinsic(checked.Errorf, void, f.str(1))
	report.Format, _ = printf.Parse("assert failed: %s")
	return sequence(ifStmt(cond, nil, append(effects(report), f.exit(word(1, f.at))...)), nothing(f.at))
}
