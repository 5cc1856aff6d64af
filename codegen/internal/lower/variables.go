package lower

import (
	"slices"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
)

// temporaryRoom is the part of the frame that variables leave to keys and other temporaries.
const temporaryRoom = 96

// placeVariables gives memory to the variables that cannot be kept in a register.
//
// One that a loop shares with the code around it goes to scratch memory, and not to the frame.
// There the verifier would track its value: it would either check each turn of the loop or, before
// Linux 6.7, assume that every turn is like the first.
func (l *lowerer) placeVariables(body []checked.Stmt, hasCallbacks bool) {
	shared := l.sharedVariables(body)
	l.homes = map[*checked.Var]home{}
	used, all := map[*checked.Var]bool{}, l.plan.Probe.Vars
	walk.Each(body, func(node walk.Node) bool {
		used[walk.Var(node)] = true
		return true
	})
	if kept := l.takenValues(); kept != nil {
		used[kept.all], all = true, append(slices.Clip(all), kept.all)
	}
	for _, v := range all {
		switch {
		case !used[v]: // Programs that work together share one list.
		case v.Type.IsScalar() && !v.Addressed && !shared[v] && !l.isCut():
		case hasCallbacks || shared[v]:
			l.homes[v] = l.reserveScratch(v.Type.Size)
		default:
			l.homes[v] = l.reserve(v.Type.Size, temporaryRoom)
		}
	}
}

func (l *lowerer) sharedVariables(body []checked.Stmt) map[*checked.Var]bool {
	shared, owners := map[*checked.Var]bool{}, map[*checked.Var]walk.Node{}
	var visit func(code, owner walk.Node)
	visit = func(code, owner walk.Node) {
		walk.Each(code, func(node walk.Node) bool {
			if node != owner && needsFunction(node) {
				if bounded, ok := node.(*checked.ForRange); ok {
					visit([]checked.Expr{bounded.Start, bounded.End}, owner)
				}
				visit(node, node)
				return false
			}
			if v := walk.Var(node); v != nil {
				first, seen := owners[v]
				shared[v], owners[v] = shared[v] || seen && first != owner, owner
			}
			return true
		})
	}
	visit(body, nil)
	return shared
}

func (l *lowerer) variable(v *checked.Var) ir.Value {
	if h, inMemory := l.homes[v]; inMemory {
		return l.loadScalar(l.addressOf(h), v.Type)
	}
	// A copy, since the variable may change before the value is used.
	return l.Copy(l.registers[v])
}

func (l *lowerer) setVariable(v *checked.Var, value ir.Value) {
	if h, inMemory := l.homes[v]; inMemory {
		l.storeScalar(l.addressOf(h), v.Type.Size, value)
		return
	}
	if _, known := l.registers[v]; !known {
		l.registers[v] = l.Func.NewReg(false)
	}
	l.Set(l.registers[v], value)
}

func (l *lowerer) assign(v *checked.Var, x checked.Expr) {
	if v.Type.IsScalar() {
		l.setVariable(v, l.scalar(x))
		return
	}
	to := l.addressOf(l.homes[v])
	if walk.Any(x, func(node walk.Node) bool { return walk.Var(node) == v }) {
		l.copy(to, l.place(x), v.Type.Size)
		return
	}
	l.prepare(x)(to, exact)
}
