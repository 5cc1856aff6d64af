package probes

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/iovisor/gobpf/pkg/cpuonline"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/runtime/internal/perfevent"
)

// Perf events are opened here because cilium/ebpf has no call for most kinds, wants a
// tracefs that is mounted on a folder, and may fall back on probes that outlive the process.

const anyProcess, anyCPU = -1, -1

type descriptor int

func (d descriptor) Close() error { return unix.Close(int(d)) }

func (d descriptor) enable() error { return unix.IoctlSetInt(int(d), unix.PERF_EVENT_IOC_ENABLE, 0) }

func (d descriptor) disable() error { return unix.IoctlSetInt(int(d), unix.PERF_EVENT_IOC_DISABLE, 0) }

func openDisabled(attr unix.PerfEventAttr, pid, cpu int) (descriptor, error) {
	attr.Bits |= unix.PerfBitDisabled
	event, err := perfevent.Open(attr, pid, cpu)
	return descriptor(event), err
}

// openEvent opens a perf event and gives it the program, as the job's i'th target.
func (j *job) openEvent(i int, program *ebpf.Program, attr unix.PerfEventAttr, pid, cpu int) error {
	event, err := openDisabled(attr, pid, cpu)
	if err := j.keep(event, err); err != nil {
		return err
	}
	made, err := j.connect(i, program, event)
	if made != nil {
		err = j.keep(made, err)
	}
	if err != nil || attr.Type == unix.PERF_TYPE_TRACEPOINT {
		return err // A tracepoint runs its programs either way, and an enabled event would take samples too.
	}
	return event.enable()
}

// connect gives an event the program. It returns the link, if that takes one.
func (j *job) connect(i int, program *ebpf.Program, event descriptor) (io.Closer, error) {
	if j.Cookies || j.isKprobe() && j.features.Has(features.Cookies) { // Only a link tells of missed hits.
		return linkEvent(int(event), program, uint64(i))
	}
	return nil, unix.IoctlSetInt(int(event), unix.PERF_EVENT_IOC_SET_BPF, program.FD())
}

func linkEvent(event int, program *ebpf.Program, cookie uint64) (link.Link, error) {
	attr := struct {
		program, target, attachType, flags uint32
		cookie                             uint64
	}{uint32(program.FD()), uint32(event), unix.BPF_PERF_EVENT, 0, cookie}
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_LINK_CREATE, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	if errno != 0 {
		return nil, errno
	}
	return link.NewFromFD(int(fd))
}

// openTrace opens a tracepoint, kprobe or uprobe. Its program runs on every CPU, whichever
// the event is opened on, and also once that one is offline. With a pid that is not 0, a uprobe is set only in that process.
func (j *job) openTrace(i int, program *ebpf.Program, attr unix.PerfEventAttr, pid int) error {
	attr.Sample = 1
	if pid != 0 {
		return j.openEvent(i, program, attr, pid, anyCPU)
	}
	cpus, err := cpuonline.Get()
	if err != nil {
		return err
	}
	return j.openEvent(i, program, attr, anyProcess, int(cpus[0]))
}

// A breakpoint is a kprobe or a uprobe.
type breakpoint struct {
	source string // "kprobe" or "uprobe"
	// name is a kernel symbol or a file. Without one, offset is a kernel address.
	name              string
	offset, semaphore uint64
	onReturn          bool
	pid               int
}

// The bits of a breakpoint's config, as its event source's format folder gives them.
const (
	returnBit      = 1
	semaphoreShift = 32
)

func (j *job) openBreakpoint(i int, program *ebpf.Program, b breakpoint) error {
	attr := unix.PerfEventAttr{Config: b.semaphore << semaphoreShift, Ext2: b.offset}
	text, err := os.ReadFile(filepath.Join("/sys/bus/event_source/devices", b.source, "type"))
	if err != nil {
		return err
	}
	if _, err := fmt.Sscan(string(text), &attr.Type); err != nil {
		return err
	}
	if b.onReturn {
		attr.Config |= returnBit
	}
	if b.name != "" {
		name := append([]byte(b.name), 0)
		var pinner runtime.Pinner
		pinner.Pin(&name[0])
		defer pinner.Unpin()
		attr.Ext1 = uint64(uintptr(unsafe.Pointer(&name[0])))
	}
	return j.openTrace(i, program, attr, b.pid)
}

// enotsupp is the kernel's internal errno, which leaks out of some calls.
const enotsupp = unix.Errno(524)

// explain replaces an errno that has a particular meaning in this call.
func explain(err error, meanings map[unix.Errno]string) error {
	var errno unix.Errno
	if errors.As(err, &errno) && meanings[errno] != "" {
		return errors.New(meanings[errno])
	}
	return err
}
