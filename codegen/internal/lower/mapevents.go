package lower

// print, clear and zero of a map are events that the runtime performs.

import (
	"golang.org/x/sys/unix"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

var mapActions = map[checked.Intrinsic]plan.Action{checked.PrintMap: plan.PrintMap, checked.Clear: plan.ClearMap, checked.Zero: plan.ZeroMap}

func (l *lowerer) mapAction(call *checked.Call) {
	if m := l.Maps[call.Map]; call.Fn == checked.PrintMap && l.printedEarly[call.Map] && isOneValue(m) {
		l.printRow(call, m)
		return
	}
	l.mapActions(call, mapActions[call.Fn])
}

// isOneValue reports whether a map is one row that programs can find.
func isOneValue(m *layout.Map) bool {
	return m.Key == nil && !m.Accumulated && m.Buckets == 1 && m.Kind != plan.TimeSeries
}

// printRow sends a map's value along, for the sake of "print(@n); @n = 0;".
func (l *lowerer) printRow(call *checked.Call, m *layout.Map) {
	value, done := l.temporary(m.ValueSize), new(ir.Block)
	l.withRow(m, l.key(m, nil, ir.Value{}), func(cell ir.Value) { l.copy(value, cell, m.ValueSize) }, func() { l.zero(value, m.ValueSize) })
	event := l.newEvent(&plan.Event{Action: plan.PrintRow, Span: call.At, Map: m.Map, Div: uint64(l.scalar(call.Args[1]).N)}, types.ArrayOf(types.Uint8, m.ValueSize))
	l.put(event, fillWith(event, []writer{l.copier(value, m.ValueSize)}), func() {
		l.mapActions(call, plan.PrintMap)
		l.Jump(done)
	}, func() ir.Value { return ir.Const(unix.BPF_RB_FORCE_WAKEUP) })
	l.Enter(done)
}

// mapActions sends the event of a call, and of the action that follows it if that is another.
func (l *lowerer) mapActions(call *checked.Call, last plan.Action) {
	m := l.Maps[call.Map]
	event := &plan.Event{Action: mapActions[call.Fn], Then: plan.PrintMap, Map: m.Map}
	if event.Action == plan.PrintMap {
		event.Top, event.Div, event.Then = uint64(l.scalar(call.Args[0]).N), uint64(l.scalar(call.Args[1]).N), last
	}
	l.sendControl(event, types.Uint64, l.endGeneration(call.Map, last))
}

// maxLookAhead keeps the search for a print's clear linear in the size of the script.
const maxLookAhead = 64

// printAndReset lowers a print of a map together with the clear or zero that follows it,
// which it returns. If there is none, it does nothing and returns nil.
func (l *lowerer) printAndReset(stmt checked.Stmt, following []checked.Stmt) checked.Stmt {
	first := calledBy(stmt)
	if first == nil || first.Fn != checked.PrintMap || !l.Maps[first.Map].HasGenerations() {
		return nil
	}
	for _, next := range following[:min(len(following), maxLookAhead)] {
		if call := calledBy(next); call != nil && call.Map == first.Map && (call.Fn == checked.Clear || call.Fn == checked.Zero) {
			l.mapActions(first, mapActions[call.Fn])
			return next
		}
		if walk.Any(next, func(node walk.Node) bool { m, _ := walk.Map(node); return m == first.Map || mayLeave(node) }) {
			break
		}
	}
	return nil
}

// mayLeave reports whether the node can keep the statements after it from running.
func mayLeave(node walk.Node) bool {
	switch node.(type) {
	case *checked.Return, *checked.Break, *checked.Continue:
		return true
	}
	return false
}

func calledBy(stmt checked.Stmt) *checked.Call {
	if eval, ok := stmt.(*checked.Eval); ok {
		call, _ := eval.X.(*checked.Call)
		return call
	}
	return nil
}
