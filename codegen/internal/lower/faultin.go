package lower

// A block cannot wait for a page that is not resident: while it slept, it would hold its place in the ring buffer and its
// generation of each map, and a program that may sleep can make no tail call. So a second program runs just before it,
// which does nothing but the block's reads of user memory, and waits for the pages of those that fail.
//
// That program is the block with every effect taken out. Where a value depends on an effect, it goes on with zero.
// It may thus miss a page, whose read then fails in the block and is counted.

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// readOnly is the intrinsic that makes its argument's reads, and drops the value.
const readOnly checked.Intrinsic = "read_only"

// harmless are the intrinsics that the second program may call. It sends no event, so a warning is one.
var harmless = []checked.Intrinsic{
	checked.PID, checked.TID, checked.InitPID, checked.InitTID, checked.ChildPID, checked.GoID, checked.UID, checked.GID, checked.Comm,
	checked.Task, checked.Cgroup, checked.CgroupName, checked.CPU, checked.Nsecs, checked.Elapsed, checked.ContextAddress, checked.ProbeName,
	checked.FuncAddress, checked.CallID, checked.ThreadPointer, checked.Str, checked.Buf, checked.ByteSwap, checked.StrLen, checked.StrNCmp,
	checked.StrStr, checked.StrConcat, checked.MemCmp, checked.HasKey, checked.Find, checked.Warnf,
}

// faultingProbe returns the second program's probe, or nil if the block needs none.
func (u *Unit) faultingProbe(p *checked.Probe) *checked.Probe {
	if !slices.Contains(userProbes, p.Kind) || !walk.Any(p.Body, mayFault) || !u.Host.Has(features.SleepableUprobes) {
		return nil
	}
	faulting := *p
	faulting.Targets, faulting.Body = nil, readsOfAll(p.Body)
	for _, target := range p.Targets {
		if b := &target.Breakpoint; b.RunsBlock() {
			b.FaultsIn, b.Waits, b.Extra = true, true, true
			faulting.Targets = append(faulting.Targets, target)
		}
	}
	if kept := u.entryValues[p]; kept != nil {
		u.entryValues[&faulting] = kept
	}
	return &faulting
}

// mayFault holds for a read of user memory, unless that is of the thread's own frame.
func mayFault(node walk.Node) bool {
	var address checked.Expr
	var space types.Space
	switch n := node.(type) {
	case *checked.Load:
		address, space = n.Address, n.Space
	case *checked.Call:
		if n.Fn != checked.Str && n.Fn != checked.Buf {
			return false
		}
		address, space = n.Args[0], n.Space
	default:
		return false
	}
	register, isRegister := baseOf(address).(*checked.Context)
	return (space == types.User || space == types.AnySpace) && (!isRegister || register.Offset != stackPointer)
}

func isHarmful(node walk.Node) bool {
	switch n := node.(type) {
	case *checked.MapSet, *checked.Aggregate, *checked.MapAdd:
		return true
	case *checked.Call:
		return !slices.Contains(harmless, n.Fn)
	}
	return false
}

func readsOfAll(list []checked.Stmt) (reads []checked.Stmt) {
	for _, stmt := range list {
		reads = append(reads, readsOfStatement(stmt)...)
	}
	return reads
}

func readsOfStatement(stmt checked.Stmt) []checked.Stmt {
	var reads []checked.Stmt
	switch s := stmt.(type) {
	case *checked.Assign:
		value := withoutEffects(s.X, &reads)
		return append(reads, &checked.Assign{Placed: s.Placed, Var: s.Var, X: value})
	case *checked.If:
		return readsOfBranches(s.Cond, readsOfAll(s.Then), readsOfAll(s.Else))
	case *checked.While:
		// Without its effects, one that looks at a map or at chance might never end.
		if walk.Any(s.Cond, isHarmful) || walk.Any(s, readsMap) || walk.Any(s.Body, decidesByEffect) {
			return nil
		}
		return []checked.Stmt{&checked.While{Placed: s.Placed, Cond: s.Cond, Body: readsOfAll(s.Body)}}
	case *checked.ForRange:
		start, end := withoutEffects(s.Start, &reads), withoutEffects(s.End, &reads)
		if walk.Any(s.Body, decidesByEffect) || !walk.Any(s.Body, mayFault) && !walk.Any(s.Body, assigns) {
			return reads
		}
		return append(reads, &checked.ForRange{Placed: s.Placed, Var: s.Var, Start: start, End: end, Body: readsOfAll(s.Body)})
	case *checked.ForMap:
		return nil
	case *checked.Break, *checked.Continue:
		return []checked.Stmt{stmt}
	case *checked.Return:
		return []checked.Stmt{&checked.Return{Placed: s.Placed}}
	}
	return readsOfOperands(stmt)
}

