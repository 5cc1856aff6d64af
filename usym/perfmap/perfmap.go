// Package perfmap names generated code, from the /tmp/perf-PID.map that a JIT compiler writes.
//
// A map is followed while its process lives: it may appear late, grow, or be written anew.
// After that only the names of the addresses that stacks hold are kept.
//
// Nothing here is safe for concurrent use.
package perfmap

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"strings"
	"time"
	"unique"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"sonde/usym/guarded"
	"sonde/usym/procfs"
)

const (
	// maxFollowed bounds the open maps, and maxBytes what is read of each.
	maxFollowed = 256
	maxBytes    = 256 << 20
	// maxIndexed bounds the memory of all their entries together.
	maxIndexed = 512 << 20
	// A longer line is ignored.
	maxLine = 64 << 10
	// tailBytes of what was read are compared, to tell a map that grew from one written anew.
	tailBytes = 256
	// goneRounds is how many calls of Tidy a map outlasts its process, for the stacks still under way.
	goneRounds = 4
)

// Maps is the maps of all processes. A nil one has nothing to tidy, count or close.
type Maps struct {
	// Watcher may be nil.
	Watcher Watcher
	// changed has the maps of which the Watcher is to be told, and newest the one of each pid that it knows.
	changed map[*Map]bool
	newest  map[int]*Map

	followed *simplelru.LRU[process, *Map]
	started  time.Time
	warn     func(string)
	warned   map[string]bool
	// room is what is left of maxIndexed.
	room int

	opened, named, unnamed uint64
}

type process struct {
	pid   int
	space uint64
}

// New returns a set that follows no map yet.
func New(warn func(message string)) *Maps {
	s := &Maps{started: time.Now(), warn: warn, warned: map[string]bool{}, room: maxIndexed, changed: map[*Map]bool{}, newest: map[int]*Map{}}
	s.followed, _ = simplelru.NewLRU(maxFollowed, func(_ process, m *Map) { m.retire() }) // it fails only for a size below one
	return s
}

// Of returns the map of one address space of a process, whether or not there is a file yet.
// The sooner it is called, the likelier that the process is there to say where its /tmp is.
func (s *Maps) Of(pid int, space uint64) *Map {
	m, ok := s.followed.Get(process{pid, space})
	if !ok {
		m = &Map{maps: s, pid: pid, held: map[uint64]heldAddress{}}
		if m.owner, ok = findOwner(pid); !ok {
			m.owner = owner{pid: pid, user: anyUser, started: s.started}
		}
		if earlier := s.newest[pid]; earlier != nil {
			m.generation = earlier.generation
		}
		s.newest[pid], s.changed[m] = m, true
		m.open()
		s.followed.Add(process{pid, space}, m)
	}
	return m
}

// Tidy reads the maps that have appeared or changed, and closes those whose processes have gone.
// Call it once or twice a second.
func (s *Maps) Tidy() {
	if s == nil {
		return
	}
	for _, p := range s.followed.Keys() {
		m, _ := s.followed.Peek(p)
		m.Refresh()
		if m.gone > 0 || !procfs.Exists(p.pid) {
			m.gone++
		}
		if m.gone > goneRounds {
			s.followed.Remove(p)
		}
	}
}

// Refresh reads the maps that have changed. It reports whether any is open.
func (s *Maps) Refresh() (open bool) {
	if s == nil {
		return false
	}
	for _, m := range s.followed.Values() {
		if m.file != nil {
			m.Refresh()
			open = true
		}
	}
	return open
}

// Advise is told the path of a file of a process that has generated code without a map.
// If the file is a known runtime, it says once how to have a map written.
func (s *Maps) Advise(file string) {
	switch name := path.Base(file); {
	case name == "node" || name == "nodejs" || strings.HasPrefix(name, "libnode.so"):
		s.warnOnce("JavaScript frames have no names; start node with --perf-basic-prof --interpreted-frames-native-stack")
	case name == "java" || name == "libjvm.so":
		s.warnOnce("Java frames have no names; start java with -XX:+PreserveFramePointer, and run `jcmd PID Compiler.perfmap` before stacks are printed")
	}
}

func (s *Maps) warnOnce(message string) {
	if !s.warned[message] {
		s.warned[message] = true
		s.warn(message)
	}
}

// Counters lists what has been done, for --stats. It is empty until generated code is met.
func (s *Maps) Counters() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		_ = s != nil && s.opened+s.unnamed > 0 && yield("jit.maps", s.opened) && yield("jit.named", s.named) && yield("jit.unnamed", s.unnamed)
	}
}

// Close closes every file.
func (s *Maps) Close() {
	if s == nil {
		return
	}
	for _, m := range s.followed.Values() {
		m.close()
	}
}

