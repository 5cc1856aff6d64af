// Package flow finds the user stacks on whose values a script depends.
//
// A stack that user space finishes has a provisional identity in the kernel, which equals no
// other. That is enough to print it, or to add to its row. It is not enough to compare it, to
// measure it, or to find its row again. So the analysis starts from the places that do those
// things, and goes backwards to each ustack whose value can arrive there.
//
// A stack travels through cells: a variable, the keys of a map, or its values. Order and
// conditions are ignored, and so is which member of a tuple holds it.
package flow

import (
	"slices"

	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// A Stack is all the mentions of ustack, with one mode and limit, in one probe.
type Stack struct {
	Probe *checked.Probe
	types.Stack
}

// The cells, beside Stack and *checked.Var.
type (
	keysOf   struct{ *checked.Map }
	valuesOf struct{ *checked.Map }
	// decision takes every stack that the script depends on, and storage every one that a map keeps.
	decision struct{}
	storage  struct{}
)

type cell = any

// A Result is a set of stacks, and of the maps that they pass through.
type Result map[cell]bool

// Has reports whether a stack is in the set.
func (r Result) Has(stack Stack) bool { return r[stack] }

// Gains reports whether a map's keys or values are in the set, and were not in an earlier one.
func (r Result) Gains(earlier Result, m *checked.Map) bool {
	return r[keysOf{m}] && !earlier[keysOf{m}] || r[valuesOf{m}] && !earlier[valuesOf{m}]
}

// Any reports whether a test holds for a stack of the set.
func (r Result) Any(test func(Stack) bool) bool {
	for c := range r {
		if stack, ok := c.(Stack); ok && test(stack) {
			return true
		}
	}
	return false
}

// Analyse returns the stacks that the probes depend on, and those that they store in maps.
func Analyse(probes []*checked.Probe) (decisive, stored Result) {
	g := graph{
		sources: map[cell][]cell{}, keys: map[*checked.Map][]cell{}, constants: map[*checked.Map]uint64{},
		sought: map[*checked.Map]bool{}, added: map[*checked.Map]bool{},
	}
	for _, g.probe = range probes {
		walk.Each(g.probe.Body, func(node walk.Node) bool {
			g.addValues(node)
			g.addKey(node)
			return true
		})
	}
	for m, keys := range g.keys {
		if _, assigned := g.constants[m]; g.sought[m] || assigned && g.added[m] {
			g.flow(decision{}, keys...)
		}
	}
	return g.reaching(decision{}), g.reaching(storage{})
}

type graph struct {
	probe *checked.Probe
	// sources has the cells from which a stack can get to each cell.
	sources map[cell][]cell
	// keys has the cells of every key that a map is given.
	keys map[*checked.Map][]cell
	// sought has the maps in which it matters which row a key has, and added those with ++ or +=.
	sought, added map[*checked.Map]bool
	// constants has the last constant that was assigned to a map's rows.
	constants map[*checked.Map]uint64
}

func (g *graph) flow(to cell, from ...cell) { g.sources[to] = append(g.sources[to], from...) }

func (g *graph) reaching(goal cell) Result {
	found := Result{}
	for pending := []cell{goal}; len(pending) > 0; pending = pending[1:] {
		if next := pending[0]; !found[next] {
			found[next], pending = true, append(pending, g.sources[next]...)
		}
	}
	return found
}

// Printers hand their arguments to user space, which knows every stack's frames and every cgroup's names.
var Printers = []checked.Intrinsic{checked.Printf, checked.Errorf, checked.Warnf, checked.Cat, checked.System, checked.Print, checked.Span}

// addValues notes where a node puts its operands, but for a map's key.
func (g *graph) addValues(node walk.Node) {
	switch n := node.(type) {
	case *checked.Assign:
		g.flow(n.Var, g.cells(n.X)...)
	case *checked.MapSet:
		g.flow(valuesOf{n.Map}, g.cells(n.X)...)
		g.flow(storage{}, valuesOf{n.Map})
	case *checked.ForMap:
		g.flow(n.Var, keysOf{n.Map}, valuesOf{n.Map})
	case *checked.Compare:
		g.flow(decision{}, g.cells(n.X, n.Y)...)
	case *checked.Address:
		g.flow(decision{}, g.cells(&checked.VarRef{Typed: checked.Typed{T: n.Var.Type}, Var: n.Var})...)
	case *checked.Convert:
		g.cast(n.X, n.T)
	case *checked.Reinterpret:
		g.cast(n.X, n.T)
	case *checked.Call:
		if n.Fn == checked.Find {
			g.flow(n.Var, valuesOf{n.Map})
		} else if n.Map == nil && !slices.Contains(Printers, n.Fn) {
			g.flow(decision{}, g.cells(n.Args...)...)
		}
	}
}

func (g *graph) cast(x checked.Expr, to *types.Type) {
	if !hasStack(to) {
		g.flow(decision{}, g.cells(x)...)
	}
}

// addKey notes how a node uses a map. Rows that only accumulate can be merged later, and so can
// rows that all have one value. With any other use, one stack must have one row.
func (g *graph) addKey(node walk.Node) {
	m, inserts := walk.Map(node)
	var key []checked.Expr
	sought := true
	switch n := node.(type) {
	case *checked.Aggregate:
		key, sought = []checked.Expr{n.Key}, false
	case *checked.MapAdd:
		key, sought, g.added[m] = []checked.Expr{n.Key}, n.T.Kind != types.Void, true
	case *checked.MapSet:
		key = []checked.Expr{n.Key}
		if constant, ok := n.X.(*checked.Const); ok {
			last, assigned := g.constants[m]
			sought, g.constants[m] = assigned && last != constant.Value, constant.Value
		}
	case *checked.MapGet:
		key = []checked.Expr{n.Key}
	case *checked.Call:
		if m == nil || n.Fn == checked.PrintMap || n.Fn == checked.Clear || n.Fn == checked.Zero {
			return
		}
		key = n.Args
	case *checked.ForMap:
	default:
		return
	}
	if inserts {
		g.flow(keysOf{m}, g.cells(key...)...)
		g.flow(storage{}, keysOf{m})
	}
	g.keys[m], g.sought[m] = append(append(g.keys[m], keysOf{m}), g.cells(key...)...), g.sought[m] || sought
}

// cells returns where the stacks in the values of some expressions come from.
func (g *graph) cells(list ...checked.Expr) (found []cell) {
	for _, expr := range list {
		if expr == nil || !hasStack(expr.Type()) {
			continue
		}
		var operands []checked.Expr
		switch x := expr.(type) {
		case *checked.Call:
			found = append(found, Stack{g.probe, x.T.Stack})
		case *checked.VarRef:
			found = append(found, x.Var)
		case *checked.MapGet:
			found = append(found, valuesOf{x.Map})
		case *checked.Cond:
			operands = []checked.Expr{x.Then, x.Else}
		case *checked.Block:
			operands = []checked.Expr{x.Result}
		case *checked.Compose:
			operands = x.Parts
		case *checked.Part:
			operands = []checked.Expr{x.X}
		case *checked.Convert:
			operands = []checked.Expr{x.X}
		case *checked.Reinterpret:
			operands = []checked.Expr{x.X}
		}
		found = append(found, g.cells(operands...)...)
	}
	return found
}

func hasStack(t *types.Type) bool {
	if t.Kind == types.Tuple || t.Kind == types.Record {
		return slices.ContainsFunc(t.Fields(), func(f types.Field) bool { return hasStack(f.Type) })
	}
	return t.Kind == types.UStack
}
