// Package newfiles tells of the files that the chosen processes load while a run is under way.
//
// The kernel reports each new mapping of code on the machine, after the fact. A file that is new,
// and whose process is chosen, is opened at once, since the process may not last. A command
// whose loads are blocked announces its files before it maps them, and waits until they have been dealt with.
package newfiles

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"sonde/runtime/internal/sideband"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
	"sonde/usym/space"
)

// maxRemembered bounds the files that are known not to be new.
const maxRemembered = 1 << 16

// A Load is a file that a process has loaded, or is about to.
type Load struct {
	// File is nil if it could no longer be opened.
	File        *elffile.File
	Path        string
	PID, Thread int
	// Time is when it was mapped, or 0 if that is not known.
	Time uint64
	// Blocked is set if the process waits for Done.
	Blocked bool

	done chan struct{}
}

// Done closes the file, and lets go those that wait for it.
func (l Load) Done() {
	if l.File != nil {
		l.File.Close()
		close(l.done)
	}
}

// Options says which processes are chosen.
type Options struct {
	// List returns those that are chosen now.
	List func() []int
	// Descendants is set if the child of such a process is chosen too.
	Descendants bool
	// Member, if not nil, says whether a process was chosen at a time. Then others may join at any moment.
	Member func(pid int, time uint64) bool
	// Wake is called when there is news.
	Wake func()
	Warn func(error)
}

// A Watcher is safe for concurrent use.
type Watcher struct {
	Options
	reader  *sideband.Reader
	closing chan struct{}
	running sync.WaitGroup

	mu sync.Mutex
	// chosen has the processes whose mappings have been read, and the descendants of those.
	chosen  map[int]*Process
	sweepAt int
	// mapped and opened have the files that are not new, as the kernel reports them and as they stand.
	mapped map[mapping]bool
	opened map[version]chan struct{}
	inodes map[uint64]bool
	queue  []Load
	lost   bool
}

// A Process has the times at which a chosen one last lost its main thread, and last mapped a file.
type Process struct{ MainEnded, Mapped uint64 }

type mapping struct {
	device, inode, generation uint64
	path                      string
}

type version struct {
	device, inode uint64
	changed       syscall.Timespec
}

// Start begins with the files that the processes have now.
func Start(options Options) (*Watcher, error) {
	reader, err := sideband.Open(sideband.Options{Warn: options.Warn})
	if err != nil {
		return nil, err
	}
	w := &Watcher{Options: options, reader: reader, closing: make(chan struct{}), chosen: map[int]*Process{}}
	w.StartOver()
	w.running.Go(func() {
		for reader.Wait() {
			w.catchUp(func() {})
		}
	})
	if w.Member != nil {
		w.running.Go(w.pollForNewMembers)
	}
	return w, nil
}

// StartOver makes every file new again.
func (w *Watcher) StartOver() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forget()
	w.scan(w.List())
}

func (w *Watcher) forget() {
	w.mapped, w.opened, w.inodes = map[mapping]bool{}, map[version]chan struct{}{}, map[uint64]bool{}
}

// pollForNewMembers looks for processes that join with their files already mapped, for a hundredth of the time.
func (w *Watcher) pollForNewMembers() {
	const least = 100 * time.Millisecond
	for delay := least; ; {
		select {
		case <-w.closing:
			return
		case <-time.After(delay):
		}
		start := time.Now()
		listed := w.List()
		delay = min(max(least, 100*time.Since(start)), 50*least)
		w.catchUp(func() {
			w.scan(slices.DeleteFunc(listed, func(pid int) bool { return w.chosen[pid] != nil }))
		})
	}
}

// catchUp takes in the kernel's reports, and then calls a function under the lock.
func (w *Watcher) catchUp(then func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lost := false
	w.reader.Drain(func(r *space.Record) {
		lost = lost || r.Kind == space.Lost
		w.apply(r)
	})
	if lost {
		w.lost = true
		w.scan(w.List())
	}
	then()
}

