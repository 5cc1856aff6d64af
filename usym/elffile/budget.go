package elffile

// What a file says of its own sizes costs its author nothing: it may be sparse, or compressed.
// So one piece of a file may take only so many times the room that the file takes on disk, and
// the pieces of all files share a budget. A piece is charged for as long as anything refers to it.

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"weak"

	"golang.org/x/sys/unix"
)

const (
	// MaxRead is the most that one section or range may occupy in memory.
	MaxRead = 1 << 30
	// Debug information compresses about fivefold, and a file system may compress too.
	maxExpansion, alwaysPlausible = 64, 1 << 20
	// maxBudget is lowered to a quarter of the machine's memory. Pieces below leastCharged are free.
	maxBudget, leastCharged = 2 << 30, 64 << 10
)

// plausibleFor returns the most that so many stored bytes may stand for.
func plausibleFor(stored uint64) uint64 { return alwaysPlausible + maxExpansion*min(stored, MaxRead) }

func (f *File) maxPart() uint64 { return min(MaxRead, plausibleFor(f.stored)) }

// allocate returns room for a piece of the file.
func (f *File) allocate(size uint64) ([]byte, error) {
	if size > f.maxPart() {
		return nil, fmt.Errorf("%s: a part of %d bytes exceeds the limit of %d for this file", f.Path, size, f.maxPart())
	}
	data, err := Allocate(size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return data, nil
}

// Allocate returns room within the budget, which traced files of other formats share too.
func Allocate(size uint64) ([]byte, error) {
	if size < leastCharged {
		return make([]byte, size), nil
	}
	if data := pieces().take(size); data != nil {
		return data, nil
	}
	return nil, fmt.Errorf("no room for %d more bytes within the %d MiB that all files share", size, pieces().limit>>20)
}

var pieces = sync.OnceValue(func() *budget {
	var machine unix.Sysinfo_t
	unix.Sysinfo(&machine) //nolint:errcheck // it fails only for a bad pointer
	return &budget{limit: min(maxBudget, machine.Totalram*uint64(machine.Unit)/4)}
})

type budget struct {
	limit uint64

	mu      sync.Mutex
	spent   uint64
	charges []charge
}

type charge struct {
	data weak.Pointer[byte]
	size uint64
}

// take returns nil if there is no room.
func (b *budget) take(size uint64) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spent+size > b.limit {
		runtime.GC()
		b.charges = slices.DeleteFunc(b.charges, func(c charge) (freed bool) {
			if freed = c.data.Value() == nil; freed {
				b.spent -= c.size
			}
			return freed
		})
	}
	if b.spent+size > b.limit {
		return nil
	}
	data := make([]byte, size)
	b.charges, b.spent = append(b.charges, charge{weak.Make(&data[0]), size}), b.spent+size
	return data
}
