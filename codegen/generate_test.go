package codegen_test

import (
	"math"
	"math/rand/v2"

	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/probe"
	"sonde/lang/types"
)

var integers = []*types.Type{
	types.Int8, types.Int16, types.Int32, types.Int64, types.Uint8, types.Uint16, types.Uint32, types.Uint64,
}

// A generator makes random programs. Their numbers pass through a map, where neither the
// optimiser nor the verifier can see them.
type generator struct {
	*rand.Rand
	table *checked.Map
	// all has every variable, and visible those that may be used here.
	all, visible []*checked.Var
	loops        int
}

const tableKeys = 8

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func typed(t *types.Type) checked.Typed { return checked.Typed{T: t} }

func constant(t *types.Type, value uint64) checked.Expr {
	return &checked.Const{Typed: typed(t), Value: extend(value, t)}
}

func convert(t *types.Type, x checked.Expr) checked.Expr {
	return &checked.Convert{Typed: typed(t), X: x}
}

func reference(v *checked.Var) checked.Expr { return &checked.VarRef{Typed: typed(v.Type), Var: v} }

func printing(x checked.Expr) checked.Stmt {
	return &checked.Eval{X: &checked.Call{Typed: typed(types.VoidType), Fn: checked.Print, Args: []checked.Expr{x}}}
}

func beginProgram(vars []*checked.Var, body []checked.Stmt, maps ...*checked.Map) *checked.Program {
	begin := &checked.Probe{Kind: probe.Begin, Targets: make([]probe.Target, 1), Vars: vars, Body: body}
	return &checked.Program{Config: config.Default(), Maps: maps, Probes: []*checked.Probe{begin}}
}

func randomProgram(seed uint64) *checked.Program {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.table = &checked.Map{Name: "@", Key: types.Uint64, Value: types.Int64, ReadBack: true, Assigned: true, MaxEntries: tableKeys}
	var body []checked.Stmt
	for key := range uint64(tableKeys - 1) {
		body = append(body, &checked.MapSet{Map: g.table, Key: constant(types.Uint64, key), X: constant(types.Int64, g.number())})
	}
	// From few enough variables for the registers to more than the frame holds.
	for range pick(g, 2, 6, 16, 48) {
		t := pick(g, integers...)
		value := g.integer(t, 1)
		body = append(body, &checked.Assign{Var: g.declare(t), X: value})
	}
	body = append(body, g.statements(6, 3)...)
	for _, v := range g.visible {
		body = append(body, printing(reference(v)))
	}
	return beginProgram(g.all, body, g.table)
}

func (g *generator) declare(t *types.Type) *checked.Var {
	v := &checked.Var{Type: t, Addressed: g.IntN(12) == 0}
	g.all, g.visible = append(g.all, v), append(g.visible, v)
	return v
}

func (g *generator) number() uint64 {
	edge := pick[uint64](g, 0, 1, 1<<7, 1<<8, 1<<15, 1<<16, 1<<31, 1<<32, 1<<63, math.MaxUint64)
	return pick(g, edge, edge-1, -edge, g.Uint64N(70), g.Uint64(), g.Uint64()>>g.IntN(64))
}

// below returns an unknown number below a power of two.
func (g *generator) below(limit uint64, depth int) checked.Expr {
	return &checked.Binary{Typed: typed(types.Uint64), Op: checked.And, X: g.integer(types.Uint64, depth), Y: constant(types.Uint64, limit-1)}
}

