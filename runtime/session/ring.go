package session

import (
	"errors"
	"math/bits"
	"os"

	"github.com/cilium/ebpf"

	"sonde/bpf/loader"
	"sonde/bpf/ring"
	"sonde/codegen"
	"sonde/codegen/plan"
	"sonde/lang/diag"
	"sonde/lang/probe"
)

// All of a ring is resident from the start, so it is large only if the kernel's probes send events.
// If each event can be sent only once, it is hardly larger than they are.
const (
	quietRingBytes = 2 << 20
	busyRingBytes  = 8 << 20
	// leastRecords is how many of the largest event a ring of the default size holds.
	leastRecords = 16
)

// openRing creates the buffer that all units share, by the settings of the first.
func (o *runOutput) openRing(first *Unit) (err error) {
	o.ring, err = openRing(o.kernel.loader, plan.Ring, o.ringSize(first), o.wakeups.wake)
	if pages := first.checked.Config.PerfRBPages; err != nil && pages > 0 {
		return diag.Errorf(diag.Span{}, "The kernel cannot make an event buffer of %d pages", pages).
			Hintf("lower perf_rb_pages, or BPFTRACE_PERF_RB_PAGES")
	}
	return err
}

// ringIsFilling reports whether a quarter of that buffer is in use.
func (o *runOutput) ringIsFilling() bool { return o.ring.Pending() > o.ring.Size()/4 }

func (o *runOutput) ringSize(u *Unit) int {
	if pages := u.checked.Config.PerfRBPages; pages > 0 {
		return pages * os.Getpagesize()
	}
	const recordHeader = 16 // with padding
	largest, all := 0, 0
	for _, event := range u.plan.Events {
		largest, all = max(largest, event.Size), all+recordHeader+event.Size
	}
	size := min(quietRingBytes, leastRecords*all)
	for _, p := range u.plan.Programs {
		switch kind := p.Probe.Kind; {
		case !refers(p, plan.Ring):
		case o.probes.InKernel(kind):
			size = busyRingBytes
		case kind != probe.Begin && kind != probe.End || codegen.HasLoop(p.Probe):
			size = max(size, quietRingBytes)
		}
	}
	if o.options.Interactive || u.checked.Dormant {
		size = busyRingBytes
	}
	return max(size, leastRecords*largest)
}

// An eventRing is the reading end of the buffer that carries events.
type eventRing struct {
	*ring.Reader
	// wakeups is the map again, as a file that Go's poller watches.
	wakeups *os.File
}

// openRing creates a buffer of at least size bytes. Each time that a program wakes its reader, wake gets a value.
func openRing(l *loader.Loader, name string, size int, wake chan<- struct{}) (*eventRing, error) {
	size = 1 << bits.Len(uint(max(size, os.Getpagesize())-1))
	l.Declare(&ebpf.MapSpec{Name: name, Type: ebpf.RingBuf, MaxEntries: uint32(size)})
	buffer, err := l.Map(name)
	if err != nil {
		return nil, err
	}
	r := &eventRing{}
	if r.Reader, err = ring.Open(buffer); err != nil {
		return nil, err
	}
	if r.wakeups, err = ring.Watch(buffer.FD(), wake); err != nil {
		return nil, errors.Join(err, r.Reader.Close())
	}
	return r, nil
}

func (r *eventRing) Close() error { return errors.Join(r.wakeups.Close(), r.Reader.Close()) }
