package check

import (
	"math"

	"sonde/lang/checked"
	"sonde/lang/internal/syntax"
	"sonde/lang/types"
)

func aggregationBuiltins() []Builtin {
	return []Builtin{
		{Form: "count()", Result: "count_t", check: checkCount, Doc: "Counts events."},
		{Form: "sum(n)", Result: "sum_t", check: aggregating(types.Sum), Doc: "Adds up the values."},
		{Form: "min(n)", Result: "min_t", check: aggregating(types.Min), Doc: "Keeps the least value."},
		{Form: "max(n)", Result: "max_t", check: aggregating(types.Max), Doc: "Keeps the greatest value."},
		{Form: "avg(n)", Result: "avg_t", check: aggregating(types.Avg), Doc: "Keeps the mean."},
		{Form: "stats(n)", Result: "stats_t", check: aggregating(types.Stats), Doc: "Keeps the count, mean and total."},
		{Form: "hist(n, [bits])", Result: "hist_t", check: checkHist,
			Doc: "A histogram with 2^`bits` buckets for each power of two. `bits` is 0 to 5."},
		{Form: "lhist(n, min, max, step)", Result: "lhist_t", check: checkLinearHist,
			Doc: "A histogram of up to 1,000 equal buckets, and one each for values below and above them."},
		{Form: "tseries(n, interval, count, [function])", Result: "tseries_t", check: checkTimeSeries,
			Doc: "A value for each of the last `count` intervals: the latest, or by `\"avg\"`, `\"max\"`, `\"min\"` or `\"sum\"`."},
	}
}

func mapBuiltins() []Builtin {
	return []Builtin{
		{Form: "delete(@map, [key], ...)", Result: "bool", check: checkDelete,
			Doc: "Removes a key, and says whether it was there. `delete(@map[key])` works too."},
		{Form: "has_key(@map, key, ...)", Result: "bool", check: checkHasKey, Doc: "Whether the key is present."},
		{Form: "find(@map, key, $value)", Result: "bool", check: checkFind, Doc: "Whether the key is present. If so, stores its value in the variable."},
		{Form: "len(collection)", Result: "int64", check: checkLen, Doc: "The number of keys in a map, frames in a stack, or elements in a program's [string or list](values.md#types). In a map of histograms, each bucket with samples is a key."},
		{Form: "clear(@map)", check: emptying(checked.Clear), Doc: "Removes every key."},
		{Form: "zero(@map)", check: emptying(checked.Zero), Doc: "Sets every value to zero."},
	}
}

func (f *call) aggregate(parameters types.Aggregation, input checked.Expr) checked.Expr {
	return &aggregation{typed(types.AggregateOf(parameters, input.Type().Signed), f.at), input}
}

func checkCount(f *call) checked.Expr {
	return &aggregation{Typed: typed(types.AggregateOf(types.Aggregation{Function: types.Count}, false), f.at)}
}

func aggregating(function types.Function) func(*call) checked.Expr {
	return func(f *call) checked.Expr { return f.aggregate(types.Aggregation{Function: function}, f.integer(0)) }
}

func checkHist(f *call) checked.Expr {
	input, parameters := f.integer(0), types.Aggregation{Function: types.Hist}
	if f.has(1) {
		parameters.Bits = int(f.number(1, 0, 5))
	}
	return f.aggregate(parameters, input)
}

func checkLinearHist(f *call) checked.Expr {
	const mostBuckets = 1000
	input := f.integer(0)
	p := types.Aggregation{Function: types.LHist, Min: f.number(1, 0, math.MaxInt64), Max: f.number(2, 0, math.MaxInt64), Step: f.number(3, 1, math.MaxInt64)}
	switch {
	case p.Min > p.Max:
		f.fail(f.at, "lhist() min must be less than max (provided min %d and max %d)", p.Min, p.Max)
	case p.Step > p.Max-p.Min:
		f.fail(f.at, "lhist() step is too large for the given range (provided step %d for range %d)", p.Step, p.Max-p.Min)
	case (p.Max-p.Min)/p.Step > mostBuckets:
		f.fail(f.at, "lhist() too many buckets, must be <= %d (would need %d)", mostBuckets, (p.Max-p.Min)/p.Step)
	}
	return f.aggregate(p, input)
}

func checkTimeSeries(f *call) checked.Expr {
	f.allowUnstable(f.at, "tseries", "unstable_tseries", f.config.UnstableTSeries)
	input := f.integer(0)
	p := types.Aggregation{Function: types.TSeries, Interval: uint64(f.number(1, 1, math.MaxInt64)), Intervals: int(f.number(2, 1, 1_000_000))}
	if f.has(3) {
		if p.Inner = types.Function(f.literal(3)); !p.Inner.IsNumber() || p.Inner == types.Count {
			f.fail(f.span(f.args[3]), `tseries() expects "avg", "max", "min" or "sum"`)
		}
	}
	return f.aggregate(p, input)
}

