package lower

import (
	"fmt"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
)

// A loop's body becomes a function that a helper calls back, so that the verifier checks it
// once. A kernel without that helper gets a plain loop, which it checks turn by turn: there
// a loop stops, with a warning, after as many turns as the verifier can be expected to follow.

const (
	// maxHelperTurns is the kernel's BPF_MAX_LOOPS.
	maxHelperTurns = 1 << 23
	// maxFrames is the most functions in a chain of calls, and the others are how many of
	// them the C libraries take.
	maxFrames, walkerFrames, searchFrames, compareFrames = 8, 6, 5, 3
)

// loop says where break and continue go.
type loop struct {
	exit, next *ir.Block
	// plainTurns is the bound of every loop in the present nest of plain loops, or 0.
	plainTurns int
}

// isCallback reports whether the node may need a function that a helper calls back.
func (l *lowerer) isCallback(node walk.Node) bool {
	switch n := node.(type) {
	case *checked.ForMap:
		return true
	case *checked.Call:
		return n.Fn == checked.MapLen
	}
	return walk.IsLoop(node) && l.Host.Has(features.Loop)
}

// isPlain reports whether a loop must do without a function.
func (l *lowerer) isPlain(node walk.Node) bool {
	return !l.isCallback(node) || !l.hasFrameFor(node) || len(l.Funcs) >= maxFunctions
}

// hasFrameFor reports whether code can be one more call deep.
func (l *lowerer) hasFrameFor(node walk.Node) bool {
	needed := compareFrames
	switch {
	case walk.Calls(node, checked.UStack, checked.KStack):
		needed = walkerFrames
	case walk.Calls(node, checked.StrStr, checked.USym):
		needed = searchFrames
	}
	return l.depth+2+mapLoopsIn(node)+needed <= maxFrames
}

// mapLoopsIn returns how deep loops over maps nest inside a loop. They must be functions.
func mapLoopsIn(outer walk.Node) (depth int) {
	walk.Each(outer, func(node walk.Node) bool {
		if _, overMap := node.(*checked.ForMap); overMap && node != outer {
			depth = max(depth, 1+mapLoopsIn(node))
			return false
		}
		return true
	})
	return depth
}

func (l *lowerer) makeEnvironment() {
	l.environment = l.temporary(2 * layout.WordSize)
	l.Store(l.environment, layout.WordSize, l.context)
	l.Store(l.environment.Plus(layout.WordSize), layout.WordSize, l.scratch)
	l.returned = l.reserveScratch(2 * layout.WordSize)
	l.Store(l.addressOf(l.returned), layout.WordSize, ir.Value{})
}

// callback builds the function of a loop, whose last parameter is the environment. Break
// leads through stopping.
func (l *lowerer) callback(paramCount int, turn func(l *lowerer, params []ir.Value), stopping func(l *lowerer)) ir.Value {
	f := l.newFunction(l.uniqueName("loop"), l.span)
	params := make([]ir.Value, paramCount)
	for i := range params {
		params[i] = f.Param()
	}
	f.depth, f.frameRoom, f.environment = l.depth+1, nestedFrameBytes/2, params[paramCount-1]
	f.useScratch(f.Load(f.environment.Plus(layout.WordSize), layout.WordSize))
	f.context = f.Track(f.Load(f.environment, layout.WordSize))
	exit, next := new(ir.Block), new(ir.Block)
	f.loop = loop{exit: exit, next: next}
	f.finish = func(result ir.Value) {
		f.Store(f.addressOf(f.returned), layout.WordSize, ir.Const(1))
		f.Store(f.addressOf(f.returned).Plus(layout.WordSize), layout.WordSize, result)
		f.Jump(exit)
	}
	f.scoped(func() { turn(f, params) })
	f.Enter(next)
	f.Return(ir.Const(0))
	f.Enter(exit)
	if stopping != nil {
		stopping(f)
	}
	f.Return(ir.Const(1))
	return ir.Value{Kind: ir.Function, Name: f.Func.Name}
}

// passOnReturn goes on with a return statement that ended the loop's function.
func (l *lowerer) passOnReturn(node walk.Node) {
	if walk.Any(node, func(n walk.Node) bool { _, ok := n.(*checked.Return); return ok }) {
		returned := l.addressOf(l.returned)
		l.If(ir.Ne, l.Load(returned, layout.WordSize), ir.Value{}, func() {
			l.finish(l.Load(returned.Plus(layout.WordSize), layout.WordSize))
		})
	}
}

