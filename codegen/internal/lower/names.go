package lower

// The builtins that name a thread's cgroup, such as pod_name: see plan.CgroupName.

import (
	"hash/maphash"
	"slices"

	"sonde/codegen/internal/flow"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

func (l *lowerer) cgroupName(call *checked.Call) writer {
	const noZeroByte = 0x8080808080808080
	name := plan.CgroupName{Builtin: call.Text, Map: call.Text, Size: call.T.Size, Mark: maphash.String(l.Host.Secret, call.Text) | noZeroByte}
	if !slices.Contains(l.Plan.CgroupNames, name) {
		l.Plan.CgroupNames = append(l.Plan.CgroupNames, name)
	}
	id := l.scalar(call.Args[0])
	var text ir.Value
	l.scoped(func() {
		key := l.temporary(layout.WordSize)
		l.Store(key, layout.WordSize, id)
		text = l.lookup(name.Map, key)
	})
	if !l.mayStandIn[call] {
		l.skipIf(ir.Eq, text, 0, l.newLoss(plan.CgroupUnnamed, call.At, nil))
		return l.copier(text, name.Size)
	}
	return func(to ir.Value, _ padding) {
		done := new(ir.Block)
		l.Rarely(ir.Eq, text, ir.Value{}, func() {
			l.zero(to, name.Size)
			l.storeScalar(to, layout.WordSize, ir.Const(name.Mark))
			l.storeScalar(to.Plus(layout.WordSize), layout.WordSize, id)
			l.Jump(done)
		})
		l.copy(to, text, name.Size)
		l.Enter(done)
	}
}

// findStandIns returns the names that go whole to user space, with no program looking at them.
func (u *Unit) findStandIns(body []checked.Stmt) map[*checked.Call]bool {
	found := map[*checked.Call]bool{}
	var passOn func(list ...checked.Expr)
	passOn = func(list ...checked.Expr) {
		for _, expr := range list {
			switch x := expr.(type) {
			case *checked.Call:
				found[x] = x.Fn == checked.CgroupName
			case *checked.Compose:
				passOn(x.Parts...)
			case *checked.Cond:
				passOn(x.Then, x.Else)
			case *checked.Block:
				passOn(x.Result)
			case *checked.Reinterpret:
				if x.T.Kind == types.String && x.T.Size >= x.X.Type().Size {
					passOn(x.X)
				}
			}
		}
	}
	asKey := func(m *checked.Map, key checked.Expr) {
		if u.Maps[m].Accumulated {
			passOn(key)
		}
	}
	walk.Each(body, func(node walk.Node) bool {
		switch n := node.(type) {
		case *checked.Aggregate:
			asKey(n.Map, n.Key)
		case *checked.MapAdd:
			asKey(n.Map, n.Key)
		case *checked.Call:
			if slices.Contains(flow.Printers, n.Fn) {
				passOn(n.Args...)
			}
		}
		return true
	})
	return found
}

// decisiveNames returns the first mention of each name that some code cannot do without.
func (l *lowerer) decisiveNames(code walk.Node) (calls []*checked.Call) {
	walk.Each(code, func(node walk.Node) bool {
		call, ok := node.(*checked.Call)
		if ok && call.Fn == checked.CgroupName && !l.mayStandIn[call] &&
			!slices.ContainsFunc(calls, func(other *checked.Call) bool { return other.Text == call.Text }) {
			calls = append(calls, call)
		}
		return true
	})
	return calls
}