func readsMap(node walk.Node) bool {
	m, inserts := walk.Map(node)
	_, adds := node.(*checked.MapAdd)
	return m != nil && (!inserts || adds && node.(checked.Expr).Type().Kind != types.Void)
}

func assigns(node walk.Node) bool {
	_, ok := node.(*checked.Assign)
	return ok
}

// decidesByEffect holds for a statement whose value, and so perhaps a loop's end, the second program cannot have.
func decidesByEffect(node walk.Node) bool {
	switch n := node.(type) {
	case *checked.Assign:
		return walk.Any(n.X, isHarmful)
	case *checked.If:
		return walk.Any(n.Cond, isHarmful)
	}
	return false
}

func readsOfBranches(condition checked.Expr, then, otherwise []checked.Stmt) (reads []checked.Stmt) {
	if then == nil && otherwise == nil {
		return readsOf(condition)
	}
	condition = withoutEffects(condition, &reads)
	return append(reads, &checked.If{Placed: checked.Placed{At: condition.Span()}, Cond: condition, Then: then, Else: otherwise})
}

// readsOf takes an expression whose value is not needed.
func readsOf(x checked.Expr) []checked.Stmt {
	switch n := x.(type) {
	case nil:
		return nil
	case *checked.Block:
		return append(readsOfAll(n.Stmts), readsOf(n.Result)...)
	case *checked.Cond:
		return readsOfBranches(n.If, readsOf(n.Then), readsOf(n.Else))
	}
	if call, isCall := x.(*checked.Call); (mayFault(x) || isCall && call.Fn == checked.Find) && !walk.Any(x, isHarmful) {
		read := &checked.Call{Typed: checked.Typed{T: types.VoidType, At: x.Span()}, Fn: readOnly, Args: []checked.Expr{x}}
		return []checked.Stmt{&checked.Eval{Placed: checked.Placed{At: x.Span()}, X: read}}
	}
	return readsOfOperands(x)
}

func readsOfOperands(node walk.Node) (reads []checked.Stmt) {
	walk.Each(node, func(operand walk.Node) bool {
		if operand != node {
			reads = append(reads, readsOf(operand.(checked.Expr))...)
		}
		return operand == node
	})
	return reads
}

// withoutEffects returns x, or zero in its place. It then adds the reads of x to before.
func withoutEffects(x checked.Expr, before *[]checked.Stmt) checked.Expr {
	if !walk.Any(x, isHarmful) {
		return x
	}
	*before = append(*before, readsOf(x)...)
	typed := checked.Typed{T: x.Type(), At: x.Span()}
	if typed.T.IsScalar() {
		return &checked.Const{Typed: typed}
	}
	return &checked.Bytes{Typed: typed}
}

// faultIn follows a read of user memory that has failed. again repeats that.
func (l *lowerer) faultIn(r read, to, size ir.Value, again func()) {
	l.Helper(asm.FnCopyFromUser, to, size, r.from)
	again() // A string may end before a page that cannot be had.
}

// newLoss is the Unit's, but what the second program misses is no loss.
func (p *program) newLoss(cause plan.Cause, span diag.Span, m *plan.Map) ir.Value {
	if p.breakpoint().FaultsIn {
		return address(p.State.NewWord())
	}
	return p.Unit.newLoss(cause, span, m)
}
