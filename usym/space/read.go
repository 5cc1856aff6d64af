package space

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"sonde/usym/procfs"
	"sonde/usym/store"
)

const (
	maxReaders = 8
	// compatLimit is where a 32-bit process's addresses end. Its vDSO is not sonde's.
	compatLimit = 1 << 32
)

// reading is one look at a process in /proc.
type reading struct {
	pid, thread int
	regions     []procfs.Region
	// program is the path of the executed file, as the regions have it.
	program string
	// start and end enclose the time of reading.
	start, end uint64
}

func readProcess(pid int) reading {
	r := reading{pid: pid, start: procfs.Now()}
	r.thread, r.regions = procfs.Maps(pid)
	if len(r.regions) > 0 {
		r.program = procfs.Program(r.thread)
	}
	r.end = procfs.Now()
	return r
}

// Follow reads a process in, opens its files, and follows it and its future
// descendants. A process that nobody follows is read when it is first looked up,
// if it is still there.
func (h *History) Follow(pid int) {
	h.Sync()
	if h.needsReading(pid) {
		h.absorb(readProcess(pid))
		h.Sync()
	}
}

// FollowListed follows the processes of a family. It asks for them twice, since one may fork before it is followed.
func (h *History) FollowListed(list func() []int) {
	for range 2 {
		for _, pid := range list() {
			h.Follow(pid)
		}
	}
}

// FollowAll follows every process, present and future.
func (h *History) FollowAll() {
	h.all = true
	h.Sync()
	h.scannedAt = procfs.Now()
	own := os.Getpid()
	pids := slices.DeleteFunc(procfs.Processes(), func(pid int) bool { return pid == own || !h.needsReading(pid) })
	readers := min(runtime.GOMAXPROCS(0), maxReaders)
	readings := make(chan reading, 64)
	var running sync.WaitGroup
	for first := range readers {
		running.Go(func() {
			for i := first; i < len(pids); i += readers {
				readings <- readProcess(pids[i])
			}
		})
	}
	go func() {
		running.Wait()
		close(readings)
	}()
	for r := range readings {
		h.absorb(r)
	}
	h.Sync()
}

func (h *History) needsReading(pid int) bool {
	p := h.processes[pid]
	return p == nil || p.latest().partial || p.latest().doubt != never
}

// absorb turns a reading into the process's newest space.
func (h *History) absorb(r reading) {
	p := h.processes[r.pid]
	if len(r.regions) == 0 {
		if p != nil {
			p.goneAt, h.changed[r.pid] = r.end, struct{}{}
		}
		return
	}
	h.read++
	s := &space{begin: h.completeFrom, readAt: r.end}
	for i, region := range r.regions {
		if !region.Executable {
			continue
		}
		m := h.spanOf(r.thread, nil, regionRecord(r.pid, region))
		if moved, ok := h.movedCode(r, i, m); ok {
			m = moved
		}
		if region.Path == r.program && m.File != nil {
			s.program = m.File
		}
		s.current = append(s.current, m)
	}
	s.real = len(s.current)
	if h.records == nil {
		s.doubt = r.end
	}
	if p != nil {
		previous := p.latest()
		h.catchUp(p, previous)
		if h.records == nil {
			s.begin = r.start
		}
		if s.inherit(previous) && h.records == nil {
			previous.doubt, p.goneAt = r.end, 0
			return
		}
	}
	h.begin(r.pid, s)
}

func regionRecord(pid int, r procfs.Region) *Record {
	return &Record{Pid: pid, Start: r.Start, End: r.End, Offset: r.Offset, Device: r.Device, Inode: r.Inode, Shared: r.Shared, Path: r.Path}
}

// inherit takes over the times at which records said that mappings appeared,
// and reports whether nothing has changed.
func (s *space) inherit(previous *space) (same bool) {
	same = len(s.current) == len(previous.current)
	for i := range s.current {
		m := &s.current[i]
		if old := previous.find(m.Start, never); old != nil && old.Mapping == m.Mapping {
			m.since = old.since
		} else {
			same = false
		}
	}
	if previous.doubt == never {
		s.replaced = previous.replaced
	}
	return same
}

// catchUp adds the deferred mappings to one of a process's spaces.
func (h *History) catchUp(p *process, s *space) {
	for i := range s.deferred {
		h.addMapping(p, s, &s.deferred[i])
	}
	s.deferred = nil
}

func (h *History) addMapping(p *process, s *space, r *Record) {
	fresh := h.spanOf(r.Thread, p, r)
	if s.program == nil && !s.partial && s.readAt == 0 && len(s.current) == 0 {
		s.program = fresh.File // the kernel maps it first
	}
	if !h.staysCode(s, r, fresh) {
		s.insert(fresh)
	}
}

// spanOf opens the file of a mapping.
func (h *History) spanOf(thread int, p *process, r *Record) span {
	m := span{Mapping: Mapping{Start: r.Start, End: r.End}, since: r.Time}
	switch {
	case r.Path == procfs.VDSO && r.Start >= compatLimit:
		m.File = h.files.VDSO()
	case r.Inode == 0 || isAnonymous(r.Path):
		return m
	default:
		m.seen = &store.Mapping{
			Thread: thread, Start: r.Start, End: r.End, Path: strings.Clone(strings.TrimSuffix(r.Path, procfs.Deleted)),
			Device: r.Device, Inode: r.Inode, Generation: r.Generation, Time: r.Time,
		}
		for i := 0; p != nil && i < len(m.seen.Ancestors); i, p = i+1, h.processes[p.parent] {
			m.seen.Ancestors[i] = p.parent
		}
		m.File, m.Offset = h.files.Find(*m.seen), r.Offset
		// Loaders map code privately, and seldom from a memfd.
		if isELF, known := m.File.IsELF(); !isELF && (known || r.Shared || strings.HasPrefix(r.Path, "/memfd:")) {
			m.File, m.seen, m.NotELF = nil, nil, known
			return m
		}
	}
	if h.OnMapping != nil {
		h.OnMapping(r.Pid, m.Mapping)
	}
	return m
}

// isAnonymous recognises the files that the kernel puts behind shared or huge anonymous memory.
func isAnonymous(path string) bool {
	return !strings.HasPrefix(path, "/") || strings.TrimSuffix(path, procfs.Deleted) == "/dev/zero" ||
		strings.HasPrefix(path, "/anon_hugepage") || strings.HasPrefix(path, "/SYSV")
}
