package maps

import (
	"cmp"
	"slices"
	"sort"

	"sonde/codegen/plan"
)

// A generation is the rows of one that were taken out of the kernel.
type generation struct {
	number uint64
	*rowSet
	// zeroed is set once it has only the keys that zero kept.
	zeroed bool
}

// generations may be very many, if a kernel event clears the map, so the oldest are quick to find.
type generations struct {
	byNumber map[uint64]*generation
	list     []*generation
	isSorted bool
}

// of returns a generation, which it adds if need be.
func (all *generations) of(number uint64, m *plan.Map) *generation {
	if all.byNumber == nil {
		all.byNumber = map[uint64]*generation{}
	}
	g := all.byNumber[number]
	if g == nil {
		g = &generation{number: number, rowSet: newRowSet(m)}
		all.byNumber[number], all.list, all.isSorted = g, append(all.list, g), false
	}
	return g
}

// upTo returns the generations up to the given one, from the oldest.
func (all *generations) upTo(number uint64) []*generation {
	if !all.isSorted {
		slices.SortFunc(all.list, func(a, b *generation) int { return cmp.Compare(a.number, b.number) })
		all.isSorted = true
	}
	return all.list[:sort.Search(len(all.list), func(i int) bool { return all.list[i].number > number })]
}

// replace puts one generation, or none if that is nil, in the place of those up to the given one.
func (all *generations) replace(number uint64, by *generation) {
	gone := all.upTo(number)
	if len(gone) == 0 {
		return
	}
	for i, g := range gone {
		delete(all.byNumber, g.number)
		gone[i] = nil
	}
	if by != nil {
		gone = gone[:len(gone)-1]
		all.byNumber[by.number], all.list[len(gone)] = by, by
	}
	all.list = all.list[len(gone):]
}
