package lower

// A read of memory that fails gives zeros, and is counted by its place in the script and by the
// kind of its address. One that succeeds pays for a branch that is not taken.

import (
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// nullBits is the width of the addresses that are taken for a null pointer and an offset.
// By default the kernel maps nothing there.
const nullBits = 16

// A read is one call of a reader's helper.
type read struct {
	from  ir.Value
	space types.Space
	span  diag.Span
	// node is the expression that reads. It is nil for a read of sonde's own, which is not counted.
	node checked.Expr
	// earlier is the result of the read that gave the address, or zero. In a.b.c, only the first to fail is counted.
	earlier ir.Value
}

// An outcome is the helper's result for an expression that reads.
type outcome struct {
	node   checked.Expr
	result ir.Value
}

// newRead evaluates the address that a node reads.
func (l *lowerer) newRead(node, address checked.Expr, offset int, space types.Space) read {
	r := read{from: l.untagged(l.Binary(ir.Add, l.scalar(address), ir.Const(offset)), space), space: space, span: node.Span(), node: node}
	if l.lastRead.node == baseOf(address) {
		r.earlier = l.lastRead.result
	}
	return r
}

// baseOf returns the pointer to which an address adds an offset.
func baseOf(address checked.Expr) checked.Expr {
	switch x := address.(type) {
	case *checked.Convert:
		return baseOf(x.X)
	case *checked.Binary:
		return baseOf(x.X)
	}
	return address
}

// failedReadCauses has the causes for a null address, a program's, and the kernel's.
func failedReadCauses(space types.Space) [3]plan.Cause {
	switch space {
	case types.AnySpace:
		return [...]plan.Cause{plan.NullRead, plan.AbsentUserPage, plan.BadKernelAddress}
	case types.User:
		return [...]plan.Cause{plan.NullRead, plan.AbsentUserPage, plan.KernelAddressAsUser}
	}
	return [...]plan.Cause{plan.NullRead, plan.UserAddressAsKernel, plan.BadKernelAddress}
}

// perform calls the helper that reads bytes or text, notes a failure, and returns the helper's result.
func (l *lowerer) perform(r read, text bool, to, size ir.Value) ir.Value {
	load, isLoad := r.node.(*checked.Load)
	result, mayFail := l.Func.NewReg(true), isLoad && load.Speculative
	l.withReader(r.from, r.space, func(helpers reader) {
		name := helpers.name
		if text {
			name += "_str"
		}
		read := func() { l.Set(result, l.callReader(helpers, r, text, to, size)) }
		if read(); l.breakpoint().FaultsIn && helpers == readers[types.User] {
			l.Rarely(ir.SLt, result, ir.Value{}, func() { l.faultIn(r, to, size, read) })
		} else if !mayFail {
			l.checkResult(result, name, r.span)
		}
	})
	if !l.Host.WarnAll && !l.breakpoint().FaultsIn && !mayFail && r.node != nil && !l.unusedReads[r.node] {
		l.Rarely(ir.SLt, result, ir.Value{}, func() {
			// The kernel's helper refuses a bad address even for no bytes.
			l.countFailedRead(r, l.Binary(ir.And, l.NonZero(size), l.Binary(ir.Xor, l.topBit(r.earlier), ir.Const(1))))
		})
		l.lastRead = outcome{r.node, result}
	}
	return result
}

func (l *lowerer) topBit(v ir.Value) ir.Value { return l.Binary(ir.Shr, v, ir.Const(63)) }

// countFailedRead adds count, which is 0 or 1, to the counter of the read's cause. It adds zero to
// the others, since the verifier would follow a branch, and track all that goes into an index.
func (l *lowerer) countFailedRead(r read, count ir.Value) {
	notNull := l.Binary(ir.And, l.NonZero(l.Binary(ir.Shr, r.from, ir.Const(nullBits))), count)
	inKernel := l.Binary(ir.And, l.topBit(r.from), count)
	counts := [...]ir.Value{l.Binary(ir.Xor, notNull, count), l.Binary(ir.Xor, notNull, inKernel), inKernel}
	for i, cause := range failedReadCauses(r.space) {
		l.AtomicAdd(l.newLoss(cause, r.span, nil), counts[i])
	}
}

// findUnusedReads returns the reads whose value is discarded, or only put in a variable that nothing looks at.
func findUnusedReads(body []checked.Stmt) map[checked.Expr]bool {
	used, unused := map[*checked.Var]bool{}, map[checked.Expr]bool{}
	walk.Each(body, func(node walk.Node) bool {
		if _, assigns := node.(*checked.Assign); !assigns {
			used[walk.Var(node)] = true
		}
		return true
	})
	discard := func(value checked.Expr) {
		walk.Each(value, func(node walk.Node) bool {
			switch n := node.(type) {
			case *checked.Load, *checked.Convert, *checked.Reinterpret, *checked.Binary, *checked.Compose, *checked.Part:
			case *checked.Call:
				if n.Fn != checked.Str && n.Fn != checked.Buf {
					return false
				}
			default:
				return false
			}
			unused[node.(checked.Expr)] = true
			return true
		})
	}
	walk.Each(body, func(node walk.Node) bool {
		if assign, ok := node.(*checked.Assign); ok && !used[assign.Var] {
			discard(assign.X)
		} else if eval, ok := node.(*checked.Eval); ok {
			discard(eval.X)
		}
		return true
	})
	return unused
}
