// Package space keeps the history of processes' address spaces, so that an
// address can be looked up as of its event: after exit, exec, dlclose or pid reuse.
//
// A process is read from /proc once, and side-band records keep it current from
// then on. The records are flowing before /proc is read, so a record may describe
// a change that the reading already shows; the record then wins, and the time
// before it is left unknown. When records are lost, or there are none, a space is
// in doubt until it is read again, and an address in between resolves only if
// both sides agree.
//
// Nothing here is safe for concurrent use.
package space

import (
	"iter"
	"time"

	"sonde/usym/procfs"
	"sonde/usym/store"
)

const (
	// sweepInterval is how often every process is checked for an exit that left no record.
	sweepInterval = uint64(5 * time.Second)
	// rescanInterval limits how often lost records have every process read again.
	rescanInterval = uint64(time.Second)
)

// History is the address spaces of the traced processes.
type History struct {
	// OnMapping, if set, is told of every file that a followed process is found
	// to map, once for each mapping. It must not call the History.
	OnMapping func(pid int, mapping Mapping)
	// OnGap, if set, is told of the first address that lost records leave without a mapping.
	OnGap func()
	// Defers, if set, says that the file at a path need not be opened until its process is looked up.
	// Most processes never are, where events are rare.
	Defers func(path string) bool

	files     *store.Store
	records   Source
	processes map[int]*process
	// all says that every process is followed.
	all bool
	// changed holds the processes that may have something to forget.
	changed map[int]struct{}
	// The latest loss of records lies between lostFrom and completeFrom.
	lostFrom, completeFrom uint64
	sweptAt, scannedAt     uint64
	lastSpace              uint64
	applied, gaps, read    uint64
}

// New returns a history that follows no process yet. records may be nil, and
// otherwise must be recording already.
func New(files *store.Store, records Source) *History {
	return &History{files: files, records: records, processes: map[int]*process{}, changed: map[int]struct{}{}, sweptAt: procfs.Now()}
}

// Sync applies the records that have arrived, and opens the files that they
// name. Call it promptly when there are some, and between taking a batch of
// events and looking them up.
func (h *History) Sync() {
	if h.records != nil {
		h.records.Drain(h.apply)
	}
}

func (h *History) apply(r *Record) {
	h.applied++
	if r.Kind == Lost {
		h.lose(r.Time)
		return
	}
	p := h.processes[r.Pid]
	if p == nil && !h.all && (r.Kind != Forked || h.processes[r.Parent] == nil) {
		return
	}
	h.changed[r.Pid] = struct{}{}
	switch r.Kind {
	case Forked:
		h.fork(r)
	case Executed:
		if p != nil && p.latest().readAt > r.Time {
			// The reading may show either program.
			p.latest().current, p.latest().replaced, p.latest().deferred = nil, nil, nil
		}
		h.begin(r.Pid, &space{begin: r.Time})
	case Mapped:
		if p == nil {
			p = h.begin(r.Pid, &space{partial: true})
		} else if s := p.latest(); len(s.current) > s.real+maxStale {
			h.begin(r.Pid, &space{begin: r.Time, partial: true})
		}
		s := p.latest()
		if s.deferred = append(s.deferred, *r); h.Defers == nil || !h.Defers(r.Path) || len(s.deferred) > maxDeferred {
			h.catchUp(p, s)
		} else {
			h.files.KeepOpen(store.Mapping{Path: r.Path, Device: r.Device, Inode: r.Inode, Generation: r.Generation})
		}
	case Exited:
		if p != nil {
			p.exiting = true
		}
	}
}

// begin gives a pid a new address space.
func (h *History) begin(pid int, s *space) *process {
	p := h.processes[pid]
	if p == nil {
		p = &process{}
		h.processes[pid] = p
	} else {
		s.begin = max(s.begin, p.latest().begin)
		h.changed[pid] = struct{}{}
	}
	h.lastSpace++
	s.id = h.lastSpace
	switch {
	case s.doubt != 0:
	case max(s.begin, s.readAt) < h.completeFrom:
		s.doubt = s.begin
	default:
		s.doubt = never
	}
	p.spaces, p.goneAt, p.exiting = append(p.spaces, s), 0, false
	return p
}

func (h *History) fork(r *Record) {
	if p := h.processes[r.Pid]; p != nil && p.latest().readAt > r.Time {
		p.latest().begin, p.parent = max(p.latest().begin, r.Time), r.Parent
		return
	}
	child := &space{begin: r.Time, partial: true}
	if parent := h.processes[r.Parent]; parent != nil {
		// A parent that was read after the fork may have changed in between.
		if from := parent.latest(); from.doubt > r.Time && from.readAt < r.Time {
			h.catchUp(parent, from)
			child.current, child.real, child.partial, child.program = from.current, from.real, from.partial, from.program
			child.shared, from.shared = true, true
		}
	}
	h.begin(r.Pid, child).parent = r.Parent
}

func (h *History) lose(from uint64) {
	h.gaps++
	h.lostFrom, h.completeFrom = from, procfs.Now()
	for _, p := range h.processes {
		s := p.latest()
		s.doubt = min(s.doubt, max(from, s.begin, s.readAt))
	}
}

// Forget drops the processes and mappings that no event from before onwards
// can need, and closes files that have fallen out of use. Call it about once a
// second or more often.
func (h *History) Forget(before uint64) {
	now := procfs.Now()
	if h.all && h.completeFrom > h.scannedAt && now-h.scannedAt >= rescanInterval {
		h.FollowAll()
	}
	if now-h.sweptAt >= sweepInterval {
		h.sweep()
		h.sweptAt = now
	}
	for pid := range h.changed {
		p := h.processes[pid]
		if p == nil {
			delete(h.changed, pid)
			continue
		}
		p.forget(before)
		if p.goneAt == 0 && !procfs.Exists(pid) {
			p.goneAt = procfs.Now()
		}
		if p.goneAt != 0 && p.goneAt < before {
			delete(h.processes, pid)
			h.files.ForgetProcess(pid)
		}
		if h.processes[pid] == nil || p.goneAt == 0 && !p.exiting && len(p.spaces) == 1 && len(p.latest().replaced) == 0 {
			delete(h.changed, pid)
		}
	}
}

// sweep has every process checked for an exit, and lets the store close what nothing maps.
func (h *History) sweep() {
	mapped := map[*store.File]bool{}
	for pid, p := range h.processes {
		h.changed[pid] = struct{}{}
		for _, s := range p.spaces {
			for i := range s.current {
				mapped[s.current[i].File] = true
			}
		}
	}
	h.files.CloseUnused(func(f *store.File) bool { return mapped[f] })
}

// Counters lists what the history has done, for --stats.
func (h *History) Counters() iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		_ = yield("spaces.records", h.applied) && yield("spaces.record_gaps", h.gaps) &&
			yield("spaces.read_from_proc", h.read) && yield("spaces.processes", uint64(len(h.processes)))
	}
}