func (l *lowerer) warnOfTurns(turns int, reason string) {
	l.warn(fmt.Sprintf("The loop was stopped after %d turns, %s.", turns, reason))
}

// helperLoop runs turn count times, with the number of the turn.
func (l *lowerer) helperLoop(node walk.Node, count ir.Value, turn func(l *lowerer, index ir.Value)) {
	body := l.callback(2, func(l *lowerer, params []ir.Value) { turn(l, l.Extend(params[0], 4, false)) }, nil)
	turns := l.Helper(asm.FnLoop, l.Clamp(count, maxHelperTurns), body, l.environment, ir.Value{})
	if !count.IsConst() || uint64(count.N) > maxHelperTurns {
		l.Rarely(ir.Eq, l.Extend(turns, 4, false), ir.Const(maxHelperTurns), func() {
			l.If(ir.Gt, count, ir.Const(maxHelperTurns), func() { l.warnOfTurns(maxHelperTurns, "the most that the kernel allows") })
		})
	}
	l.passOnReturn(node)
}

func (l *lowerer) while(s *checked.While) {
	test := func(l *lowerer) {
		body := new(ir.Block)
		l.scoped(func() { l.branch(s.Cond, body, l.loop.exit) })
		l.Enter(body)
	}
	if l.isPlain(s) {
		l.plainLoop(s, func(ir.Value) { test(l) }, func(ir.Value) { l.statements(s.Body) })
		return
	}
	l.helperLoop(s, ir.Const(-1), func(l *lowerer, _ ir.Value) {
		test(l)
		l.statements(s.Body)
	})
}

func (l *lowerer) forRange(s *checked.ForRange) {
	start, end := l.scalar(s.Start), l.scalar(s.End)
	ascends := ir.Lt.Signed(s.Var.Type.Signed)
	l.If(ascends, start, end, func() {
		count := l.Binary(ir.Sub, end, start)
		if l.isPlain(s) {
			l.plainLoop(s, func(index ir.Value) { l.JumpIf(ir.Ge, index, count, l.loop.exit) }, func(index ir.Value) {
				l.setVariable(s.Var, l.Binary(ir.Add, start, index))
				l.statements(s.Body)
			})
			return
		}
		first := l.reserveScratch(layout.WordSize)
		l.Store(l.addressOf(first), layout.WordSize, start)
		l.helperLoop(s, count, func(l *lowerer, index ir.Value) {
			l.setVariable(s.Var, l.Binary(ir.Add, l.Load(l.addressOf(first), layout.WordSize), index))
			l.statements(s.Body)
		})
	})
}

func (l *lowerer) canVisitKeys(what string) bool {
	if !l.Host.Has(features.ForEachKey) {
		l.fail("%s needs the kernel's for_each_map_elem helper, of Linux 5.13", what)
		return false
	}
	return true
}

// forMap has no plain form, so it is left to the kernel to say whether its calls nest too deeply.
func (l *lowerer) forMap(s *checked.ForMap) {
	if !l.canVisitKeys("A loop over a map") {
		return
	}
	m, fields := l.Maps[s.Map], s.Var.Type.Fields()
	l.visitRows(m, func(l *lowerer, key, cell ir.Value) {
		entry := l.compose(s.Var.Type, []writer{l.resized(key, m.Key, fields[0].Type), l.cellValue(m, cell, fields[1].Type)})
		entry(l.addressOf(l.homes[s.Var]), exact)
		l.statements(s.Body)
	})
	l.passOnReturn(s)
}

// visitRows builds a loop over the rows of a map's present generation.
func (l *lowerer) visitRows(m *layout.Map, visit func(l *lowerer, key, cell ir.Value)) {
	stopped := l.reserveScratch(layout.WordSize)
	body := l.callback(4, func(l *lowerer, params []ir.Value) {
		l.skipOldGeneration(m, params[1], l.loop.next)
		visit(l, params[1], params[2])
	}, func(l *lowerer) { l.Store(l.addressOf(stopped), layout.WordSize, ir.Const(1)) })

	l.Store(l.addressOf(stopped), layout.WordSize, ir.Value{})
	l.Helper(asm.FnForEachMapElem, kernelMap(m.Main), body, l.environment, ir.Value{})
	l.ifSpilled(m, func() {
		l.If(ir.Eq, l.Load(l.addressOf(stopped), layout.WordSize), ir.Value{}, func() {
			l.Helper(asm.FnForEachMapElem, kernelMap(m.Spare), body, l.environment, ir.Value{})
		})
	})
}
