package cfi

import (
	"cmp"
	"debug/elf"
	"slices"

	"sonde/usym/arch"
)

// A boundary is code at the edge of a stack, whose rules are commonly missing
// or wrong. One that is returned to without having called starts a byte
// early, since that is where a return address is looked up.
type boundary struct {
	start, end uint64
	rule       func(*arch.Frames) Rule
}

// boundaryReach is more than a boundary, what precedes it and the instruction after it.
const boundaryReach = 80

// boundaryAt returns the boundary that holds an address.
func (t *Table) boundaryAt(segment elf.ProgHeader, address uint64) (boundary, bool) {
	found := t.searchBoundaries([]boundary{t.entry()}, segment, address, address+1, make([]byte, 2*boundaryReach+1))
	for _, b := range sortBoundaries(found) {
		if b.start <= address && address < b.end {
			return b, true
		}
	}
	return boundary{}, false
}

// boundaries returns those of a segment, in order.
func (t *Table) boundaries(segment elf.ProgHeader) []boundary {
	const chunk, alwaysSearched, mostSearched, mostFound = 64 << 10, 4 << 20, 1 << 30, 1 << 12
	var found []boundary
	if entry := t.entry(); entry.start-segment.Vaddr < segment.Filesz && entry.end > entry.start {
		found = append(found, entry)
	}
	// Such code belongs to C libraries, and to runtimes that do without them.
	// A large file that links to others is not worth reading for it.
	if segment.Filesz <= alwaysSearched || len(t.file.Needed()) == 0 {
		buffer := make([]byte, min(chunk, segment.Filesz)+2*boundaryReach)
		for from := segment.Vaddr; from < segment.Vaddr+min(segment.Filesz, mostSearched) && len(found) < mostFound; from += chunk {
			found = t.searchBoundaries(found, segment, from, from+chunk, buffer)
		}
	}
	return sortBoundaries(found)
}

func sortBoundaries(found []boundary) []boundary {
	slices.SortStableFunc(found, func(a, b boundary) int { return cmp.Compare(a.start, b.start) })
	return found
}

// searchBoundaries appends the boundaries that reach into a range of addresses.
func (t *Table) searchBoundaries(found []boundary, segment elf.ProgHeader, from, to uint64, buffer []byte) []boundary {
	base := from - min(boundaryReach, from-segment.Vaddr)
	size := min(to+boundaryReach, segment.Vaddr+segment.Filesz) - base
	n, _ := t.file.ReadAt(buffer[:size], int64(base-segment.Vaddr+segment.Off))
	for _, b := range t.processor.findBoundaries(buffer[:n], base) {
		if b.start < to && b.end > from {
			found = append(found, b)
		}
	}
	return found
}
