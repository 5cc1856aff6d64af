package lower

// A user stack on whose value the script depends is exact, or its event is skipped. The walker
// is told so, and answers that it is undecided where it would have given a provisional identity.
// Such a stack is walked before the event's first effect, so that a skipped event leaves no trace.
// The same goes for a cgroup's name that the kernel may not have yet.

import (
	"slices"

	"sonde/bpf/walker"
	"sonde/codegen/internal/flow"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// A Demand is what a program needs to make one stack exact.
type Demand struct {
	// Switch is the word that asks for it later, unless it is asked for from the start.
	Switch                     plan.Word
	noTable, noRule, noScratch ir.Value
}

// Demand makes each of a probe's user stacks exact if it is among the decisive ones. One that is
// among the stored ones gets a switch.
func (u *Unit) Demand(p *checked.Probe, decisive, stored flow.Result) {
	calls, _ := stacksIn(p.Body)
	for _, call := range calls {
		stack := flow.Stack{Probe: p, Stack: call.T.Stack}
		if call.Fn != checked.UStack || !decisive.Has(stack) && !stored.Has(stack) {
			continue
		}
		demand := &Demand{
			noTable:   u.newLoss(plan.StackWithoutTable, call.At, nil),
			noRule:    u.newLoss(plan.StackWithoutRule, call.At, nil),
			noScratch: u.newLoss(plan.ScratchBusy, call.At, nil),
		}
		switch {
		case p.Kind.VisitsThreads(): // User space walks its stacks, in time.
		case decisive.Has(stack):
			u.Plan.Exact = append(u.Plan.Exact, p)
		default:
			demand.Switch = u.State.NewWord()
		}
		u.Demands[stack] = demand
	}
}

func (l *lowerer) demandOf(node walk.Node) *Demand {
	if use := stackNamedBy(node); use.fn == checked.UStack {
		return l.Demands[flow.Stack{Probe: l.plan.Probe, Stack: use.stack}]
	}
	return nil
}

func (l *lowerer) userStack(call *checked.Call) ir.Value {
	demand := l.demandOf(call)
	if demand == nil {
		return walkedBy(walker.UserStack)(l, call)
	}
	return l.keptStack(call, func() ir.Value {
		exactly := ir.Const(walker.Exactly)
		if demand.Switch.Map != "" {
			exactly = l.Load(address(demand.Switch), layout.WordSize)
		}
		identity := l.Call(walker.UserStack, l.context, l.Binary(ir.Or, l.walkRequest(call), exactly))
		l.skipIf(ir.Eq, identity, uint64(walker.NoScratch), demand.noScratch)
		l.skipIf(ir.Eq, identity, walker.UndecidedByTable, demand.noTable)
		l.skipIf(ir.Eq, identity, walker.UndecidedByRule, demand.noRule)
		return identity
	})
}

// skipUnlessFinal is for a threads probe, whose stack is final unless there was no room to send or keep it.
func (l *lowerer) skipUnlessFinal(call *checked.Call, identity ir.Value) {
	if demand := l.demandOf(call); demand != nil {
		l.skipIf(ir.Eq, identity, uint64(walker.NoScratch), demand.noScratch)
		l.skipIf(ir.Eq, identity, uint64(walker.NoRoom), demand.noRule)
		l.skipIf(ir.Ge, identity, walker.Provisional, demand.noRule)
	}
}

func (l *lowerer) skipIf(cond ir.Cond, identity ir.Value, limit uint64, loss ir.Value) {
	l.Rarely(cond, identity, ir.Const(limit), func() {
		l.AtomicAdd(loss, ir.Const(1))
		l.finish(ir.Value{})
	})
}

// stacksFirst returns statements in which the stacks of a Demand, their own and those that are
// due after them, come before any effect. They come as late as that allows, so that an event
// which a condition turns away is neither walked nor lost.
func (l *lowerer) stacksFirst(list []checked.Stmt, dueAfter []*checked.Call) []checked.Stmt {
	for i, stmt := range list {
		if !walk.Any(stmt, hasEffect) {
			continue
		}
		due := l.demanded(list[i:], dueAfter)
		if len(due) == 0 {
			break
		}
		if entered := l.enter(stmt, l.demanded(list[i+1:], dueAfter)); entered != nil {
			return slices.Concat(list[:i], []checked.Stmt{entered}, l.stacksFirst(list[i+1:], dueAfter))
		}
		var walks []checked.Stmt
		for _, call := range due {
			walks = append(walks, &checked.Eval{Placed: checked.Placed{At: call.At}, X: call})
		}
		return slices.Concat(list[:i], walks, list[i:])
	}
	return list
}

// enter is stacksFirst within a statement that does nothing itself, or else nil.
func (l *lowerer) enter(stmt checked.Stmt, dueAfter []*checked.Call) checked.Stmt {
	switch s := stmt.(type) {
	case *checked.If:
		if !walk.Any(s.Cond, hasEffect) {
			return &checked.If{Placed: s.Placed, Cond: s.Cond, Then: l.branchFirst(s.Then, dueAfter), Else: l.branchFirst(s.Else, dueAfter)}
		}
		if both, ok := s.Cond.(*checked.Cond); ok && isFalse(both.Else) && len(s.Else) == 0 { // a && b
			inner := &checked.If{Placed: s.Placed, Cond: both.Then, Then: s.Then}
			return l.enter(&checked.If{Placed: s.Placed, Cond: both.If, Then: []checked.Stmt{inner}}, dueAfter)
		}
	case *checked.Eval: // a macro
		if block, ok := s.X.(*checked.Block); ok && block.Type().Kind == types.Void {
			stmts := block.Stmts
			if block.Result != nil {
				stmts = append(slices.Clip(stmts), &checked.Eval{Placed: s.Placed, X: block.Result})
			}
			return &checked.Eval{Placed: s.Placed, X: &checked.Block{Typed: block.Typed, Stmts: l.branchFirst(stmts, dueAfter)}}
		}
	}
	return nil
}

func (l *lowerer) branchFirst(list []checked.Stmt, dueAfter []*checked.Call) []checked.Stmt {
	if len(list) > 0 {
		if _, returns := list[len(list)-1].(*checked.Return); returns {
			dueAfter = nil
		}
	}
	return l.stacksFirst(list, dueAfter)
}

func isFalse(x checked.Expr) bool {
	constant, ok := x.(*checked.Const)
	return ok && constant.Value == 0
}

// demanded adds to a list of mentions one for each further stack of a Demand in some code, and for its decisive names.
func (l *lowerer) demanded(code []checked.Stmt, others []*checked.Call) []*checked.Call {
	calls, mentions := stacksIn(code)
	calls = slices.DeleteFunc(calls, func(call *checked.Call) bool { return l.demandOf(call) == nil })
	for _, call := range others {
		if mentions[stackNamedBy(call)] == 0 {
			calls = append(calls, call)
		}
	}
	return append(calls, l.decisiveNames(code)...)
}

func hasEffect(node walk.Node) bool {
	if call, ok := node.(*checked.Call); ok {
		return actions[call.Fn] != nil || call.Fn == checked.Delete || call.Fn == checked.WriteUser || call.Fn == checked.SkbOutput
	}
	_, inserts := walk.Map(node)
	return inserts
}
