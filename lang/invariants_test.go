package lang_test

import (
	"reflect"
	"slices"
	"testing"

	"sonde/lang"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// eachNode calls f on every expression and statement below v.
func eachNode(v reflect.Value, f func(node any)) {
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			eachNode(v.Index(i), f)
		}
	case reflect.Interface:
		if !v.IsNil() {
			f(v.Interface())
			for _, field := range v.Elem().Elem().Fields() {
				eachNode(field, f)
			}
		}
	}
}

// requireWellTyped holds a program to what package checked promises.
func requireWellTyped(t *testing.T, program *checked.Program) {
	t.Helper()
	for _, p := range program.Probes {
		eachNode(reflect.ValueOf(p.Body), func(node any) {
			if !wellTyped(node, p, program.Maps) {
				t.Fatalf("ill-typed %T %+[1]v in\n%s", node, lang.DumpProgram(program))
			}
		})
	}
}

func wellTyped(node any, p *checked.Probe, maps []*checked.Map) bool {
	is := func(x checked.Expr, t *types.Type) bool {
		return x == nil && t == nil || x != nil && types.Equal(x.Type(), t)
	}
	holds := func(v *checked.Var, t *types.Type) bool { return slices.Contains(p.Vars, v) && types.Equal(v.Type, t) }
	keys := func(m *checked.Map, key checked.Expr) bool { return slices.Contains(maps, m) && is(key, m.Key) }
	isWord := func(x checked.Expr) bool { return x.Type().IsScalar() && x.Type().Size == 8 }
	if x, ok := node.(checked.Expr); ok && (x.Type().Kind == types.Invalid || x.Type().Kind == types.Aggregate) {
		return false
	}
	switch n := node.(type) {
	case *checked.Const:
		return n.T.IsScalar()
	case *checked.Bytes:
		return !n.T.IsScalar() && len(n.Data) <= n.T.Size
	case *checked.VarRef:
		return holds(n.Var, n.T)
	case *checked.Address:
		return holds(n.Var, n.T.Elem) && n.Var.Addressed
	case *checked.Assign:
		return holds(n.Var, n.X.Type())
	case *checked.Binary:
		return isWord(n) && isWord(n.X) && isWord(n.Y)
	case *checked.Compare:
		return is(n.X, n.Y.Type()) || n.X.Type().Kind == types.String && n.Y.Type().Kind == types.String
	case *checked.Cond:
		return is(n.If, types.BoolType) && is(n.Then, n.T) && is(n.Else, n.T)
	case *checked.Convert:
		return n.T.IsScalar() && n.X.Type().IsScalar()
	case *checked.Reinterpret:
		return !n.T.IsScalar() || !n.X.Type().IsScalar()
	case *checked.Compose:
		return slices.EqualFunc(n.Parts, n.T.Fields(), func(x checked.Expr, f types.Field) bool { return is(x, f.Type) })
	case *checked.Part:
		return !n.X.Type().IsScalar() && n.Offset+n.T.Size <= n.X.Type().Size
	case *checked.Load:
		return isWord(n.Address)
	case *checked.MapGet:
		return keys(n.Map, n.Key) && n.Map.ReadBack && (n.Map.Value.Kind == types.Aggregate || is(n, n.Map.Value))
	case *checked.MapAdd:
		return keys(n.Map, n.Key) && isWord(n.Delta) && n.Map.Value.Size == 8
	case *checked.MapSet:
		return keys(n.Map, n.Key) && is(n.X, n.Map.Value) && n.Map.Assigned
	case *checked.Aggregate:
		return keys(n.Map, n.Key) && (n.X == nil || is(n.X, types.Integer(8, n.Map.Value.Signed)))
	case *checked.If:
		return is(n.Cond, types.BoolType)
	case *checked.ForRange:
		return holds(n.Var, n.Start.Type()) && is(n.End, n.Var.Type)
	case *checked.Call:
		return n.Map == nil || slices.Contains(maps, n.Map)
	}
	return true
}