func (w *Watcher) apply(r *space.Record) {
	p := w.chosen[r.Pid]
	switch {
	case r.Kind == space.Forked:
		if delete(w.chosen, r.Pid); w.Descendants && w.chosen[r.Parent] != nil {
			w.chosen[r.Pid] = &Process{}
		}
	case r.Kind == space.Exited && p != nil:
		if p.MainEnded = r.Time; !w.Descendants && w.Member == nil {
			w.Wake()
		} else if len(w.chosen) > w.sweepAt {
			w.sweep()
		}
	case r.Kind == space.Mapped && r.Inode != 0:
		if p != nil {
			if p.Mapped = r.Time; p.MainEnded != 0 {
				w.Wake()
			}
		}
		key := mapping{r.Device, r.Inode, r.Generation, r.Path}
		if !w.mapped[key] && (w.Member == nil && p != nil || w.Member != nil && w.Member(r.Pid, r.Time)) {
			region := procfs.Region{Start: r.Start, End: r.End, Inode: r.Inode, Path: r.Path}
			w.open(key, region, Load{PID: r.Pid, Thread: r.Thread, Time: r.Time})
		}
	}
}

// sweep forgets the processes that have gone.
func (w *Watcher) sweep() {
	for pid, p := range w.chosen {
		if p.MainEnded != 0 && !procfs.Exists(pid) {
			delete(w.chosen, pid)
		}
	}
	w.sweepAt = 2*len(w.chosen) + 1024
}

func (w *Watcher) scan(pids []int) {
	for _, pid := range pids {
		thread, regions := procfs.Maps(pid)
		if w.chosen[pid] == nil {
			w.chosen[pid] = &Process{}
		}
		if p := w.chosen[pid]; thread != pid && p.MainEnded == 0 {
			p.MainEnded = procfs.Now()
		}
		for _, r := range regions {
			if key := (mapping{r.Device, r.Inode, 0, r.Path}); r.Executable && r.Inode != 0 && !w.mapped[key] {
				w.open(key, r, Load{PID: pid, Thread: thread})
			}
		}
	}
}

func (w *Watcher) open(key mapping, region procfs.Region, l Load) {
	if len(w.mapped) > maxRemembered {
		w.forget()
	}
	var err error
	l.File, err = elffile.OpenRegion(l.Thread, region)
	switch l.Path = strings.TrimSuffix(region.Path, procfs.Deleted); {
	case err == nil:
		w.mapped[key] = true
		w.add(l)
	case errors.Is(err, elffile.ErrNotELF), w.inodes[region.Inode], strings.HasPrefix(l.Path, "/memfd:"):
		w.mapped[key] = true
	case l.Time != 0 && len(w.queue) < maxRemembered:
		w.queue = append(w.queue, l)
		w.Wake()
	}
}

// add returns a channel that is closed once the file has been dealt with.
func (w *Watcher) add(l Load) <-chan struct{} {
	stat := l.File.Stat()
	key := version{stat.Dev, stat.Ino, stat.Ctim}
	if done := w.opened[key]; done != nil {
		l.File.Close()
		return done
	}
	l.done = make(chan struct{})
	w.opened[key], w.inodes[stat.Ino], w.queue = l.done, true, append(w.queue, l)
	w.Wake()
	return l.done
}

// Announce tells of a file that a thread is about to map, and returns when it may.
func (w *Watcher) Announce(thread int, opened *os.File) {
	var stat syscall.Stat_t
	_ = syscall.Fstat(int(opened.Fd()), &stat) // Then the file just seems new.
	w.mu.Lock()
	var done <-chan struct{} = w.opened[version{stat.Dev, stat.Ino, stat.Ctim}]
	w.mu.Unlock()
	if done == nil {
		file, err := elffile.Reopen(opened)
		if err != nil {
			return
		}
		w.mu.Lock()
		done = w.add(Load{File: file, Path: file.Path, PID: thread, Thread: thread, Blocked: true})
		w.mu.Unlock()
	}
	select {
	case <-done:
	case <-w.closing:
	}
}

// Take returns the files that have been loaded since the last call.
func (w *Watcher) Take() (queue []Load) {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue, w.queue = w.queue, nil
	return queue
}

// Process returns what has been reported of a chosen process. With upToDate, that is all until now.
func (w *Watcher) Process(pid int, upToDate bool) (p Process) {
	if upToDate {
		w.catchUp(func() {})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if known := w.chosen[pid]; known != nil {
		p = *known
	}
	return p
}

// Close returns the last loads, and whether the kernel has ever dropped reports. No process waits any longer.
func (w *Watcher) Close() (last []Load, lost bool) {
	close(w.closing)
	w.catchUp(func() { w.reader.Close() })
	w.running.Wait()
	return w.Take(), w.lost
}
