package lower

// A machine is called again and again by a driver: a loop in the function that needs the nest,
// which calls a function with another such loop, and so on, for as many levels as it takes.

import (
	"math"
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
)

const (
	// maxHelperTurns is the kernel's BPF_MAX_LOOPS.
	maxHelperTurns = 1 << 23
	// globalTurns is what the levels of a driver of global functions share. The verifier follows each.
	globalTurns = 1536
	// maxRechecked is how many operations the verifier is given to follow, in all turns of the
	// machines that are not global. About one in ten is a branch, of which it can have 8,192 pending.
	maxRechecked = 60_000
	// unbounded stands for any number of turns. Two levels of the helper have more, which no loop has the time for.
	unbounded = 1 << 45
)

// runMachine builds a machine for some code with loops, and runs it to its end.
func (l *lowerer) runMachine(code walk.Node, body func(l *lowerer)) {
	l.runLoops(code, func() {
		state, number, needed := l.reserveScratch(layout.WordSize), l.machines, 1+l.mostTurns(code)
		l.machines++
		l.Store(l.addressOf(state), layout.WordSize, ir.Value{})
		drive := l.driveGlobal
		switch {
		case l.Host.Has(features.Loop):
			drive = l.driveByHelper
		case slices.Contains(l.limits.WithContext, number):
			drive = l.driveEachTurn
		}
		calls := drive(job{code, func(f *lowerer) { f.buildMachine(state, body) }, state, number, needed})
		if calls < needed {
			l.Rarely(ir.Ne, l.Load(l.addressOf(state), layout.WordSize), ended, func() {
				l.AtomicAdd(l.newLoss(plan.LoopTooLong, l.span, nil), ir.Const(1))
				l.Plan.Losses[len(l.Plan.Losses)-1].Turns = calls
				l.Store(l.watchdog.endless, layout.WordSize, ir.Const(1))
			})
		}
	})
}

// A job is a machine that is yet to be built. Each way to drive one returns the most calls that it makes.
type job struct {
	code   walk.Node
	build  func(f *lowerer)
	state  home
	number int
	// needed is the most calls that the machine can take.
	needed int
}

// mostTurns returns how many turns the loops of one machine can take in all, or unbounded.
func (l *lowerer) mostTurns(code walk.Node) int {
	total := 0.0 // which cannot overflow
	walk.Each(code, func(node walk.Node) bool {
		switch n := node.(type) {
		case *checked.While:
			total += unbounded
		case *checked.ForMap:
			if l.limits.Flattening >= MapsInMachines {
				total += unbounded
			}
		case *checked.ForRange:
			turns := float64(unbounded)
			start, fixedStart := n.Start.(*checked.Const)
			if end, fixedEnd := n.End.(*checked.Const); fixedStart && fixedEnd {
				turns = float64(end.Value - start.Value)
			}
			total += turns*float64(1+l.mostTurns(n.Body)) + float64(l.mostTurns([]checked.Expr{n.Start, n.End}))
		case *checked.Call:
			if iteratesBuckets(n) {
				total += float64(l.Maps[n.Map].Buckets)
			}
		}
		return !walk.IsLoop(node)
	})
	return int(min(total, unbounded))
}

// maxLevels returns how many of its usual levels a driver may have. Each takes a function.
func (l *lowerer) maxLevels(usual int) int {
	switch {
	case l.limits.Flattening >= OneLevel || len(l.functions) >= maxFunctions:
		return 1
	case l.limits.Flattening >= FewerLevels:
		return usual - 1
	}
	return usual
}

// driveByHelper uses bpf_loop.
func (l *lowerer) driveByHelper(j job) (calls int) {
	calls = min(j.needed, maxHelperTurns)
	loop := func(l *lowerer, callee *lowerer) {
		l.Helper(asm.FnLoop, ir.Const(calls), callee.pointer(), l.environment, ir.Value{})
	}
	machine, _ := l.newCallback(2)
	j.build(machine)
	if calls == j.needed || l.maxLevels(2) == 1 {
		loop(l, machine)
		return calls
	}
	round, _ := l.newCallback(2)
	loop(round, machine)
	round.If(ir.Ne, round.Load(round.addressOf(j.state), layout.WordSize), ended, func() { round.Return(goOn) })
	round.Return(stop)
	loop(l, round)
	return calls * calls
}

// driveGlobal is for a kernel without that helper. Its verifier follows each turn of a loop, but
// not into a global function. So the turns of the levels multiply, while its work only adds up.
func (l *lowerer) driveGlobal(j job) (calls int) {
	first, callee := len(l.functions), l.newGlobal()
	if walk.Any(j.code, iteratesMap) {
		callee.makeEnvironment(ir.Value{})
	}
	j.build(callee)
	if !l.passContext(l.functions[first:]) {
		l.WithContext = append(l.WithContext, j.number)
	}
	levels, turns := 1, j.needed
	for turns > globalTurns/levels && levels < l.maxLevels(3) {
		levels++
		turns = int(math.Pow(float64(j.needed), 1/float64(levels))) + 1
	}
	turns = min(turns, globalTurns/levels)
	for calls = turns; levels > 1; levels, calls = levels-1, calls*turns {
		round := l.newCallee()
		round.Func.Global = true
		round.Return(round.callUntilStopped(turns, callee, round.Param()))
		callee = round
	}
	l.callUntilStopped(turns, callee, l.slotIndex())
	return calls
}

// driveEachTurn is for a machine that cannot be global, since it needs the context.
// The verifier checks all of it again at each call. The calls are written out: in a loop it would
// forget the states that it has seen, and follow each branch through all the turns that remain.
func (l *lowerer) driveEachTurn(j job) (calls int) {
	before := l.verifierCost()
	machine, _ := l.newCallback(1)
	machine.checkedEachTurn = true
	j.build(machine)
	each := l.verifierCost() - before
	calls = min(j.needed, max(1, maxRechecked/len(l.limits.WithContext)/each))
	l.rechecked += (calls - 1) * each
	stopped := new(ir.Block)
	for range calls {
		l.JumpIf(ir.Ne, l.Call(machine.Func.Name, l.environment), goOn, stopped)
	}
	l.Enter(stopped)
	return calls
}

// callUntilStopped returns the last call's result. The way out of its loop is the one that the
// verifier takes first, so that it does not keep a branch pending for each turn.
func (l *lowerer) callUntilStopped(turns int, callee *lowerer, argument ir.Value) ir.Value {
	left, head, exit := l.Track(l.Copy(ir.Const(turns))), new(ir.Block), new(ir.Block)
	l.Enter(head)
	result := l.Call(callee.Func.Name, argument)
	l.Set(left, l.Track(l.Binary(ir.Sub, left, ir.Const(1))))
	l.JumpIf(ir.Eq, left, ir.Value{}, exit)
	l.Branch(ir.Eq, result, goOn, head, exit)
	l.Enter(exit)
	return result
}
