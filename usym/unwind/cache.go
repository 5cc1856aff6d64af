package unwind

import "sonde/usym/cfi"

const cacheBits = 11

// A placeCache keeps something for each of some places in files. The zero value is empty.
type placeCache[T any] struct {
	slots *[1 << cacheBits]cacheSlot[T]
}

type cacheSlot[T any] struct {
	table  *cfi.Table
	offset uint64
	entry  T
}

// at returns a place's entry, which is zero if it was not found. It is valid until the next call.
func (c *placeCache[T]) at(code Code) (entry *T, found bool) {
	if c.slots == nil {
		c.slots = new([1 << cacheBits]cacheSlot[T])
	}
	const goldenRatio = 0x9e3779b97f4a7c15
	slot := &c.slots[code.Offset*goldenRatio>>(64-cacheBits)]
	if found = slot.table == code.Table && slot.offset == code.Offset; !found {
		*slot = cacheSlot[T]{table: code.Table, offset: code.Offset}
	}
	return &slot.entry, found
}
