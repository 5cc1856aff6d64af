package lower

import (
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// An aggregation is updated in two steps. The first finds its row, and inserts one of zeros
// if there is none, which any number of CPUs can do at once. The second changes the row by
// atomic adds or, where those are not enough, under the row's lock.

const (
	// promotionOdds is how many updates of Main it takes, on average, to give one's key a row in Hot.
	promotionOdds = 1024
	// lockTries is bounded because the holder may be the very program that this one interrupted.
	lockTries = 16
)

func (l *lowerer) insertZeros(name string, key ir.Value) ir.Value {
	return l.mapHelper(asm.FnMapUpdateElem, name, key, l.Zero(), ir.Const(unix.BPF_NOEXIST))
}

// row returns the row to update for a key. If it can have none, it counts the loss and jumps to done.
func (l *lowerer) row(m *layout.Map, key, losses ir.Value, done *ir.Block) ir.Value {
	first, found := m.Main, new(ir.Block)
	if m.Hot != "" {
		first = m.Hot
	}
	cell := l.lookup(first, key)
	search := func(name string) {
		l.Set(cell, l.lookup(name, key))
		l.JumpIf(ir.Ne, cell, ir.Value{}, found)
	}
	l.Rarely(ir.Eq, cell, ir.Value{}, func() {
		if m.Hot != "" {
			l.Set(cell, l.lookup(m.Main, key))
			l.If(ir.Ne, cell, ir.Value{}, func() {
				l.JumpIf(ir.Ne, l.Binary(ir.Mod, l.Helper(asm.FnGetPrandomU32), ir.Const(promotionOdds)), ir.Value{}, found)
				l.insertZeros(m.Hot, key)
				l.Jump(found)
			})
		}
		l.ifSpilled(m, func() { search(m.Spare) })
		result := l.insertZeros(m.Main, key)
		search(m.Main)
		l.jumpIfFull(result, losses, done)
		// If the row was there and has gone, the update came just before a delete or a clear.
		l.JumpIf(ir.Eq, result, ir.Value{}, done)
		l.JumpIf(ir.Eq, result, errno(unix.EEXIST), done)
		if m.Spare != "" {
			l.spill(m, key, l.Zero(), unix.BPF_NOEXIST)
			search(m.Spare)
		}
		l.countBusy(losses)
		l.Jump(done)
	})
	l.Enter(found)
	return cell
}

// An update is one sample on its way into a map.
type update struct {
	m                  *layout.Map
	key, sample, epoch ir.Value
	losses             ir.Value
	done               *ir.Block
}

func (l *lowerer) aggregate(s *checked.Aggregate) {
	m, sample := l.Maps[s.Map], l.optional(s.X)
	var bucket, epoch ir.Value
	switch a := m.Value.Aggregation; m.Kind {
	case plan.Hist:
		bucket = l.powerBucket(sample, a.Bits)
	case plan.LinearHist:
		bucket = l.linearBucket(sample, a, m.Buckets)
	case plan.TimeSeries:
		epoch = l.Binary(ir.Div, l.bootClockPlus(l.Host.WallOffset), ir.Const(a.Interval))
		bucket = l.Binary(ir.Mod, epoch, ir.Const(a.Intervals))
	}
	args := []ir.Value{l.key(m, s.Key, bucket), sample, epoch, l.newMapLosses(m)}
	l.shared("feed_"+m.Main, args, func(l *lowerer, args []ir.Value) ir.Value {
		u := update{m: m, key: args[0], sample: args[1], epoch: args[2], losses: args[3], done: new(ir.Block)}
		l.feed(u, l.row(m, u.key, u.losses, u.done))
		l.Enter(u.done)
		return ir.Value{}
	})
}

func (l *lowerer) feed(u update, cell ir.Value) {
	switch u.m.Kind {
	case plan.Min, plan.Max:
		// Most samples change nothing, and need no lock.
		l.Rarely(ir.Ne, l.improves(u, cell, u.m.Value.Aggregation.Function), ir.Value{}, func() {
			l.locked(u, cell, l.keepExtreme)
		})
	case plan.TimeSeries:
		l.locked(u, cell, l.feedInterval)
	case plan.Sum:
		l.AtomicAdd(cell.Plus(layout.CellValue), u.sample)
	case plan.Avg, plan.Stats:
		l.AtomicAdd(cell.Plus(layout.CellValue), u.sample)
		fallthrough
	default:
		l.AtomicAdd(cell.Plus(layout.CellCount), ir.Const(1))
	}
}

// improves is 1 if the sample is the cell's first, or beyond its extreme.
func (l *lowerer) improves(u update, cell ir.Value, extreme types.Function) ir.Value {
	within := ir.Le
	if extreme == types.Min {
		within = ir.Ge
	}
	result := l.Copy(ir.Const(1))
	l.If(ir.Ne, l.Load(cell.Plus(layout.CellCount), layout.WordSize), ir.Value{}, func() {
		value := l.Load(cell.Plus(layout.CellValue), layout.WordSize)
		l.If(within.Signed(u.m.Value.Signed), u.sample, value, func() { l.Set(result, ir.Value{}) })
	})
	return result
}

func (l *lowerer) keepExtreme(u update, cell ir.Value) {
	l.If(ir.Ne, l.improves(u, cell, u.m.Value.Aggregation.Function), ir.Value{}, func() {
		l.Store(cell.Plus(layout.CellValue), layout.WordSize, u.sample)
		l.Store(cell.Plus(layout.CellCount), layout.WordSize, ir.Const(1))
	})
}

func (l *lowerer) feedInterval(u update, cell ir.Value) {
	count, value, epoch := cell.Plus(layout.CellCount), cell.Plus(layout.CellValue), cell.Plus(layout.CellEpoch)
	l.If(ir.Lt, l.Load(epoch, layout.WordSize), u.epoch, func() {
		l.Store(count, layout.WordSize, ir.Value{})
		l.Store(value, layout.WordSize, ir.Value{})
		l.Store(epoch, layout.WordSize, u.epoch)
	})
	keep := func() { l.Store(value, layout.WordSize, u.sample) }
	switch inner := u.m.Value.Aggregation.Inner; inner {
	case types.Min, types.Max:
		l.If(ir.Ne, l.improves(u, cell, inner), ir.Value{}, keep)
	case types.Sum, types.Avg:
		l.AtomicAdd(value, u.sample)
	default:
		keep()
	}
	l.AtomicAdd(count, ir.Const(1))
}

// locked changes a row under its lock. If others keep that, it changes this CPU's own row,
// and failing that one in Spare.
func (l *lowerer) locked(u update, cell ir.Value, change func(u update, cell ir.Value)) {
	l.tryLocked(u, cell, lockTries, change)
	for _, name := range []string{u.m.Hot, u.m.Spare} {
		if name != "" && u.m.Accumulated {
			l.insertZeros(name, u.key)
			other := l.lookup(name, u.key)
			l.If(ir.Ne, other, ir.Value{}, func() { l.tryLocked(u, other, 2, change) })
		}
	}
	l.countBusy(u.losses)
}

// tryLocked jumps to u.done if it gets the lock. As for scratch memory, whoever adds one and
// then reads one holds it: Linux 5.10 has no compare-and-swap.
func (l *lowerer) tryLocked(u update, cell ir.Value, tries int, change func(u update, cell ir.Value)) {
	lock := cell.Plus(layout.CellLock)
	l.repeat(tries, func(ir.Value) {
		l.JumpIf(ir.Ne, l.Load(lock, layout.WordSize), ir.Value{}, l.loop.next)
		l.AtomicAdd(lock, ir.Const(1))
		l.If(ir.Eq, l.Load(lock, layout.WordSize), ir.Const(1), func() {
			change(u, cell)
			l.AtomicAdd(lock, ir.Const(-1))
			l.Jump(u.done)
		})
		l.AtomicAdd(lock, ir.Const(-1))
	}, nil)
}

// powerBucket has no branch: the verifier would follow each, and the processor mispredict it.
// As in bpftrace, a sample with its top bit set is negative, whatever its type.
func (l *lowerer) powerBucket(sample ir.Value, bits int) ir.Value {
	// Find how far the sample must be shifted to leave bits+1 bits.
	rest, shift := l.Binary(ir.Shr, sample, ir.Const(bits)), ir.Value{}
	for step := 5; step >= 0; step-- {
		exceeds := l.Binary(ir.Sar, l.Binary(ir.Sub, ir.Const(1<<(1<<step)-1), rest), ir.Const(63))
		by := l.Binary(ir.And, exceeds, ir.Const(1<<step))
		rest, shift = l.Binary(ir.Shr, rest, by), l.Binary(ir.Add, shift, by)
	}
	bucket := l.Binary(ir.Add, l.Binary(ir.Add, l.Binary(ir.Shr, sample, shift), l.Binary(ir.Shl, shift, ir.Const(bits))), ir.Const(1))
	return l.Binary(ir.And, bucket, l.Binary(ir.Xor, l.Binary(ir.Sar, sample, ir.Const(63)), ir.Const(-1)))
}

func (l *lowerer) linearBucket(sample ir.Value, a types.Aggregation, buckets int) ir.Value {
	bucket := l.Copy(ir.Value{})
	l.If(ir.SGe, sample, ir.Const(a.Min), func() {
		step := l.Binary(ir.Div, l.Binary(ir.Sub, sample, ir.Const(a.Min)), ir.Const(a.Step))
		l.Set(bucket, l.Binary(ir.Add, l.Clamp(step, buckets-2), ir.Const(1)))
	})
	return bucket
}
