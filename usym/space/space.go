package space

import (
	"math"
	"slices"
	"sort"

	"sonde/usym/store"
)

const never = math.MaxUint64

// maxStale is how many mappings a space may gain before it is read again. Since no munmap is
// reported, one that keeps mapping at new addresses would grow for ever.
const maxStale = 1 << 14

// maxDeferred is how many records of mappings may wait for a process to be looked up.
const maxDeferred = 256

// Mapping is a range of executable memory.
type Mapping struct {
	Start, End uint64
	// File is nil for generated code.
	File *store.File
	// NotELF marks generated code that is known to lie in a file.
	NotELF bool
	// Offset is where Start lies in the file.
	Offset uint64
}

// Frame returns the place in the mapping's file that an address stands for.
func (m Mapping) Frame(address uint64, kind store.Kind) store.Frame {
	return store.Frame{File: m.File, Offset: address - m.Start + m.Offset, Kind: kind}
}

func (m Mapping) holds(address uint64) bool { return m.Start <= address && address < m.End }

// span is a mapping and the time for which it held.
type span struct {
	Mapping
	since, until uint64
	// seen tells the store where to find the file again.
	seen *store.Mapping
}

// space is one address space of a process, from a fork or exec to the next.
type space struct {
	id    uint64
	begin uint64
	// readAt is when the space was read from /proc, or zero if records built it.
	readAt uint64
	// doubt is the time from which changes may have been missed.
	doubt uint64
	// partial says that mappings from before the first record are missing.
	partial bool
	// real is how many mappings a reading found, here or in the space that was forked.
	real int
	// program is the file that was executed, if that is known.
	program *store.File

	// current is sorted and has no overlaps. It is copied before a change if a fork shares it.
	current []span
	shared  bool
	// replaced holds what newer mappings have covered, oldest first.
	replaced []span
	// deferred are the records of mappings that those two still lack.
	deferred []Record
}

// firstEndingAfter returns the index in current of the first span that ends after an address.
func (s *space) firstEndingAfter(address uint64) int {
	return sort.Search(len(s.current), func(i int) bool { return s.current[i].End > address })
}

func (s *space) find(address, time uint64) *span {
	if i := s.firstEndingAfter(address); i < len(s.current) && s.current[i].holds(address) && s.current[i].since <= time {
		return &s.current[i]
	}
	after := sort.Search(len(s.replaced), func(i int) bool { return s.replaced[i].until > time })
	for i := after; i < len(s.replaced); i++ {
		if old := &s.replaced[i]; old.holds(address) && old.since <= time {
			return old
		}
	}
	return nil
}

// insert lays a new mapping over whatever was there. The kernel reports no
// munmap, so this is the only way in which a mapping ends.
func (s *space) insert(fresh span) {
	if s.shared {
		s.current, s.shared = slices.Clone(s.current), false
	}
	first := s.firstEndingAfter(fresh.Start)
	last := first
	pieces := []span{fresh}
	for ; last < len(s.current) && s.current[last].Start < fresh.End; last++ {
		old := s.current[last]
		if old.File == nil && fresh.File == nil && !fresh.NotELF && !old.NotELF && old.Start <= fresh.Start && fresh.End <= old.End {
			return // a JIT compiler changing the protection of its own pages
		}
		if old.Start < fresh.Start {
			pieces = slices.Insert(pieces, 0, old.cut(old.Start, fresh.Start))
		}
		if old.End > fresh.End {
			pieces = append(pieces, old.cut(fresh.End, old.End))
		}
		// What /proc showed after this change says nothing of the time before it.
		if old.since > 0 || fresh.since > s.readAt {
			old = old.cut(max(old.Start, fresh.Start), min(old.End, fresh.End))
			old.until = fresh.since
			s.replaced = append(s.replaced, old)
		}
	}
	s.current = slices.Replace(s.current, first, last, pieces...)
}

func (s span) cut(start, end uint64) span {
	s.Offset += start - s.Start
	s.Start, s.End = start, end
	return s
}

// process is the spaces that one pid has had, oldest first. They may belong to
// several processes, since pids are reused.
type process struct {
	spaces []*space
	parent int
	// exiting says that the main thread has ended.
	exiting bool
	// goneAt is when the process was found to be gone, or zero.
	goneAt uint64
}

// at returns the index of the space that held at a time, or -1.
func (p *process) at(time uint64) int {
	i := len(p.spaces) - 1
	for i >= 0 && p.spaces[i].begin > time {
		i--
	}
	return i
}

func (p *process) latest() *space { return p.spaces[len(p.spaces)-1] }

// forget drops what no event from before onwards can need.
func (p *process) forget(before uint64) {
	p.spaces = slices.Delete(p.spaces, 0, max(p.at(before), 0))
	for _, s := range p.spaces {
		s.replaced = slices.DeleteFunc(s.replaced, func(old span) bool { return old.until <= before })
	}
}
