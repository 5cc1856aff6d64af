package lower

import (
	"fmt"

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
// atomic adds, or as extremes.go says.

// promotionOdds is how many updates of Main it takes, on average, to give one's key a row in Hot.
const promotionOdds = 1024

func (l *lowerer) insert(name string, key, row ir.Value) ir.Value {
	return l.mapHelper(asm.FnMapUpdateElem, name, key, row, ir.Const(unix.BPF_NOEXIST))
}

// row returns the row to update for a key. If it can have none, it counts the loss and jumps to done.
func (l *lowerer) row(m *layout.Map, key, losses ir.Value, done *ir.Block) ir.Value {
	first, found := m.Main, new(ir.Block)
	if m.Hot != "" {
		first = m.Hot
	}
	cell, empty := l.lookup(first, key), l.emptyRow(m, key)
	search := func(name string) {
		l.Set(cell, l.lookup(name, key))
		l.JumpIf(ir.Ne, cell, ir.Value{}, found)
	}
	l.Rarely(ir.Eq, cell, ir.Value{}, func() {
		if m.Hot != "" {
			l.Set(cell, l.lookup(m.Main, key))
			l.If(ir.Ne, cell, ir.Value{}, func() {
				l.JumpIf(ir.Ne, l.Binary(ir.Mod, l.Helper(asm.FnGetPrandomU32), ir.Const(promotionOdds)), ir.Value{}, found)
				l.insert(m.Hot, key, empty)
				l.Jump(found)
			})
		}
		l.ifSpilled(m, func() { search(m.Spare) })
		result := l.insert(m.Main, key, empty)
		if m.HasKeyRows() {
			l.If(ir.Ne, result, errno(unix.E2BIG), func() { l.addKeyRow(m, key, empty, losses) })
		}
		search(m.Main)
		l.jumpIfFull(result, losses, done)
		// If the row was there and has gone, the update came just before a delete or a clear.
		l.JumpIf(ir.Eq, result, ir.Value{}, done)
		l.JumpIf(ir.Eq, result, errno(unix.EEXIST), done)
		if m.Spare != "" {
			l.spill(m, key, empty, unix.BPF_NOEXIST)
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
		bucket = l.shared(fmt.Sprint("power_bucket", a.Bits), []ir.Value{sample}, func(l *lowerer, args []ir.Value) ir.Value {
			return l.powerBucket(args[0], a.Bits)
		})
	case plan.LinearHist:
		bucket = l.linearBucket(sample, a, m.Buckets)
	case plan.TimeSeries:
		epoch = l.Binary(ir.Div, l.bootClockPlus(l.Host.WallOffset), ir.Const(a.Interval))
		bucket = l.Binary(ir.Mod, epoch, ir.Const(a.Intervals))
	}
	key := l.key(m, s.Key, bucket)
	if !m.OnlyTwin {
		l.feed(m, key, sample, epoch)
	}
	if m.Twin != nil {
		l.tag(m.Twin, key, bucket)
		l.feed(m.Twin, key, sample, epoch)
	}
}

func (l *lowerer) feed(m *layout.Map, key, sample, epoch ir.Value) {
	args := []ir.Value{key, sample, epoch, l.newMapLosses(m)}
	l.shared("feed_"+m.Main, args, func(l *lowerer, args []ir.Value) ir.Value {
		u := update{m: m, key: args[0], sample: args[1], epoch: args[2], losses: args[3], done: new(ir.Block)}
		l.addSample(u, l.cellIn(u, l.row(m, u.key, u.losses, u.done)))
		l.Enter(u.done)
		return ir.Value{}
	})
}

func (l *lowerer) addSample(u update, cell ir.Value) {
	value := cell.Plus(layout.CellValue)
	switch u.m.Function() {
	case types.Min, types.Max:
		l.addToExtreme(u, cell)
		return
	case types.Sum, types.Avg, types.Stats:
		l.AtomicAdd(value, u.sample)
	case types.Hist, types.LHist:
		if u.m.ValueSize > layout.CellValue {
			l.AtomicAdd(value, u.sample)
		}
	case types.TSeries:
		l.Store(value, layout.WordSize, u.sample)
	}
	if u.m.Kind != plan.Sum {
		l.AtomicAdd(cell.Plus(layout.CellCount), ir.Const(1))
	}
}

// cellIn returns the cell of a row that takes an update. In a plan.Slot, the first sample of a
// new interval turns to the cell that is empty, and empties the other for the next time. CPUs
// that do so at once all store the same, so it takes no lock. Nor does it need an order, as the emptied
// cell is not used for a whole round of intervals.
func (l *lowerer) cellIn(u update, row ir.Value) ir.Value {
	if u.m.Kind != plan.TimeSeries {
		return row
	}
	cell := func(turn ir.Value) ir.Value {
		return l.Track(l.Binary(ir.Add, row, l.Track(l.Binary(ir.Mul, l.Track(l.Binary(ir.And, turn, ir.Const(1))), ir.Const(layout.CellSize)))))
	}
	turn := l.Copy(l.Load(row.Plus(layout.SlotTurn), layout.WordSize))
	l.Rarely(ir.Lt, l.Binary(ir.Shr, turn, ir.Const(1)), u.epoch, func() {
		old := cell(turn)
		l.Set(turn, l.Binary(ir.Or, l.Binary(ir.Shl, u.epoch, ir.Const(1)), l.Binary(ir.Xor, l.Binary(ir.And, turn, ir.Const(1)), ir.Const(1))))
		l.Store(row.Plus(layout.SlotTurn), layout.WordSize, turn)
		l.Store(old.Plus(layout.CellCount), layout.WordSize, ir.Value{})
		l.Store(old.Plus(layout.CellValue), layout.WordSize, ir.Value{})
	})
	return cell(turn)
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
