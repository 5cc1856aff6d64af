package probes

import (
	"errors"
	"io"
	"strconv"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/lang/probe"
	"sonde/usym/procfs"
)

// watchpoint uses the processor's debug registers.
type watchpoint struct{ *Set }

// accessKinds has HW_BREAKPOINT_R, _W and _X of linux/hw_breakpoint.h.
var accessKinds = map[rune]uint32{'r': 1, 'w': 2, 'x': 4}

func (watchpoint) expand(point probe.AttachPoint) ([]probe.Target, error) {
	return []probe.Target{{AttachPoint: point}}, nil
}

func (w watchpoint) attach(j *job) error {
	return j.each(func(i int, program *ebpf.Program) error {
		target := j.Targets[i]
		attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_BREAKPOINT, Sample: 1, Ext1: target.Address, Ext2: uint64(target.Length)}
		for _, access := range target.Mode {
			attr.Bp_type |= accessKinds[access]
		}
		if target.Mode == "x" {
			attr.Ext2 = strconv.IntSize / 8 // The kernel wants sizeof(long), whatever the instruction's length.
		}
		open := j.openEverywhere
		if w.OnlyPID && !Unfiltered(target) {
			open = func(i int, program *ebpf.Program, attr unix.PerfEventAttr) error {
				return j.openInThreads(i, program, attr, w.PIDs)
			}
		}
		defer j.into.noteWatchpoint(target.Address, len(j.into.links))
		return explain(open(i, program, attr), map[unix.Errno]string{
			unix.ENOSPC: "all the processor's debug registers are in use",
			unix.EINVAL: "the address must be a multiple of the length, and this processor may not watch reads alone: use rw",
			unix.ENOENT: "this kernel has no watchpoints (CONFIG_HAVE_HW_BREAKPOINT)",
		})
	})
}

// noteWatchpoint records that the links from the first'th on watch an address.
func (a *Attachment) noteWatchpoint(address uint64, first int) {
	if a.watchpoints == nil {
		a.watchpoints = map[uint64][]io.Closer{}
	}
	a.watchpoints[address] = append(a.watchpoints[address], a.links[first:]...)
}

// Unwatch turns off the watchpoints on an address.
func (a *Attachment) Unwatch(address uint64) {
	a.Lock()
	defer a.Unlock()
	for _, event := range a.watchpoints[address] {
		_ = event.(interface{ disable() error }).disable() // It cannot fail on an open event.
	}
}

// openInThreads opens an event in each thread of the processes. Later threads inherit it.
func (j *job) openInThreads(i int, program *ebpf.Program, attr unix.PerfEventAttr, pids []int) error {
	attr.Bits |= unix.PerfBitInherit
	for _, pid := range pids {
		for _, thread := range procfs.Threads(pid) {
			if err := j.openEvent(i, program, attr, thread, anyCPU); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return nil
}
