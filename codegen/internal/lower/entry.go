package lower

// The values that a probe needs from its call's entry: see checked.AtEntry.
//
// A further program, at the entry, puts them in a map under the call's id. A return takes them out again. What an
// exception leaves behind is overwritten by the next call from that depth, or is the first that the map evicts.

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// keepOnEntry is the intrinsic of that program. Its argument has the values.
const keepOnEntry checked.Intrinsic = "keep_on_entry"

// A map has room for so many open calls, unless that takes more than keptBytes. It never has less than max_map_keys.
const keptCalls, keptBytes = 1 << 16, 16 << 20

// entryValues are those of one probe.
type entryValues struct {
	// all is a tuple of them, and nodes has the node of each member.
	all   *checked.Var
	nodes []*checked.AtEntry
	// serial tells the probe from others that share its map.
	serial int
}

// entryProbe returns the probe that keeps another's values, or nil if that needs none.
func (u *Unit) entryProbe(p *checked.Probe) *checked.Probe {
	kept := &entryValues{serial: len(u.entryValues)}
	var parts []checked.Expr
	var members []*types.Type
	walk.Each(p.Body, func(node walk.Node) bool {
		if x, ok := node.(*checked.AtEntry); ok && !slices.Contains(kept.nodes, x) {
			kept.nodes, parts, members = append(kept.nodes, x), append(parts, x.X), append(members, x.T)
		}
		return true
	})
	if parts == nil {
		return nil
	}
	kept.all = &checked.Var{Type: types.TupleOf(members...)}
	values := &checked.Compose{Typed: checked.Typed{T: kept.all.Type, At: p.Span}, Parts: parts}
	keep := &checked.Call{Typed: checked.Typed{T: types.VoidType, At: p.Span}, Fn: keepOnEntry, Args: []checked.Expr{values}}
	entry := &checked.Probe{
		Span: p.Span, Kind: probe.Uprobe, Targets: p.Entries, Vars: p.Vars,
		Body: []checked.Stmt{&checked.Eval{Placed: checked.Placed{At: p.Span}, X: keep}},
	}
	if u.entryValues == nil {
		u.entryValues = map[*checked.Probe]*entryValues{}
	}
	u.entryValues[p], u.entryValues[entry] = kept, kept
	return entry
}

// takenValues returns those that the program's block reads, or nil.
func (p *program) takenValues() *entryValues {
	if p.plan.Probe.Entries == nil {
		return nil
	}
	return p.entryValues[p.plan.Probe]
}

// keptMap returns the name of the map, and a key for the call.
func (l *lowerer) keptMap(kept *entryValues) (name string, key ir.Value) {
	const keySize = 2 * layout.WordSize
	size := layout.Align(kept.all.Type.Size)
	name = fmt.Sprint(l.Name, "_calls", size)
	if !slices.ContainsFunc(l.Plan.Specs, func(spec *ebpf.MapSpec) bool { return spec.Name == name }) {
		calls := max(min(keptCalls, keptBytes/size), l.MaxMapKeys)
		l.Plan.Specs = append(l.Plan.Specs, &ebpf.MapSpec{Name: name, Type: ebpf.LRUHash, KeySize: keySize, ValueSize: uint32(size), MaxEntries: uint32(calls)})
	}
	key = l.temporary(keySize)
	if id := l.plan.Probe.CallID; id != nil {
		l.Store(key, layout.WordSize, l.scalar(id))
	} else {
		l.Store(key, layout.WordSize, l.callID(nil))
	}
	process := l.Binary(ir.Shl, halfOf(asm.FnGetCurrentPidTgid, highHalf)(l, nil), ir.Const(32))
	l.Store(key.Plus(layout.WordSize), layout.WordSize, l.Binary(ir.Or, process, ir.Const(kept.serial)))
	return name, key
}

func (l *lowerer) keepOnEntry(call *checked.Call) {
	size := call.Args[0].Type().Size
	values := l.materialise(l.prepare(call.Args[0]), layout.Align(size))
	l.zero(values.Plus(size), layout.Align(size)-size)
	name, key := l.keptMap(l.entryValues[l.plan.Probe])
	// Should that fail, the values of an earlier call must not stand for this one's.
	l.Rarely(ir.Ne, l.mapHelper(asm.FnMapUpdateElem, name, key, values, ir.Value{}), ir.Value{}, func() { l.mapHelper(asm.FnMapDeleteElem, name, key) })
}

// takeEntryValues leaves the program if the call has none.
func (l *lowerer) takeEntryValues() {
	kept := l.takenValues()
	if kept == nil {
		return
	}
	l.scoped(func() {
		name, key := l.keptMap(kept)
		found := l.lookup(name, key)
		l.skipIf(ir.Eq, found, 0, l.newLoss(plan.EntryUnseen, l.plan.Probe.Span, nil))
		l.copy(l.addressOf(l.homes[kept.all]), found, kept.all.Type.Size)
		if l.plan.Probe.Kind == probe.Uretprobe && !l.breakpoint().FaultsIn {
			l.mapHelper(asm.FnMapDeleteElem, name, key)
		}
	})
}

// entryValue returns the member that has a node's value.
func (l *lowerer) entryValue(x *checked.AtEntry) checked.Expr {
	kept := l.takenValues()
	all := &checked.VarRef{Typed: checked.Typed{T: kept.all.Type, At: x.At}, Var: kept.all}
	return &checked.Part{Typed: x.Typed, X: all, Offset: kept.all.Type.Fields()[slices.Index(kept.nodes, x)].Offset}
}
