package lower

// The loops of a script. Those over a range, and while, run in a machine: see machine.go.

import (
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
)

// loop says where break and continue go.
type loop struct{ exit, next *ir.Block }

func (l *lowerer) while(s *checked.While) {
	l.loopInMachine(s, func(l *lowerer) {
		body := new(ir.Block)
		l.scoped(func() { l.branch(s.Cond, body, l.loop.exit) })
		l.Enter(body)
		l.statements(s.Body)
	})
}

func (l *lowerer) forRange(s *checked.ForRange) {
	first, last := l.scalar(s.Start), l.scalar(s.End)
	next, end := l.reserveScratch(layout.WordSize), l.reserveScratch(layout.WordSize)
	l.Store(l.addressOf(next), layout.WordSize, first)
	l.Store(l.addressOf(end), layout.WordSize, last)
	l.loopInMachine(s, func(l *lowerer) {
		index := l.Load(l.addressOf(next), layout.WordSize)
		l.JumpIf(ir.Ge.Signed(s.Var.Type.Signed), index, l.Load(l.addressOf(end), layout.WordSize), l.loop.exit)
		l.Store(l.addressOf(next), layout.WordSize, l.Binary(ir.Add, index, ir.Const(1)))
		l.setVariable(s.Var, index)
		l.statements(s.Body)
	})
}

// A watchdog times an outermost loop, with all those in it.
type watchdog struct {
	// turns counts those of all the loops since the clock was read. Until it first is, deadline is zero.
	turns, deadline home
	// endless is the address of a word that is 1 for good once the loop has been stopped.
	endless ir.Value
}

// overdue is the deadline of a loop that has been stopped.
var overdue = ir.Const(1)

// runLoops surrounds the code that calls the functions of some loops.
func (l *lowerer) runLoops(loops walk.Node, build func()) {
	l.passingOnReturn(func() {
		if l.watchdog != nil {
			build()
			return
		}
		// Without the helper, a machine has no context to give to the walker. With it, one may not make ustack's tail calls.
		if l.limits.Flattening >= StacksAhead || !l.Host.Has(features.Loop) {
			l.walkStacksAhead(loops, checked.UStack, checked.KStack)
		} else {
			l.walkStacksAhead(loops, checked.UStack)
		}
		w := &watchdog{l.reserveScratch(layout.WordSize), l.reserveScratch(layout.WordSize), address(l.State.NewWord())}
		l.Store(l.addressOf(w.turns), layout.WordSize, ir.Value{})
		l.Store(l.addressOf(w.deadline), layout.WordSize, ir.Value{})
		l.watchdog = w
		build()
		l.callerState = callerState{}
		l.Rarely(ir.Eq, l.Load(l.addressOf(w.deadline), layout.WordSize), overdue, func() {
			l.Store(w.endless, layout.WordSize, ir.Const(1))
			l.AtomicAdd(l.newLoss(plan.LoopTooSlow, l.span, nil), ir.Const(1))
		})
	})
}

// untimedTurns is how many turns pass between two looks at the clock.
const untimedTurns = 1024

// countTurn does nothing outside loops.
func (l *lowerer) countTurn() {
	if l.watchdog != nil {
		turns := l.addressOf(l.watchdog.turns)
		l.Store(turns, layout.WordSize, l.Binary(ir.Add, l.Load(turns, layout.WordSize), ir.Const(1)))
	}
}

// stopIfOverdue looks at the clock, if enough turns have been counted since the last time.
func (l *lowerer) stopIfOverdue(end *ir.Block) {
	turns, deadline := l.addressOf(l.watchdog.turns), l.addressOf(l.watchdog.deadline)
	l.Rarely(ir.Gt, l.Load(turns, layout.WordSize), ir.Const(untimedTurns), func() {
		now := l.Helper(asm.FnKtimeGetNs)
		l.If(ir.Eq, l.Load(deadline, layout.WordSize), ir.Value{}, func() {
			forfeited := l.Binary(ir.Mul, l.Load(l.watchdog.endless, layout.WordSize), ir.Const(int64(plan.LoopTime-plan.EndlessLoopTime)))
			l.Store(deadline, layout.WordSize, l.Binary(ir.Add, now, l.Binary(ir.Sub, ir.Const(int64(plan.LoopTime)), forfeited)))
		})
		l.If(ir.Ge, now, l.Load(deadline, layout.WordSize), func() {
			// The count stays as it is, so the loops around this one stop at their next turn.
			l.Store(deadline, layout.WordSize, overdue)
			l.Jump(end)
		})
		l.Store(turns, layout.WordSize, ir.Value{})
	})
}

func (l *lowerer) canIterateKeys(what string) bool {
	if !l.Host.Has(features.ForEachKey) {
		l.fail("%s needs the kernel's for_each_map_elem helper, of Linux 5.13", what)
		return false
	}
	return true
}

// forMap takes a function even within a machine, if there is a call to spare.
func (l *lowerer) forMap(s *checked.ForMap) {
	if !l.canIterateKeys("A loop over a map") {
		return
	}
	m := l.Maps[s.Map]
	if l.limits.Flattening >= MapsInMachines && l.depth > 0 {
		l.forMapInMachine(s, m)
		return
	}
	l.runLoops(s, func() {
		l.forEachRow(m, func(l *lowerer, key, cell ir.Value) {
			l.stopIfOverdue(l.loop.exit)
			l.entry(m, s.Var.Type, key, cell)(l.addressOf(l.homes[s.Var]), exact)
			l.statements(s.Body)
		})
	})
}

// forEachRow builds a loop over the rows of a map's present generation.
func (l *lowerer) forEachRow(m *layout.Map, visit func(l *lowerer, key, cell ir.Value)) {
	stopped, skipOthers := l.reserveScratch(layout.WordSize), l.presentRows(m)
	body := l.callback(4, func(l *lowerer, params []ir.Value) {
		l.countTurn()
		skipOthers(l, params[1], l.loop.next)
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
