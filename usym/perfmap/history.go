package perfmap

// A JIT compiler may give an address to one function after another. A map has no times, but it
// only grows, so its length at an event says which entries there were. The kernel notes that length
// once it watches the map. Until then, what is known is when the map was read and last written.
//
// HotSpot's maps are not logs but dumps, of the code that there is when one is asked for. An event
// takes its names from the first dump after it, or else from the last.

import (
	"io/fs"
	"os"
	"time"
	"unique"

	"sonde/usym/procfs"
)

// A Stamp is a file's size, above the nanoseconds of its time of modification. Zero is unknown.
type Stamp uint64

const stampSizeShift = 30

// timestampLag is how far a file's times may be behind: the slowest tick that a kernel can have.
const timestampLag = 10 * time.Millisecond

func stampOf(info fs.FileInfo) Stamp {
	return Stamp(info.Size())<<stampSizeShift | Stamp(info.ModTime().Nanosecond())
}

func (s Stamp) size() int64 { return int64(s >> stampSizeShift) }

// A checkpoint is a time, by CLOCK_MONOTONIC, by which the map had been written up to a position.
// Positions go on counting when a map is written anew.
type checkpoint struct {
	time     uint64
	position int64
}

// A Moment is an event's place in a map: it had been written at least up to from, and at most up to to.
type Moment struct{ from, to int64 }

// At returns the place of an event, given its time and the stamp that the kernel saw.
func (m *Map) At(eventTime uint64, stamp Stamp) Moment {
	if m.watchedAt == 0 || eventTime < m.watchedAt {
		stamp = 0 // it is that of an earlier process with this pid
	}
	if (stamp == 0 || stamp != m.stamp) && m.checkedAt <= eventTime {
		m.Refresh()
	}
	end := m.latest.position
	unchanged := time.Since(m.modified) > time.Duration(procfs.Now()-eventTime)+timestampLag
	switch {
	case stamp == 0 && unchanged, stamp == m.stamp, eventTime >= m.latest.time:
		return Moment{end, end}
	case stamp != 0 && eventTime >= m.rewrittenAt:
		end = min(end, m.base+stamp.size())
		return Moment{end, end}
	case stamp != 0 && stamp == m.formerStamp:
		return Moment{m.base, m.base}
	case eventTime >= m.previous.time:
		return Moment{m.previous.position, end}
	}
	return Moment{0, end}
}

// A Use tells apart the functions that an address has held. The zero one is the first, which the map may
// name only later. The others have their names, and one that cannot be told has none.
type Use unique.Handle[function]

// UseAt returns what an address held at an event. The caller then holds the address, unless it does already.
func (m *Map) UseAt(address uint64, at Moment) Use {
	if _, held := m.held[address]; !held {
		m.held[address] = heldAddress{from: at.to}
	}
	if m.dumps {
		return Use{}
	}
	first := m.first(address)
	orFirst := func(position int64) function {
		if e := m.index.lastUpTo(address, position); e.name != "" {
			return e.function
		}
		return first
	}
	then := orFirst(at.to)
	if orFirst(at.from) != then {
		then = function{}
	}
	if then != orFirst(m.latest.position) {
		m.reused, m.maps.changed[m] = true, true
	}
	if then == first {
		return Use{}
	}
	return Use(unique.Make(then))
}

// first returns the first use of a held address, and keeps it once nothing that is still to come can change it.
func (m *Map) first(address uint64) function {
	h, held := m.held[address]
	if h.name != "" || h.ambiguous {
		return h.function
	}
	if !m.dumps {
		h.from = 0
	}
	if h.function = m.index.firstAfter(address, h.from).function; h.name == "" {
		return m.index.lastUpTo(address, m.latest.position).function
	}
	if held {
		m.held[address] = h
	}
	return h.function
}

// noteReuse looks for held addresses to which a new entry gives another name.
func (m *Map) noteReuse(e entry) {
	check := func(address uint64, h heldAddress) {
		old := m.index.lastUpTo(address, e.position)
		if old.name == "" || old.function == e.function {
			return
		}
		// A writer that buffers its lines names several uses of an address at once, after their events.
		if m.reused = true; h.name == "" && old.position > m.latest.position && m.index.lastUpTo(address, m.latest.position).name == "" {
			h.ambiguous = true
			m.held[address] = h
		}
	}
	if e.size < uint64(len(m.held)) {
		for address := e.start; address-e.start < e.size; address++ {
			if h, held := m.held[address]; held {
				check(address, h)
			}
		}
		return
	}
	for address, h := range m.held {
		if address-e.start < e.size {
			check(address, h)
		}
	}
}

// A Watcher is the kernel's side. It gives each stack the stamp of its process's map, trusts the
// identities of stacks only while that is the stamp that it was told, and makes the generation part of them.
type Watcher interface {
	WatchPerfMap(pid int, file *os.File, stamp, generation uint64) error
	UnwatchPerfMap(pid int)
}

// Publish tells the Watcher what has been read. Call it after each batch of stacks, and again soon if it reports so:
// a stamp is given out only after one more batch, since a stack that is still under way may hold a reused address.
func (s *Maps) Publish() (again bool) {
	if s == nil {
		return false
	}
	for m := range s.changed {
		if m.reused {
			m.generation, m.reused = m.generation+1, false
		}
		stamp := m.stamp
		if m.grown {
			stamp, m.grown, again = 0, false, true
		} else {
			delete(s.changed, m)
		}
		var file *os.File
		if m.file != nil {
			file = m.file.OS()
		}
		// Without the kernel's help, times place the events.
		if s.Watcher != nil && s.newest[m.pid] == m && s.Watcher.WatchPerfMap(m.pid, file, uint64(stamp), m.generation) == nil && m.watchedAt == 0 && file != nil {
			m.watchedAt = procfs.Now()
		}
	}
	return again
}

// Generation counts the times that addresses of stacks have been found reused.
func (m *Map) Generation() uint64 { return m.generation }
