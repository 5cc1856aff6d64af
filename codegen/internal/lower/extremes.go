package lower

// Min and max keep the greatest rank of their samples: see plan.Map.RankMask. A rank is raised
// by compare-and-swap. Linux 5.10 has none, so there it is raised under the cell's lock.

import (
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/bpf/routines"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
)

// lockTries is bounded because the holder may be the very program that this one interrupted.
const lockTries = 16

// extremeOf returns the sample that a cell's rank stands for, or 0 if it has had none.
func (l *lowerer) extremeOf(m *layout.Map, cell ir.Value) ir.Value {
	present := l.Binary(ir.Sub, ir.Value{}, l.Load(cell.Plus(layout.CellCount), layout.WordSize))
	rank := l.Load(cell.Plus(layout.CellValue), layout.WordSize)
	// The count is set after the first rank. A load that has overtaken the count's may have come before both.
	l.ifWeakOrder(ir.Eq, func() ir.Value { return rank }, func() {
		l.fence()
		l.Set(rank, l.Load(cell.Plus(layout.CellValue), layout.WordSize))
	})
	return l.Binary(ir.And, l.Binary(ir.Xor, rank, ir.Const(m.RankMask())), present)
}

func (l *lowerer) addToExtreme(u update, cell ir.Value) {
	rank := l.Binary(ir.Xor, u.sample, ir.Const(u.m.RankMask()))
	// Most samples change nothing. A cell's first beats any rank, since its count less one is all ones.
	bid := l.Binary(ir.Or, rank, l.Binary(ir.Sub, l.Load(cell.Plus(layout.CellCount), layout.WordSize), ir.Const(1)))
	l.Rarely(ir.Gt, bid, l.Load(cell.Plus(layout.CellValue), layout.WordSize), func() {
		l.raise(u, cell, rank, lockTries)
		// Rows that no program reads can be merged later: this CPU's own, and failing that one in Spare.
		for _, name := range []string{u.m.Hot, u.m.Spare} {
			if name != "" && u.m.Accumulated {
				l.insert(name, u.key, l.emptyRow(u.m, u.key))
				other := l.lookup(name, u.key)
				l.If(ir.Ne, other, ir.Value{}, func() { l.raise(u, l.cellIn(u, other), rank, 2) })
			}
		}
		l.countBusy(u.losses)
	})
}

// raise jumps to u.done once the cell has at least this rank.
func (l *lowerer) raise(u update, cell, rank ir.Value, tries int) {
	value, lock := cell.Plus(layout.CellValue), cell.Plus(layout.CellLock)
	raised := func() {
		l.Store(cell.Plus(layout.CellCount), layout.WordSize, ir.Const(1))
		l.Jump(u.done)
	}
	if l.Host.Has(features.AtomicFetch) {
		l.If(ir.Ne, l.call32(routines.Raise, value, rank), ir.Value{}, raised)
		return
	}
	// As for scratch memory, whoever adds one to the lock and then reads one holds it. The second fence, like a
	// compare-and-swap, also puts the rank before the count.
	l.repeat(tries, func(ir.Value) {
		l.If(ir.Eq, l.Load(lock, layout.WordSize), ir.Value{}, func() {
			l.AtomicAdd(lock, ir.Const(1))
			l.If(ir.Eq, l.Load(lock, layout.WordSize), ir.Const(1), func() {
				l.fence()
				l.If(ir.Gt, rank, l.Load(value, layout.WordSize), func() { l.Store(value, layout.WordSize, rank) })
				l.fence()
				l.AtomicAdd(lock, ir.Const(-1))
				raised()
			})
			l.AtomicAdd(lock, ir.Const(-1))
		})
		l.Helper(asm.FnKtimeGetNs) // only to give the holder time
	}, nil)
}
