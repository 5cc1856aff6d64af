package lower

// The values that a probe needs from its call's entry: see checked.AtEntry.
//
// A further program, at the entry, puts them in a map under the call's id. A return takes them out again.
//
// Tail calls may lead back to the function, and those calls share an id. So a row that is already there is set aside under
// the next level, which the new row notes, and its return puts it back. What exceptions leave behind is set aside too, until the levels wrap.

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

// maxLevels is as many calls as one return can stand for.
const maxLevels = 64

// entryValues are those of one probe.
type entryValues struct {
	// all is a tuple of them, and nodes has the node of each member.
	all   *checked.Var
	nodes []*checked.AtEntry
	// serial tells the probe from others that share its map.
	serial int
	// areTaken is set if the probe is a return.
	areTaken bool
}

// entryProbe returns the probe that keeps another's values, or nil if that needs none.
func (u *Unit) entryProbe(p *checked.Probe) *checked.Probe {
	kept := &entryValues{serial: len(u.entryValues), areTaken: p.Kind == probe.Uretprobe}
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

func (e *entryValues) levelOffset() int { return layout.Align(e.all.Type.Size) }

// keyAtLevel returns a copy of a call's key for the row that is set aside there.
func (l *lowerer) keyAtLevel(key, level ir.Value) ir.Value {
	const levelShift = 24
	aside := l.temporary(2 * layout.WordSize)
	l.Store(aside, layout.WordSize, l.Load(key, layout.WordSize))
	l.Store(aside.Plus(layout.WordSize), layout.WordSize, l.Binary(ir.Or, l.Load(key.Plus(layout.WordSize), layout.WordSize), l.Binary(ir.Shl, level, ir.Const(levelShift))))
	return aside
}

// keptMap returns the name of the map, and a key for the call.
func (l *lowerer) keptMap(kept *entryValues) (name string, key ir.Value) {
	const keySize = 2 * layout.WordSize
	size := kept.levelOffset() + layout.WordSize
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
	kept, size := l.entryValues[l.plan.Probe], call.Args[0].Type().Size
	values := l.materialise(l.prepare(call.Args[0]), kept.levelOffset()+layout.WordSize)
	l.zero(values.Plus(size), kept.levelOffset()+layout.WordSize-size)
	name, key := l.keptMap(kept)
	if kept.areTaken {
		earlier := l.lookup(name, key)
		l.Rarely(ir.Ne, earlier, ir.Value{}, func() {
			level := l.Binary(ir.Add, l.Binary(ir.And, l.Load(earlier.Plus(kept.levelOffset()), layout.WordSize), ir.Const(maxLevels-1)), ir.Const(1))
			l.If(ir.Eq, l.mapHelper(asm.FnMapUpdateElem, name, l.keyAtLevel(key, level), earlier, ir.Value{}), ir.Value{}, func() {
				l.Store(values.Plus(kept.levelOffset()), layout.WordSize, level)
			})
		})
	}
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
		if !kept.areTaken || l.breakpoint().FaultsIn {
			return
		}
		level := l.Load(found.Plus(kept.levelOffset()), layout.WordSize)
		l.mapHelper(asm.FnMapDeleteElem, name, key)
		l.Rarely(ir.Ne, level, ir.Value{}, func() {
			aside := l.keyAtLevel(key, level)
			earlier := l.lookup(name, aside)
			l.If(ir.Ne, earlier, ir.Value{}, func() {
				l.mapHelper(asm.FnMapUpdateElem, name, key, earlier, ir.Value{})
				l.mapHelper(asm.FnMapDeleteElem, name, aside)
			})
		})
	})
}

// entryValue returns the member that has a node's value.
func (l *lowerer) entryValue(x *checked.AtEntry) checked.Expr {
	kept := l.takenValues()
	all := &checked.VarRef{Typed: checked.Typed{T: kept.all.Type, At: x.At}, Var: kept.all}
	return &checked.Part{Typed: x.Typed, X: all, Offset: kept.all.Type.Fields()[slices.Index(kept.nodes, x)].Offset}
}
