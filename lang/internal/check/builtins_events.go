package check

// The builtins that hold events back, and that place them in time.

import (
	"cmp"
	"slices"
	"strconv"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

func eventBuiltins() []Builtin {
	return []Builtin{
		{Form: "speculate(key)", check: checkSpeculate,
			Doc: "[Holds back](timelines.md#keep-only-what-matters) what this run of the block prints from here on, under an integer key."},
		{Form: "commit(key)", check: settling(checked.Commit), Doc: "Prints all that is held under the key, in order."},
		{Form: "discard(key)", check: settling(checked.Discard), Doc: "Drops all that is held under the key."},
		{Form: "span(name, start, ...)", check: checkSpan,
			Doc: "Records a [slice of the thread's time](timelines.md), from `start`, an earlier `nsecs`, until now, or between the two times of a tuple. Further arguments are its details."},
	}
}

// printing are the intrinsics whose events a speculation holds back, and that a timeline shows.
var printing = []checked.Intrinsic{checked.Printf, checked.Print, checked.Join, checked.Time, checked.Cat, checked.Span}

var speculationType = types.TupleOf(types.BoolType, types.Uint64)

func speculation(isOn bool, key checked.Expr) checked.Expr {
	return &checked.Compose{Typed: typed(speculationType, key.Span()), Parts: []checked.Expr{boolean(isOn, key.Span()), key}}
}

// speculationOf returns the variable that says how the block's events are held.
func (c *checker) speculationOf(at diag.Span) *checked.VarRef {
	if c.group.speculation == nil {
		c.group.speculation = c.newVar("", speculationType)
	}
	return &checked.VarRef{Typed: typed(speculationType, at), Var: c.group.speculation}
}

func checkSpeculate(f *call) checked.Expr {
	key := asWord(f.pointerOrInteger(0))
	return sequence([]checked.Stmt{assign(f.speculationOf(f.at).Var, speculation(true, key))}, nothing(f.at))
}

// settling also ends the block's own speculation, so that what follows is printed.
func settling(fn checked.Intrinsic) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		return f.reuse(asWord(f.pointerOrInteger(0)), func(key checked.Expr) checked.Expr {
			stmts := effects(f.intrinsic(fn, void, key))
			if f.group.speculation != nil {
				own := f.speculationOf(f.at)
				stmts = append(stmts, ifStmt(compare(checked.Eq, f.fieldAt(own, 1, f.at), key, f.at), []checked.Stmt{assign(own.Var, zero(own.T, f.at))}, nil)...)
			}
			return sequence(stmts, nothing(f.at))
		})
	}
}

func (f *call) pointerOrInteger(i int) checked.Expr {
	x := f.any(i)
	return f.expect(x, isInteger(x) && !isFloat(x) || isPointer(x), "an integer", word(0, f.at))
}

func checkSpan(f *call) checked.Expr {
	name, times := f.keep(f.show(f.any(0))), f.any(1)
	if isInteger(times) && !isFloat(times) {
		times = compose(nil, []checked.Expr{asWord(times), intrinsic(checked.Nsecs, types.Uint64, f.at)}, f.at)
	}
	bounds := times.Type().Fields()
	isPair := times.Type().Kind == types.Tuple && len(bounds) == 2 && !slices.ContainsFunc(bounds, func(f types.Field) bool { return f.Type.Kind != types.Int || f.Type.Float })
	f.expect(times, isPair, "a time, or a tuple of two", nil)
	names, details := []string{}, []checked.Expr{}
	add := func(name string, detail checked.Expr) {
		if slices.Contains(names, name) {
			name = ""
		}
		names, details = append(names, cmp.Or(name, strconv.Itoa(len(names)))), append(details, detail)
	}
	for i := 2; f.has(i); i++ {
		detail := f.keep(f.show(f.any(i)))
		if record, ok := detail.(*checked.Compose); ok && record.T.Kind == types.Record {
			for j, field := range record.T.Fields() {
				add(field.Name, record.Parts[j])
			}
		} else {
			add(keyName(f.args[i]), detail)
		}
	}
	if f.broken {
		return invalid
	}
	return f.intrinsic(checked.Span, void, name, times, compose(names, details, f.at))
}

// tagEvents gives the block's printing calls what goes with their events. It returns the statements that must come first.
func (c *checker) tagEvents() (first []checked.Stmt) {
	for _, event := range c.group.printed {
		if c.group.speculation != nil {
			event.Speculation = c.speculationOf(event.At)
		}
		if c.options.Timeline || event.Fn == checked.Span {
			event.Origin = c.origin(event.At)
		}
	}
	if v := c.group.speculation; v != nil {
		first = append(first, assign(v, zero(v.Type, diag.Span{})))
	}
	return first
}

func (c *checker) origin(at diag.Span) checked.Expr {
	thread := checked.Expr(intrinsic(checked.Comm, types.StringOf(commSize), at))
	process := thread
	if c.options.System.HasKernelTypes() {
		process = findBuiltin("leader_comm").check(&call{checker: c, at: at})
	}
	return compose(nil, []checked.Expr{
		intrinsic(checked.Nsecs, types.Uint64, at), intrinsic(checked.PID, types.Uint32, at), intrinsic(checked.TID, types.Uint32, at), thread, process,
	}, at)
}
