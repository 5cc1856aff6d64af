package lower

// The loops over a map that run in a machine.

import (
	"slices"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// forMapInMachine takes the keys in order. The kernel cannot resume an iteration over a map, so each turn
// goes over all of it for the least key that is still to come.
func (l *lowerer) forMapInMachine(s *checked.ForMap, m *layout.Map) {
	// A bound is a word that says whether there is a key, and then that key.
	last, least := l.reserveScratch(layout.WordSize+m.KeySize), l.reserveScratch(layout.WordSize+m.KeySize)
	l.Store(l.addressOf(last), layout.WordSize, ir.Value{})
	l.loopInMachine(s, func(l *lowerer) {
		l.Store(l.addressOf(least), layout.WordSize, ir.Value{})
		l.forEachRow(m, func(l *lowerer, key, cell ir.Value) {
			l.stopIfOverdue(l.loop.exit)
			skipIf := func(cond ir.Cond, bound ir.Value) {
				l.If(ir.Ne, l.Load(bound, layout.WordSize), ir.Value{}, func() {
					l.JumpIf(cond, l.compareBytes(key, bound.Plus(layout.WordSize), ir.Const(m.KeySize), m.KeySize), ir.Value{}, l.loop.next)
				})
			}
			skipIf(ir.SLe, l.addressOf(last))
			skipIf(ir.SGe, l.addressOf(least))
			l.Store(l.addressOf(least), layout.WordSize, ir.Const(1))
			l.copy(l.addressOf(least).Plus(layout.WordSize), key, m.KeySize)
			l.entry(m, s.Var.Type, key, cell)(l.addressOf(l.homes[s.Var]), exact)
		})
		l.JumpIf(ir.Eq, l.Load(l.addressOf(least), layout.WordSize), ir.Value{}, l.loop.exit)
		l.copy(l.addressOf(last), l.addressOf(least), layout.WordSize+m.KeySize)
		l.statements(s.Body)
	})
}

// iteratesBuckets reports whether the node itself goes over the rows that a histogram or a series has for one key.
func iteratesBuckets(node walk.Node) bool {
	call, ok := node.(*checked.Call)
	return ok && (call.Fn == checked.HasKey || call.Fn == checked.Delete) &&
		slices.Contains([]types.Function{types.Hist, types.LHist, types.TSeries}, call.Map.Value.Aggregation.Function)
}

// forEachBucket runs test with each bucket in a key, and returns 1 if it ever gives 1.
func (l *lowerer) forEachBucket(call *checked.Call, key ir.Value, test func(l *lowerer, key ir.Value) ir.Value) ir.Value {
	m := l.Maps[call.Map]
	tagged, next, result := l.reserveScratch(soughtKeySize(m)), l.reserveScratch(layout.WordSize), l.reserveScratch(layout.WordSize)
	l.copy(l.addressOf(tagged), key, m.KeySize)
	l.Store(l.addressOf(next), layout.WordSize, ir.Value{})
	l.Store(l.addressOf(result), layout.WordSize, ir.Value{})
	l.loopInMachine(call, func(l *lowerer) {
		bucket := l.Load(l.addressOf(next), layout.WordSize)
		l.JumpIf(ir.Ge, bucket, ir.Const(m.Buckets), l.loop.exit)
		l.Store(l.addressOf(next), layout.WordSize, l.Binary(ir.Add, bucket, ir.Const(1)))
		l.tag(m, l.addressOf(tagged), bucket)
		l.If(ir.Ne, test(l, l.addressOf(tagged)), ir.Value{}, func() { l.Store(l.addressOf(result), layout.WordSize, ir.Const(1)) })
	})
	return l.Load(l.addressOf(result), layout.WordSize)
}