// typedMap returns the first argument if it is a whole map that something assigns to, or else nil.
func (f *call) typedMap() *mapState {
	m, isMap := f.wholeMap(f.args[0])
	if !isMap {
		f.fail(f.span(f.args[0]), "%s() expects a map argument, without a key", f.name)
	}
	if m == nil || f.valueType(m, f.span(f.args[0])) == nil {
		f.broken = true
		return nil
	}
	return m
}

func (f *call) onMap(fn checked.Intrinsic, t *types.Type, m *mapState, args ...checked.Expr) *checked.Call {
	result := f.intrinsic(fn, t, args...)
	if m != nil {
		result.Map = m.Map
	}
	return result
}

// lookup checks the map at argument 0 and a key that is spread over keys.
func (f *call) lookup(fn checked.Intrinsic, t *types.Type, keys []syntax.Expr) (*checked.Call, *mapState) {
	m := f.typedMap()
	var key checked.Expr
	if len(keys) == 1 {
		key = f.value(keys[0])
	} else {
		parts := make([]checked.Expr, len(keys))
		for i, x := range keys {
			parts[i] = f.keep(f.value(x))
		}
		key = compose(nil, parts, f.at)
	}
	if m != nil && !f.broken {
		f.note(m, &m.ReadBack)
		key = f.keep(f.mapKey(m, key))
	}
	return f.onMap(fn, t, m, key), m
}

func checkHasKey(f *call) checked.Expr {
	result, _ := f.lookup(checked.HasKey, types.BoolType, f.args[1:])
	return result
}

func checkFind(f *call) checked.Expr {
	result, m := f.lookup(checked.Find, types.BoolType, f.args[1:2])
	x, e := f.resolve(f.args[2])
	name, ok := x.(*syntax.Variable)
	if !ok {
		return f.fail(f.span(f.args[2]), "find() expects a variable to store the value in")
	}
	var v *variable
	f.in(e, func() { v = f.variable(name) })
	if v == nil || f.broken {
		return invalid
	}
	t := f.readType(m, f.at)
	if t == nil {
		return invalid
	}
	result.Var = f.newVar("", t)
	stmts := []checked.Stmt{assign(result.Var, zero(t, f.at))}
	stored := f.store(v, &checked.VarRef{Typed: typed(t, f.at), Var: result.Var}, f.at)
	return sequence(stmts, choose(result, sequence(stored, boolean(true, f.at)), boolean(false, f.at), f.at))
}

func checkDelete(f *call) checked.Expr {
	t := types.BoolType
	if f.use == discarded {
		t = void
	}
	if _, isMap := f.wholeMap(f.args[0]); isMap && f.has(1) {
		result, m := f.lookup(checked.Delete, t, f.args[1:])
		if m != nil {
			f.last.uses[m] |= deletes
		}
		return result
	}
	// The older form names whole entries, any number of them.
	var stmts []checked.Stmt
	for _, x := range f.args[:len(f.args)-1] {
		stmts = append(stmts, effects(f.deleteEntry(x, void))...)
	}
	return sequence(stmts, f.deleteEntry(f.args[len(f.args)-1], t))
}

func (f *call) deleteEntry(x syntax.Expr, t *types.Type) checked.Expr {
	x, in := f.resolve(x)
	written, ok := x.(*syntax.Map)
	if !ok {
		return f.fail(f.at, "delete() expects a map and a key")
	}
	var e entry
	f.in(in, func() { e, ok = f.mapEntry(written) })
	if !ok || f.valueType(e.mapState, e.at) == nil {
		return f.keep(invalid)
	}
	f.note(e.mapState, &e.ReadBack)
	f.last.uses[e.mapState] |= deletes
	if e.keyExpr == nil {
		return f.onMap(checked.Delete, t, e.mapState)
	}
	return f.onMap(checked.Delete, t, e.mapState, e.keyExpr)
}

func checkLen(f *call) checked.Expr {
	if m, isMap := f.wholeMap(f.args[0]); isMap && (m == nil || m.shape != scalar) {
		if m = f.typedMap(); m != nil {
			f.note(m, &m.ReadBack)
		}
		return f.onMap(checked.MapLen, types.Int64, m)
	}
	x := f.keep(f.requireValue(f.header(f.args[0])))
	if viewOf(x.Type()).Is(types.Text, types.Sequence, types.List) {
		return f.onEntry(x, func(x checked.Expr) checked.Expr { return scalarAs(f.withView(x, f.length), types.Int64) })
	}
	kind := x.Type().Kind
	return f.intrinsic(checked.StackLen, types.Int64, f.expect(x, kind == types.UStack || kind == types.KStack, "a map with keys, a stack, or a program's string or list", x))
}

func emptying(fn checked.Intrinsic) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		m := f.typedMap()
		if m != nil {
			if f.note(m, &m.Cleared); fn == checked.Zero {
				f.note(m, &m.Zeroed)
			}
			f.last.uses[m] |= empties
		}
		return f.onMap(fn, void, m)
	}
}