// A Map names the generated code of one process.
type Map struct {
	maps *Maps
	// pid is the process's id as sonde sees it.
	pid   int
	owner owner
	// held has the addresses that will be asked for.
	held          map[uint64]heldAddress
	found, closed bool
	gone          int

	file     *guarded.File
	index    index
	stamp    Stamp
	modified time.Time
	// read counts the bytes of the present text's whole lines, which end with tail.
	read int64
	tail []byte
	// dumps says that HotSpot writes the map.
	dumps bool

	// base is the position at which the present text starts. It was found at rewrittenAt, in place of one with formerStamp.
	base        int64
	rewrittenAt uint64
	formerStamp Stamp
	// latest and previous are the last two checks that found a change, and checkedAt is when the last of all began.
	latest, previous checkpoint
	checkedAt        uint64

	// grown and reused say what has happened since the last Publish.
	grown, reused         bool
	generation, watchedAt uint64
}

// A heldAddress has the first use of its address, once that is known.
type heldAddress struct {
	function
	// ambiguous says that it never will be.
	ambiguous bool
	// from is how far the map had been written when the address was first seen.
	from    int64
	holders int
}

// Program returns the path of the process's program, or "" if it had gone when its map was first wanted.
func (m *Map) Program() string { return m.owner.program }

// Found reports whether the process has written a map.
func (m *Map) Found() bool { return m.found }

// Hold promises that Find can name an address later, whatever becomes of the process.
func (m *Map) Hold(address uint64) { m.changeHolders(address, 1) }

// Release ends one Hold.
func (m *Map) Release(address uint64) { m.changeHolders(address, -1) }

func (m *Map) changeHolders(address uint64, by int) {
	h := m.held[address]
	if h.holders += by; h.holders > 0 {
		m.held[address] = h
	} else {
		delete(m.held, address)
	}
}

// Find returns the name and start of one use of an address, as of the last Refresh. The name is "" if there is none.
func (m *Map) Find(address uint64, use Use) (name string, start uint64) {
	var e function
	if use == (Use{}) {
		e = m.first(address)
	} else {
		e = unique.Handle[function](use).Value()
	}
	if e.name == "" {
		m.maps.unnamed++
	} else {
		m.maps.named++
	}
	return e.name, e.start
}

func (m *Map) open() {
	if m.found || m.closed {
		return
	}
	if m.file = m.owner.open(); m.file != nil {
		m.found, m.maps.changed[m] = true, true
		m.maps.opened++
	}
}

// Refresh reads what the process has written since the last call.
func (m *Map) Refresh() {
	m.checkedAt = procfs.Now()
	if m.open(); m.file == nil {
		return
	}
	info, err := m.file.Stat()
	if err != nil || stampOf(info) == m.stamp && info.ModTime().Equal(m.modified) {
		return
	}
	if info.Size() > maxBytes && m.stamp.size() <= maxBytes {
		m.maps.warn(fmt.Sprintf("only the first %d MiB of %s are read", maxBytes>>20, m.owner.path()))
	}
	now := procfs.Now()
	if m.read > 0 && info.Size() == m.stamp.size() || !bytes.Equal(m.readTail(), m.tail) {
		// What the new text does not cover keeps its old name.
		m.base, m.read, m.rewrittenAt, m.formerStamp = m.base+m.read, 0, now, m.stamp
	}
	m.stamp, m.modified = stampOf(info), info.ModTime()
	m.readLines()
	m.tail = m.readTail()
	m.previous, m.latest = m.latest, checkpoint{now, m.base + m.read}
	m.grown, m.maps.changed[m] = true, true
}

func (m *Map) readTail() []byte {
	tail := make([]byte, min(m.read, tailBytes))
	n, _ := m.file.ReadAt(tail, m.read-int64(len(tail)))
	return tail[:n]
}

// readLines leaves an unfinished line for the next time.
func (m *Map) readLines() {
	reader := bufio.NewReaderSize(io.NewSectionReader(m.file, m.read, min(m.stamp.size(), maxBytes)-m.read), maxLine)
	for overlong := 0; ; {
		line, err := reader.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			overlong += len(line)
			continue
		case err != nil:
			return
		case m.maps.room <= 0:
			m.maps.warnOnce(fmt.Sprintf("perf maps have filled %d MiB of memory, so their newest names are not read", maxIndexed>>20))
			return
		case overlong == 0:
			m.add(line)
		}
		m.read, overlong = m.read+int64(overlong+len(line)), 0
	}
}

// add takes the line that follows what has been read.
func (m *Map) add(line []byte) {
	e, ok := parse(line, m.base+m.read+int64(len(line)))
	if !ok {
		return
	}
	if m.dumps = m.dumps || e.name == "Interpreter"; !m.dumps {
		m.noteReuse(e)
	}
	m.maps.room += m.index.bytes
	m.index.add(e, m.base)
	m.maps.room -= m.index.bytes
}

func (m *Map) retire() {
	if len(m.held) > 0 {
		m.Refresh()
	}
	for address, h := range m.held {
		h.function = m.first(address)
		m.held[address] = h
	}
	s := m.maps
	if delete(s.changed, m); s.newest[m.pid] == m {
		if delete(s.newest, m.pid); s.Watcher != nil {
			s.Watcher.UnwatchPerfMap(m.pid)
		}
	}
	m.close()
}

func (m *Map) close() {
	if m.file != nil {
		m.file.Close()
	}
	m.owner.view.Close()
	m.maps.room += m.index.bytes
	m.file, m.owner.view, m.index, m.closed = nil, nil, index{}, true
}
