package ruby

import (
	"iter"
	"slices"

	"sonde/usym/arch/arm64"
)

type arm64Code struct{ *image }

// An instruction has what the registers are known to hold before it.
type instruction struct {
	arm64.Inst
	address   uint64
	registers *arm64.Constants
}

func (m arm64Code) instructions(function uint64) iter.Seq[instruction] {
	return func(yield func(instruction) bool) {
		var registers arm64.Constants
		for address, inst := range arm64.All(m.function(function), function) {
			if !yield(instruction{inst, address, &registers}) {
				return
			}
			registers.Pass(inst, address)
		}
	}
}

// accessesOf leaves out the slots of the GOT, one of which leads to the canary.
func (m arm64Code) accessesOf(function uint64) (found accesses) {
	table := m.Section(".got")
	for s := range m.instructions(function) {
		found.calls = found.calls || s.Branch(s.address).Kind == arm64.Call
		load, ok := s.Access()
		switch place, known := s.registers.Place(load); {
		case !ok || !load.Loads || load.Base == arm64.SP || load.Base == arm64.FP:
		case !known:
			if found.members = append(found.members, load.Offset); load.Pair {
				found.members = append(found.members, load.Offset+int64(load.Size))
			}
		case table == nil || place-table.Addr >= table.Size:
			found.variables = append(found.variables, place)
		}
	}
	return found
}

func (m arm64Code) targets(function uint64) (found []uint64) {
	for s := range m.instructions(function) {
		if branch := s.Branch(s.address); branch.Direct {
			found = append(found, branch.Target)
		}
	}
	return found
}

func (m arm64Code) startsTag(function uint64) bool {
	for s := range m.instructions(function) {
		if s.address-function > tagReach {
			break
		}
		store, ok := s.Access()
		if ok && !store.Loads && slices.ContainsFunc(store.Registers[:], func(register uint8) bool {
			value, known := s.registers.Get(register)
			return known && (value == undefined || value == undefinedIn31)
		}) {
			return true
		}
	}
	return false
}

// findSlot looks in the callee too, since from 3.3 only rb_current_ec names the variable.
func (m arm64Code) findSlot(b *stepBuild, function uint64) bool {
	b.VectorEntrySize = m.vectorEntrySize()
	return slices.ContainsFunc(slices.Insert(m.callees(function), 0, function), func(f uint64) bool { return m.readsSlot(b, f) })
}

// readsSlot gives the thread pointer and the loader's offset values that no address has. They show in the address of the variable.
func (m arm64Code) readsSlot(b *stepBuild, function uint64) bool {
	const pointer, offset, maxSlot = 1 << 62, 1 << 61, 1 << 20
	var registers arm64.Constants
	var source uint64
	for address, inst := range arm64.All(m.function(function), function) {
		load, accesses := inst.Access()
		place, known := registers.Place(load)
		descriptor, described := registers.Get(arm64.X0)
		before, branch := registers, inst.Branch(address)
		registers.Pass(inst, address)
		switch loads := accesses && known && load.Loads; {
		case inst.Is(0xffffffe0, 0xd53bd040): // mrs from tpidr_el0
			registers.Set(uint8(inst.Bits(0, 5)), pointer)
		case loads && place&^offset-pointer < maxSlot:
			if b.ContextSlot = int64(place % maxSlot); place&offset != 0 {
				b.TlsOffset = m.fromBias(source)
			}
			return true
		case loads: // an offset that the loader fills in
			source = place
			registers.Set(load.Registers[0], offset)
		case branch.Kind == arm64.Call && !branch.Direct && described && b.VectorEntrySize != 0:
			// A descriptor's second word is its function's argument, and that keeps the other registers.
			source, registers = descriptor+wordSize, before
			registers.Set(arm64.X0, offset)
		}
	}
	return false
}
