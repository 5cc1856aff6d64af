package lower

// A stack that an event may name more than once is kept in a variable, which is notWalked until the
// first walk. So the event takes one walk, or one snapshot, and the stack equals itself.

import (
	"slices"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// notWalked is no identity. Zero is one: the empty stack's.
var notWalked = ir.Const(-1)

// A stackUse is what makes two mentions of a stack the same.
type stackUse struct {
	fn    checked.Intrinsic
	stack types.Stack
}

// stackNamedBy returns the zero stackUse unless the node itself names a stack.
func stackNamedBy(node walk.Node) stackUse {
	if call, ok := node.(*checked.Call); ok && (call.Fn == checked.UStack || call.Fn == checked.KStack) {
		return stackUse{call.Fn, call.T.Stack}
	}
	return stackUse{}
}

// stacksIn returns the first mention of each stack in some code, and counts all of them.
func stacksIn(code walk.Node) (first []*checked.Call, mentions map[stackUse]int) {
	mentions = map[stackUse]int{}
	walk.Each(code, func(node walk.Node) bool {
		if use := stackNamedBy(node); use != (stackUse{}) {
			if mentions[use]++; mentions[use] == 1 {
				first = append(first, node.(*checked.Call))
			}
		}
		return true
	})
	return first, mentions
}

// shareStacks makes the variables. Those that other functions may use lie in scratch memory.
func (l *lowerer) shareStacks(body []checked.Stmt) {
	inLoop := map[stackUse]bool{}
	walk.Each(body, func(node walk.Node) bool {
		if !needsFunction(node) {
			return true
		}
		walk.Each(node, func(inner walk.Node) bool { inLoop[stackNamedBy(inner)] = true; return true })
		return false
	})
	l.stacks = map[stackUse]*checked.Var{}
	calls, mentions := stacksIn(body)
	for _, call := range calls {
		use, kept := stackNamedBy(call), &checked.Var{Type: types.Uint64}
		switch {
		case inLoop[use] || l.isCut():
			l.stacks[use], l.homes[kept] = kept, l.reserveScratch(layout.WordSize)
			l.unwalked = append(l.unwalked, kept)
		case mentions[use] > 1:
			l.stacks[use] = kept
			l.setVariable(kept, notWalked)
		}
	}
}

// clearKeptStacks follows the claim of scratch memory, which holds what an earlier event left.
func (l *lowerer) clearKeptStacks() {
	for _, kept := range l.unwalked {
		l.setVariable(kept, notWalked)
	}
}

// keptStack returns the stack that a call names, and walks it only if the event has not yet.
func (l *lowerer) keptStack(call *checked.Call, walkStack func() ir.Value) ir.Value {
	kept := l.stacks[stackNamedBy(call)]
	if kept == nil {
		return walkStack()
	}
	if !slices.Contains(l.walkedAhead, call.Fn) {
		l.If(ir.Eq, l.variable(kept), notWalked, func() { l.setVariable(kept, walkStack()) })
	}
	return l.variable(kept)
}

// walkStacksAhead walks the stacks of some kinds that some code names, so that its functions need not call the walker.
func (l *lowerer) walkStacksAhead(code walk.Node, kinds ...checked.Intrinsic) {
	calls, _ := stacksIn(code)
	for _, call := range calls {
		if slices.Contains(kinds, call.Fn) {
			l.scalar(call)
		}
	}
	l.walkedAhead = kinds
}
