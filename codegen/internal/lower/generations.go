package lower

// clear and zero take effect by raising the map's generation, which is part of each key: see
// plan.Map.Generation. An event that can read a map holds one generation of it from start to
// finish. Otherwise it could read a count that is then printed, and store it in the next.
//
// No order between CPUs is needed for that. Any value of the word gives a row that some print will show,
// since user space waits for the running programs before it takes a generation's rows.

import (
	"golang.org/x/sys/unix"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// A generationSnapshot is the variables in which an event keeps the low halves of a map's Generation and Since.
type generationSnapshot struct {
	m                 *layout.Map
	generation, since *checked.Var
}

// generations is what one program knows of them.
type generations struct {
	snapshots  []*generationSnapshot
	snapshotOf map[*layout.Map]*generationSnapshot
	// moveOn has the maps that the probe updates after it has cleared or zeroed them. Of any
	// other it goes on reading what it cleared, as a script for bpftrace may expect.
	moveOn map[*checked.Map]bool
	// printedEarly has those that it updates after a print, and never clears or zeroes.
	printedEarly map[*checked.Map]bool
}

// snapshotGenerations comes before the predicate.
func (l *lowerer) snapshotGenerations(body []checked.Stmt) {
	l.snapshotOf, l.moveOn = map[*layout.Map]*generationSnapshot{}, layout.UpdatedAfter(body, checked.Clear, checked.Zero)
	l.printedEarly = layout.UpdatedAfter(body, checked.PrintMap)
	walk.Each(body, func(node walk.Node) bool {
		used, _ := walk.Map(node)
		call, isCall := node.(*checked.Call)
		if isCall && (call.Fn == checked.Clear || call.Fn == checked.Zero) {
			delete(l.printedEarly, used)
			return true
		}
		if used == nil || isCall && call.Fn == checked.PrintMap {
			return true
		}
		if m := l.Maps[used]; m.HasGenerations() && !m.Accumulated && l.snapshotOf[m] == nil {
			s := &generationSnapshot{m, &checked.Var{Type: types.Uint32}, &checked.Var{Type: types.Uint32}}
			l.snapshots, l.snapshotOf[m] = append(l.snapshots, s), s
			l.takeSnapshot(s)
		}
		return true
	})
}

func (l *lowerer) takeSnapshot(s *generationSnapshot) {
	generation := l.Load(address(s.m.Generation), layout.WordSize)
	l.setVariable(s.generation, l.Extend(generation, 4, false))
	if s.m.HasKeyRows() {
		// A clear may come between the two loads. The lesser of them keeps this event out of what follows it.
		l.fence() // Since is stored first, and so must be loaded last.
		ahead := l.Binary(ir.Sub, l.Load(address(s.m.Since), layout.WordSize), generation)
		since := l.Binary(ir.Add, generation, l.Binary(ir.And, ahead, l.Binary(ir.Sar, ahead, ir.Const(63))))
		l.setVariable(s.since, l.Extend(since, 4, false))
	}
}

// shareGenerations moves the snapshots to scratch memory, where the probe's other functions can see them.
func (l *lowerer) shareGenerations() {
	share := func(v *checked.Var) {
		value := l.variable(v)
		l.homes[v] = l.reserveScratch(v.Type.Size)
		l.setVariable(v, value)
	}
	for _, s := range l.snapshots {
		if share(s.generation); s.m.HasKeyRows() {
			share(s.since)
		}
	}
}

// generation returns what goes into the tag of a row.
func (l *lowerer) generation(m *layout.Map) ir.Value {
	switch {
	case l.snapshotOf[m] != nil:
		return l.variable(l.snapshotOf[m].generation)
	case m.HasGenerations():
		return l.Load(address(m.Generation), 4)
	}
	return ir.Value{}
}

// since returns what goes into the tag of a key row.
func (l *lowerer) since(m *layout.Map) ir.Value { return l.variable(l.snapshotOf[m].since) }

// presentRows returns what builds a jump unless the row of a kernel key stands for one of the keys that the map has
// now. So a loop goes on over the same rows if its body clears the map.
func (l *lowerer) presentRows(m *layout.Map) (skipOthers func(l *lowerer, key ir.Value, skip *ir.Block)) {
	if !m.HasGenerations() {
		return func(*lowerer, ir.Value, *ir.Block) {}
	}
	present, wanted := l.generation, l.reserveScratch(layout.WordSize)
	if m.HasKeyRows() {
		present = l.since
	}
	l.Store(l.addressOf(wanted), layout.WordSize, present(m))
	return func(l *lowerer, key ir.Value, skip *ir.Block) {
		tag := key.Plus(m.TagOffset)
		if m.HasKeyRows() {
			l.JumpIf(ir.Lt, l.Load(tag.Plus(4), 4), ir.Const(plan.KeyRow), skip)
		}
		l.JumpIf(ir.Ne, l.Load(tag, 4), l.Load(l.addressOf(wanted), layout.WordSize), skip)
	}
}

// addKeyRow follows the insert of a row, as the key row's delete precedes a row's. So a race
// between the two leaves no row without one. The filler is any value for the map.
func (l *lowerer) addKeyRow(m *layout.Map, key, filler, losses ir.Value) {
	if !m.HasKeyRows() {
		return
	}
	l.asKeyRow(m, key, func() {
		done := new(ir.Block)
		l.JumpIf(ir.Ne, l.findRow(m, key), ir.Value{}, done)
		jumpIfStored := func(result ir.Value) ir.Value {
			l.JumpIf(ir.Eq, result, ir.Value{}, done)
			l.JumpIf(ir.Eq, result, errno(unix.EEXIST), done)
			return result
		}
		l.jumpIfFull(jumpIfStored(l.insert(m.Main, key, filler)), losses, done)
		if m.Spare != "" {
			jumpIfStored(l.spill(m, key, filler, unix.BPF_NOEXIST))
		}
		l.countBusy(losses)
		l.Enter(done)
	})
}

// isKept returns 1 if a key that has no row is one that zero has kept, or else 0.
func (l *lowerer) isKept(m *layout.Map, key ir.Value) ir.Value {
	if !m.HasKeyRows() {
		return ir.Value{}
	}
	return l.shared("kept_"+m.Main, []ir.Value{key}, func(l *lowerer, args []ir.Value) (kept ir.Value) {
		l.asKeyRow(m, args[0], func() { kept = l.Test(ir.Ne, l.findRow(m, args[0]), ir.Value{}) })
		return kept
	})
}

// endGeneration returns the generation that a print, clear or zero is about, and ends it unless that is a print.
func (l *lowerer) endGeneration(subject *checked.Map, action plan.Action) ir.Value {
	m := l.Maps[subject]
	if !m.HasGenerations() {
		return ir.Value{}
	}
	generation := l.Load(address(m.Generation), layout.WordSize)
	if action == plan.PrintMap {
		return generation
	}
	if action == plan.ClearMap && m.HasKeyRows() {
		l.Store(address(m.Since), layout.WordSize, l.Binary(ir.Add, generation, ir.Const(1)))
		l.fence()
	}
	l.AtomicAdd(address(m.Generation), ir.Const(1))
	if s := l.snapshotOf[m]; s != nil && l.moveOn[subject] {
		l.takeSnapshot(s)
	}
	return generation
}
