package lower

// A nest of loops becomes one function with no loop in it: a machine, which the verifier checks
// once, however many turns it takes. Where a loop would jump back to its head, the machine notes
// that head's number in scratch memory and returns. It is called until it says stop, and each
// time jumps forward to the head that it noted:
//
//	for (A) { B; for (C) { D } E }        goto the head in state
//	                                      1: if (!A) { state = ended; return stop }  B
//	                                      2: if (C) { D; state = 2; return goOn }
//	                                         E; state = 1; return goOn
//
// So a nest takes the same few calls of the kernel's eight, however deep it is. drive.go does the calling.

import (
	"slices"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
)

// ended is the state of a machine that has nothing left to do.
var ended = ir.Const(-1)

// A machine is the function that is being built for a nest.
type machine struct {
	state home
	// heads starts with the block where the machine begins.
	heads []*ir.Block
}

// loopInMachine builds a loop, and a machine for it unless it is in one.
// A turn must jump to the loop's exit if the loop is over.
func (l *lowerer) loopInMachine(node walk.Node, turn func(l *lowerer)) {
	if l.machine == nil {
		l.runMachine(node, func(l *lowerer) { l.loopInMachine(node, turn) })
		return
	}
	outer, head, number := l.loop, new(ir.Block), len(l.machine.heads)
	l.loop, l.machine.heads = loop{exit: new(ir.Block), next: new(ir.Block)}, append(l.machine.heads, head)
	l.Enter(head)
	l.scoped(func() { turn(l) })
	l.Enter(l.loop.next)
	l.Store(l.addressOf(l.machine.state), layout.WordSize, ir.Const(number))
	l.Return(goOn)
	l.Enter(l.loop.exit)
	l.loop = outer
}

// buildMachine fills a function that has only its prologue.
func (l *lowerer) buildMachine(state home, body func(l *lowerer)) {
	start, dispatch, end := new(ir.Block), new(ir.Block), new(ir.Block)
	l.machine = &machine{state: state, heads: []*ir.Block{start}}
	l.returnThrough(end)
	l.countTurn()
	l.stopIfOverdue(end)
	l.Jump(dispatch)
	l.Enter(start)
	firstOwn := ir.Reg(len(l.Func.Tracked))
	l.scoped(func() { body(l) })
	l.Enter(end)
	l.Store(l.addressOf(state), layout.WordSize, ended)
	l.Return(stop)
	l.saveAcrossHeads(firstOwn)

	l.Enter(dispatch)
	l.jumpToHead(l.Load(l.addressOf(state), layout.WordSize), 0, len(l.machine.heads))
	blocks := l.Func.Blocks
	l.Func.Blocks = slices.Concat(blocks[:start.Index], blocks[dispatch.Index:], blocks[start.Index:dispatch.Index])
	for index, block := range l.Func.Blocks {
		block.Index = index
	}
}

// jumpToHead is a binary search.
func (l *lowerer) jumpToHead(number ir.Value, from, to int) {
	if to-from == 1 {
		l.Jump(l.machine.heads[from])
		return
	}
	middle := (from + to) / 2
	l.If(ir.Lt, number, ir.Const(middle), func() { l.jumpToHead(number, from, middle) })
	l.jumpToHead(number, middle, to)
}

// saveAcrossHeads moves to scratch memory each register that is mentioned on both sides of a
// head, as it would not outlast a return. Those below firstOwn are set at each call.
func (l *lowerer) saveAcrossHeads(firstOwn ir.Reg) {
	saved := map[ir.Reg]ir.Value{}
	heads, passed, firstSeen := l.machine.heads, 0, make([]int, len(l.Func.Tracked))
	note := func(reg ir.Reg) {
		switch _, known := saved[reg]; {
		case reg < firstOwn || known:
		case firstSeen[reg] == 0:
			firstSeen[reg] = passed
		case firstSeen[reg] != passed:
			saved[reg] = l.addressOf(l.reserveUnusedWord())
		}
	}
	for _, block := range l.Func.Blocks[heads[0].Index:] {
		if passed < len(heads) && block == heads[passed] {
			passed++
		}
		for _, reg := range block.Mentions() {
			note(reg)
		}
	}
	l.Func.KeepInMemory(saved)
}
