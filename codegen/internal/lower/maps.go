package lower

import (
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

func (l *lowerer) lookup(name string, key ir.Value) ir.Value {
	return l.Track(l.Helper(asm.FnMapLookupElem, kernelMap(name), key))
}

// mapHelper calls a helper that returns an errno, which before Linux 6.4 may fill only 32 bits.
func (l *lowerer) mapHelper(helper asm.BuiltinFunc, name string, args ...ir.Value) ir.Value {
	return l.Extend(l.Helper(helper, append([]ir.Value{kernelMap(name)}, args...)...), 4, false)
}

func errno(e unix.Errno) ir.Value { return ir.Const(uint32(-int32(e))) }

// ifSpilled builds code that runs only once the map's Spare has had a row.
func (l *lowerer) ifSpilled(m *layout.Map, body func()) {
	if m.Spilled.Map != "" {
		l.Rarely(ir.Ne, l.Load(address(m.Spilled), layout.WordSize), ir.Value{}, body)
	}
}

// findRow returns the row of a key, or null. It is for maps that are read back, which have no Hot.
func (l *lowerer) findRow(m *layout.Map, key ir.Value) ir.Value {
	cell := l.lookup(m.Main, key)
	if m.Spilled.Map != "" {
		l.Rarely(ir.Eq, cell, ir.Value{}, func() {
			l.ifSpilled(m, func() { l.Set(cell, l.lookup(m.Spare, key)) })
		})
	}
	return cell
}

// withRow runs use on the row of a key, or else absent.
func (l *lowerer) withRow(m *layout.Map, key ir.Value, use func(cell ir.Value), absent func()) {
	cell := l.Track(l.shared("find_"+m.Main, []ir.Value{key}, func(l *lowerer, args []ir.Value) ir.Value { return l.findRow(m, args[0]) }))
	after := new(ir.Block)
	l.Rarely(ir.Eq, cell, ir.Value{}, func() {
		absent()
		l.Jump(after)
	})
	use(cell)
	l.Enter(after)
}

// cellScalar returns what a row holds, for a map whose values read as scalars.
func (l *lowerer) cellScalar(m *layout.Map, cell ir.Value, t *types.Type) ir.Value {
	word := func(offset int) ir.Value { return l.Load(cell.Plus(offset), layout.WordSize) }
	switch m.Kind {
	case plan.Sum:
		return word(layout.CellValue)
	case plan.Min, plan.Max:
		return l.extremeOf(m, cell)
	case plan.Avg:
		return l.divide(ir.Div, word(layout.CellValue), word(layout.CellCount), m.Value.Signed, false)
	}
	return l.loadScalar(cell, t)
}

func (l *lowerer) cellValue(m *layout.Map, cell ir.Value, t *types.Type) writer {
	if t.IsScalar() {
		return l.scalarWriter(l.cellScalar(m, cell, t), t.Size)
	}
	return l.copier(cell, t.Size)
}

// entry writes what a loop's variable holds for a row that the kernel iterates over.
func (l *lowerer) entry(m *layout.Map, t *types.Type, key, row ir.Value) writer {
	valueType := t.Fields()[1].Type
	whole := l.copier(scriptKey(m, key, row), m.Key.Size)
	if !m.HasKeyRows() {
		return l.compose(t, []writer{whole, l.cellValue(m, row, valueType)})
	}
	sought := l.temporary(m.KeySize)
	l.copy(sought, key, m.TagOffset)
	l.Store(sought.Plus(m.TagOffset), layout.WordSize, l.generation(m))
	return l.compose(t, []writer{whole, func(to ir.Value, how padding) {
		l.withRow(m, sought, func(cell ir.Value) { l.cellValue(m, cell, valueType)(to, how) }, func() { l.zero(to, valueType.Size) })
	}})
}

func (l *lowerer) warnOfAbsentKey(x *checked.MapGet, key ir.Value) {
	if l.Host.WarnAll {
		l.If(ir.Eq, l.isKept(l.Maps[x.Map], key), ir.Value{}, func() {
			l.helperFault("Can't lookup map element because it does not exist.", "map_lookup_elem", ir.Value{}, x.At)
		})
	}
}

func (l *lowerer) mapScalar(x *checked.MapGet) ir.Value {
	m, value := l.Maps[x.Map], l.Func.NewReg(false)
	key := l.key(m, x.Key, ir.Value{})
	l.withRow(m, key, func(cell ir.Value) { l.Set(value, l.cellScalar(m, cell, x.T)) }, func() {
		l.warnOfAbsentKey(x, key)
		l.Set(value, ir.Value{})
	})
	return value
}

func (l *lowerer) mapValue(x *checked.MapGet) writer {
	m := l.Maps[x.Map]
	key := l.key(m, x.Key, ir.Value{})
	return func(to ir.Value, _ padding) {
		l.withRow(m, key, func(cell ir.Value) { l.copy(to, cell, x.T.Size) }, func() {
			l.warnOfAbsentKey(x, key)
			l.zero(to, x.T.Size)
		})
	}
}

func (l *lowerer) find(call *checked.Call) ir.Value {
	m, v := l.Maps[call.Map], call.Var
	key, found := l.key(m, call.Args[0], ir.Value{}), l.Copy(ir.Const(1))
	l.withRow(m, key, func(cell ir.Value) {
		if v.Type.IsScalar() {
			l.setVariable(v, l.cellScalar(m, cell, v.Type))
		} else {
			l.copy(l.addressOf(l.homes[v]), cell, v.Type.Size)
		}
	}, func() { l.Set(found, l.isKept(m, key)) }) // The variable starts as zero.
	return found
}

// anyBucket runs test with the key of each bucket, and returns 1 if it ever gives 1.
func (l *lowerer) anyBucket(call *checked.Call, test func(l *lowerer, m *layout.Map, key ir.Value) ir.Value) ir.Value {
	m := l.Maps[call.Map]
	var expr checked.Expr
	if len(call.Args) > 0 {
		expr = call.Args[0]
	}
	key := l.key(m, expr, ir.Value{})
	if !iteratesBuckets(call) {
		return test(l, m, key)
	}
	return l.forEachBucket(call, key, func(l *lowerer, key ir.Value) ir.Value { return test(l, m, key) })
}

func (l *lowerer) hasKey(call *checked.Call) ir.Value {
	return l.anyBucket(call, func(l *lowerer, m *layout.Map, key ir.Value) ir.Value {
		found := l.Copy(ir.Const(1))
		l.withRow(m, key, func(ir.Value) {}, func() { l.Set(found, l.isKept(m, key)) })
		return found
	})
}

func (l *lowerer) delete(call *checked.Call) ir.Value {
	return l.anyBucket(call, func(l *lowerer, m *layout.Map, key ir.Value) ir.Value {
		return l.shared("delete_"+m.Main, []ir.Value{key}, func(l *lowerer, args []ir.Value) ir.Value {
			var hadKeyRow ir.Value
			if m.HasKeyRows() {
				l.asKeyRow(m, args[0], func() { hadKeyRow = l.deleteRow(m, args[0]) })
			}
			return l.Binary(ir.Or, l.deleteRow(m, args[0]), hadKeyRow)
		})
	})
}

// deleteRow returns 1 if there was one, or else 0.
func (l *lowerer) deleteRow(m *layout.Map, key ir.Value) ir.Value {
	missed := l.Copy(l.NonZero(l.mapHelper(asm.FnMapDeleteElem, m.Main, key)))
	l.ifSpilled(m, func() {
		l.Set(missed, l.Binary(ir.And, missed, l.NonZero(l.mapHelper(asm.FnMapDeleteElem, m.Spare, key))))
	})
	return l.Binary(ir.Xor, missed, ir.Const(1))
}

func (l *lowerer) mapLen(call *checked.Call) ir.Value {
	if !l.canIterateKeys("len() of a map") {
		return ir.Value{}
	}
	m := l.Maps[call.Map]
	count := l.reserveScratch(layout.WordSize)
	l.Store(l.addressOf(count), layout.WordSize, ir.Value{})
	l.forEachRow(m, func(l *lowerer, _, _ ir.Value) {
		at := l.addressOf(count)
		l.Store(at, layout.WordSize, l.Binary(ir.Add, l.Load(at, layout.WordSize), ir.Const(1)))
	})
	return l.Load(l.addressOf(count), layout.WordSize)
}

// newMapLosses returns the address of a site's MapFull counter, which its MapBusy one follows.
func (l *lowerer) newMapLosses(m *layout.Map) ir.Value {
	full := l.newLoss(plan.MapFull, l.span, m.Map)
	l.newLoss(plan.MapBusy, l.span, m.Map)
	return full
}

func (l *lowerer) countBusy(losses ir.Value) { l.AtomicAdd(losses.Plus(layout.WordSize), ir.Const(1)) }

// jumpIfFull counts the loss, if that is why Main refused a row.
func (l *lowerer) jumpIfFull(result, losses ir.Value, done *ir.Block) {
	l.If(ir.Eq, result, errno(unix.E2BIG), func() {
		l.AtomicAdd(losses, ir.Const(1))
		l.Jump(done)
	})
}

// spill puts a row in the map's Spare.
func (l *lowerer) spill(m *layout.Map, key, value ir.Value, flags int) ir.Value {
	if m.Spilled.Map != "" {
		l.Store(address(m.Spilled), layout.WordSize, ir.Const(1))
	}
	return l.mapHelper(asm.FnMapUpdateElem, m.Spare, key, value, ir.Const(flags))
}

func (l *lowerer) mapSet(s *checked.MapSet) {
	// -k wants the read, to warn of an absent key.
	if addition := asAddition(s); addition != nil && !l.Host.WarnAll {
		l.mapAdd(addition)
		return
	}
	m := l.Maps[s.Map]
	value := l.temporary(m.ValueSize)
	if t := s.X.Type(); t.IsScalar() {
		l.Store(value, layout.WordSize, l.scalar(s.X))
	} else {
		l.scoped(func() { l.prepare(s.X)(value, exact) })
		l.zero(value.Plus(t.Size), m.ValueSize-t.Size)
	}
	key := l.key(m, s.Key, ir.Value{})
	if m.LongKey {
		l.copy(longRow(m, key), value, m.ValueSize)
		value = longRow(m, key)
	}
	l.shared("set_"+m.Main, []ir.Value{key, value, l.newMapLosses(m)}, func(l *lowerer, args []ir.Value) ir.Value {
		u, value, stored := update{m: m, key: args[0], losses: args[2], done: new(ir.Block)}, args[1], new(ir.Block)
		result := l.mapHelper(asm.FnMapUpdateElem, m.Main, u.key, value, ir.Const(unix.BPF_ANY))
		l.Rarely(ir.Ne, result, ir.Value{}, func() { l.setRefused(u, value, result, stored) })
		l.ifSpilled(m, func() { l.mapHelper(asm.FnMapDeleteElem, m.Spare, u.key) })
		l.Enter(stored)
		l.addKeyRow(m, u.key, value, u.losses)
		l.Enter(u.done)
		return ir.Value{}
	})
}

// setRefused stores a value that Main would not take, or counts the loss. Even replacing a row needs memory.
func (l *lowerer) setRefused(u update, value, result ir.Value, stored *ir.Block) {
	l.jumpIfFull(result, u.losses, u.done)
	cell := l.lookup(u.m.Main, u.key)
	l.If(ir.Ne, cell, ir.Value{}, func() {
		l.copy(cell, value, u.m.ValueSize)
		l.Jump(stored)
	})
	if u.m.Spare != "" {
		l.JumpIf(ir.Eq, l.spill(u.m, u.key, value, unix.BPF_ANY), ir.Value{}, stored)
	}
	l.countBusy(u.losses)
	l.Jump(u.done)
}

func (l *lowerer) mapAdd(x *checked.MapAdd) ir.Value {
	m := l.Maps[x.Map]
	args := []ir.Value{l.key(m, x.Key, ir.Value{}), l.scalar(x.Delta), l.newMapLosses(m)}
	name, yields := "add_", x.T.Kind != types.Void
	if yields {
		name = "fetch_add_"
	}
	return l.shared(name+m.Main, args, func(l *lowerer, args []ir.Value) ir.Value {
		before, done := l.Copy(ir.Value{}), new(ir.Block)
		cell := l.row(m, args[0], args[2], done)
		switch {
		case !yields:
			l.AtomicAdd(cell, args[1])
		case l.Host.Has(features.AtomicFetch):
			l.Set(before, l.AtomicAdd(cell, args[1]))
		default:
			// The total is still exact, though two CPUs may see the same value before it.
			l.Set(before, l.Load(cell, layout.WordSize))
			l.AtomicAdd(cell, args[1])
		}
		l.Enter(done)
		return before
	})
}
