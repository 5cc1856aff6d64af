// Package sideband reads the records in which the kernel reports executable
// mappings, forks, execs and exits.
//
// It records the whole machine, with one perf event on each CPU. Events that
// are tied to a task would slow its every fork, and are dropped by a setuid exec.
package sideband

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/iovisor/gobpf/pkg/cpuonline"
	"golang.org/x/sys/unix"

	"sonde/runtime/internal/hotplug"
	"sonde/usym/procfs"
	"sonde/usym/space"
)

const (
	// The rings share totalBytes, within limits. An unprivileged user may lock maxRingBytes for each CPU.
	totalBytes   = 4 << 20
	minRingBytes = 128 << 10
	maxRingBytes = 512 << 10
	maxScale     = 16
)

// Reader is a space.Source. Wait may run alongside Drain and Close, but those two not alongside each other.
type Reader struct {
	cpus            *hotplug.Watcher
	size, wakeBytes int
	// poller is an epoll descriptor with all the rings, and wake an eventfd in it.
	poller, wake int
	// waiting is held by Wait, so that Close does not close descriptors under it.
	waiting sync.Mutex
	closed  atomic.Bool

	// mu guards what a CPU that comes online changes.
	mu      sync.Mutex
	rings   map[int]*ring
	pending []space.Record
}

// Options are those of a Reader.
type Options struct {
	// Scale multiplies the rings' usual size. It is zero or a power of two.
	Scale int
	// Batched has Wait return only when a ring is filling, not at each record.
	Batched bool
	// Warn is told of a CPU that comes online later and cannot be recorded.
	Warn func(error)
}

// Open starts recording.
func Open(options Options) (*Reader, error) {
	cpus, err := cpuonline.Get()
	if err != nil {
		return nil, fmt.Errorf("listing the online CPUs: %w", err)
	}
	size := maxRingBytes
	for size > minRingBytes && size*len(cpus) > totalBytes {
		size /= 2
	}
	r := &Reader{size: min(max(options.Scale, 1), maxScale) * size, wakeBytes: 1, rings: map[int]*ring{}}
	if options.Batched {
		r.wakeBytes = r.size / 8
	}
	var pollerErr, wakeErr error
	r.poller, pollerErr = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	r.wake, wakeErr = unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err = cmp.Or(pollerErr, wakeErr, r.poll(r.wake)); err == nil {
		r.cpus, err = hotplug.Watch(r.record, func(_ int, err error) {
			if r.noteGap(); err != nil {
				options.Warn(err)
			}
		})
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) poll(fd int) error {
	return unix.EpollCtl(r.poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET})
}

// record gives a CPU a ring, in the place of any that it had before it went offline.
func (r *Reader) record(cpu int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if dead := r.rings[cpu]; dead != nil {
		r.pending = dead.read(r.pending)
		dead.close()
		delete(r.rings, cpu)
	}
	ring, err := openRing(cpu, r.size, r.wakeBytes)
	if err == nil {
		r.rings[cpu] = ring
		err = r.poll(ring.fd)
	}
	if err != nil {
		return fmt.Errorf("recording the mappings made on CPU %d: %w", cpu, err)
	}
	return nil
}

// noteGap has /proc read again, since processes have run on a new CPU before it had its ring.
func (r *Reader) noteGap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, space.Record{Kind: space.Lost, Time: procfs.Now() - uint64(hotplug.MaxDelay)})
	r.wakeUp()
}

func (r *Reader) wakeUp() {
	unix.Write(r.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0}) //nolint:errcheck // The counter cannot fill up.
}

// Wait blocks until there may be records to drain. It returns false once the reader is closed.
func (r *Reader) Wait() bool {
	r.waiting.Lock()
	defer r.waiting.Unlock()
	var ready [64]unix.EpollEvent
	for !r.closed.Load() {
		if _, err := unix.EpollWait(r.poller, ready[:], -1); !errors.Is(err, unix.EINTR) {
			return err == nil && !r.closed.Load()
		}
	}
	return false
}

// Drain passes on every record up to the present, in time order.
func (r *Reader) Drain(apply func(*space.Record)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A later record waits for the next call: its cause may be in a ring that was already read.
	limit := procfs.Now()
	for _, ring := range r.rings {
		r.pending = ring.read(r.pending)
	}
	slices.SortStableFunc(r.pending, func(a, b space.Record) int { return cmp.Compare(a.Time, b.Time) })
	due := 0
	for ; due < len(r.pending) && r.pending[due].Time <= limit; due++ {
		apply(&r.pending[due])
	}
	r.pending = slices.Delete(r.pending, 0, due)
}

// Close stops recording, and ends Wait.
func (r *Reader) Close() {
	if r.closed.Swap(true) {
		return
	}
	if r.cpus != nil {
		r.cpus.Close()
	}
	r.wakeUp()
	r.waiting.Lock()
	defer r.waiting.Unlock()
	for _, ring := range r.rings {
		ring.close()
	}
	unix.Close(r.poller)
	unix.Close(r.wake)
	r.rings = nil
}