func (g *generator) integer(t *types.Type, depth int) checked.Expr {
	switch choice := g.IntN(16); {
	case depth == 0 && (choice < 4 || len(g.visible) == 0):
		return constant(t, g.number())
	case depth == 0:
		return convert(t, reference(pick(g, g.visible...)))
	case choice < 8:
		wide := pick(g, types.Int64, types.Uint64)
		op := pick(g, checked.Add, checked.Sub, checked.Mul, checked.Div, checked.Mod, checked.And, checked.Or, checked.Xor, checked.Shl, checked.Shr)
		return convert(t, &checked.Binary{Typed: typed(wide), Op: op, X: g.integer(wide, g.IntN(depth)), Y: g.integer(wide, depth-1)})
	case choice < 11:
		return convert(t, &checked.MapGet{Typed: typed(types.Int64), Map: g.table, Key: g.below(tableKeys, depth-1)})
	case choice == 11:
		return convert(t, &checked.MapAdd{Typed: typed(types.Int64), Map: g.table, Key: g.below(tableKeys, 0), Delta: g.integer(types.Int64, depth-1)})
	case choice == 12:
		return &checked.Cond{Typed: typed(t), If: g.condition(depth - 1), Then: g.integer(t, depth-1), Else: g.integer(t, depth-1)}
	case choice == 13:
		return convert(t, g.condition(depth-1))
	case choice == 14 && len(g.visible) > 0:
		return &checked.Block{Typed: typed(t), Stmts: []checked.Stmt{g.assignment(depth - 1)}, Result: g.integer(t, depth-1)}
	}
	return convert(t, g.integer(pick(g, integers...), depth-1))
}

func (g *generator) condition(depth int) checked.Expr {
	if depth > 0 && g.IntN(3) == 0 {
		otherwise := pick(g, constant(types.BoolType, 0), constant(types.BoolType, 1), g.condition(depth-1))
		return &checked.Cond{Typed: typed(types.BoolType), If: g.condition(depth - 1), Then: g.condition(depth - 1), Else: otherwise}
	}
	t, op := pick(g, integers...), pick(g, checked.Eq, checked.Ne, checked.Lt, checked.Le, checked.Gt, checked.Ge)
	return &checked.Compare{Typed: typed(types.BoolType), Op: op, X: g.integer(t, depth), Y: g.integer(t, depth)}
}

func (g *generator) assignment(depth int) checked.Stmt {
	v := pick(g, g.visible...)
	return &checked.Assign{Var: v, X: g.integer(v.Type, depth)}
}

func (g *generator) statements(count, depth int) []checked.Stmt {
	var list []checked.Stmt
	for range count {
		list = append(list, g.statement(depth))
	}
	return list
}

func (g *generator) statement(depth int) checked.Stmt {
	switch choice := g.IntN(12); {
	case choice < 2 && depth > 0:
		return &checked.If{Cond: g.condition(2), Then: g.statements(2, depth-1), Else: g.statements(g.IntN(3), depth-1)}
	case choice < 4 && depth > 0 && g.loops < 2:
		return g.loop(depth - 1)
	case choice == 4 && g.loops > 0:
		leave := pick[checked.Stmt](g, &checked.Break{}, &checked.Continue{}, &checked.Break{}, &checked.Continue{}, &checked.Return{})
		return &checked.If{Cond: g.condition(1), Then: []checked.Stmt{leave}}
	case choice == 5:
		return &checked.MapSet{Map: g.table, Key: g.below(tableKeys, 1), X: g.integer(types.Int64, 2)}
	case choice == 6:
		return printing(g.integer(pick(g, integers...), 5))
	}
	return g.assignment(3)
}

// loop makes one of at most two turns, which any kernel completes.
func (g *generator) loop(depth int) checked.Stmt {
	outer := len(g.visible)
	g.loops++
	defer func() { g.loops, g.visible = g.loops-1, g.visible[:outer] }()
	if g.IntN(2) == 0 {
		t := pick(g, integers...)
		start, end := convert(t, g.below(2, 0)), constant(t, 2)
		return &checked.ForRange{Start: start, End: end, Var: g.declare(t), Body: g.statements(3, depth)}
	}
	left := &checked.Var{Type: types.Uint64}
	g.all = append(g.all, left)
	one := constant(types.Uint64, 1)
	countDown := &checked.Assign{Var: left, X: &checked.Binary{Typed: typed(types.Uint64), Op: checked.Sub, X: reference(left), Y: one}}
	return &checked.Eval{X: &checked.Block{Typed: typed(types.VoidType), Stmts: []checked.Stmt{
		&checked.Assign{Var: left, X: constant(types.Uint64, 2)},
		&checked.While{
			Cond: &checked.Compare{Typed: typed(types.BoolType), Op: checked.Ge, X: reference(left), Y: one},
			Body: append([]checked.Stmt{countDown}, g.statements(3, depth)...),
		},
	}}}
}
