package perfmap

import (
	"bytes"
	"iter"
	"math/bits"
	"slices"
	"strconv"
)

// maxNeighbours is far more entries than fit in a cell without covering each other. The rest are its history.
const maxNeighbours = 32

// entryBytes is about what an entry takes beside its name, in a cell of its own.
const entryBytes = 128

// A function is what a frame shows of an entry.
type function struct {
	start uint64
	name  string
}

type entry struct {
	function
	size uint64
	// position is where its line ends.
	position int64
}

// A cell holds the entries whose size has this many bits, and that start in one aligned
// range of 1<<bits bytes. So an address lies in entries of at most two cells of each size.
type cell struct {
	bits  int
	start uint64
}

// An index finds the entries that hold an address, and can grow between searches.
type index struct {
	cells map[cell][]entry
	// sizes has a bit for each size of cell in use.
	sizes uint64
	// bytes estimates its memory.
	bytes int
}

// parse takes a line of the form "START SIZE NAME", in hexadecimal.
func parse(line []byte, position int64) (e entry, ok bool) {
	start, line := cutNumber(line)
	size, name := cutNumber(line)
	name = bytes.TrimSpace(name)
	return entry{function{start, string(name)}, size, position}, start != 0 && size != 0 && size>>32 == 0 && len(name) > 0
}

// add leaves out an entry that only repeats the one in force, unless that is no later than since.
func (x *index) add(e entry, since int64) {
	if x.cells == nil {
		x.cells = map[cell][]entry{}
	}
	n := bits.Len64(e.size)
	at := cell{n, e.start >> n}
	entries := x.cells[at]
	if len(entries) > 0 {
		if old := x.lastUpTo(e.start, e.position); old.function == e.function && old.size == e.size && old.position > since &&
			x.lastUpTo(e.start+e.size-1, e.position) == old {
			return
		}
	}
	x.bytes -= bytesOf(entries)
	if len(entries) == maxNeighbours {
		// The oldest of those that start at the same place, or else the oldest.
		covered := slices.IndexFunc(entries, func(old entry) bool { return old.start == e.start })
		entries = slices.Delete(entries, max(covered, 0), max(covered, 0)+1)
	}
	x.cells[at] = append(entries, e)
	x.sizes |= 1 << n
	x.bytes += bytesOf(x.cells[at])
}

func bytesOf(entries []entry) (n int) {
	for _, e := range entries {
		n += entryBytes + len(e.name)
	}
	return n
}

// cutNumber returns zero for a field that is no number.
func cutNumber(line []byte) (number uint64, rest []byte) {
	field, rest, _ := bytes.Cut(bytes.TrimLeft(line, " "), []byte(" "))
	number, err := strconv.ParseUint(string(bytes.TrimPrefix(field, []byte("0x"))), 16, 64)
	if err != nil {
		return 0, nil
	}
	return number, rest
}

// holding lists the entries that hold an address, in no order.
func (x *index) holding(address uint64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for sizes := x.sizes; sizes != 0; sizes &= sizes - 1 {
			n := bits.TrailingZeros64(sizes)
			for _, start := range [...]uint64{address >> n, address>>n - 1} {
				entries := x.cells[cell{n, start}]
				for i := range entries {
					if address-entries[i].start < entries[i].size && !yield(&entries[i]) {
						return
					}
				}
			}
		}
	}
}

// lastUpTo returns the zero entry if none up to the position holds the address.
func (x *index) lastUpTo(address uint64, position int64) (last entry) {
	for e := range x.holding(address) {
		if e.position <= position && e.position > last.position {
			last = *e
		}
	}
	return last
}

// firstAfter returns the zero entry if none after the position holds the address.
func (x *index) firstAfter(address uint64, position int64) (first entry) {
	for e := range x.holding(address) {
		if e.position > position && (first.position == 0 || e.position < first.position) {
			first = *e
		}
	}
	return first
}
