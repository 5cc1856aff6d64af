package child

// A command starts with the state that sonde itself was started with, as if the shell had run it.
// What package startup does not have passes through fork and exec untouched.

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/startup"
)

// A set of signals has bit N-1 for signal N.
const allSignals, setSize = ^uint64(0), 8

// restoreInherited adds the steps that bring back all but the signal mask.
func (l *launch) restoreInherited(streams [3]uintptr) {
	state := startup.Inherited()
	for signal := unix.Signal(1); signal <= startup.LastSignal; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP {
			l.add(unix.SYS_RT_SIGACTION, uintptr(signal), l.address(&startup.Sigaction{Handler: state.Actions[signal].Handler}), 0, setSize)
		}
	}
	for resource, limit := range map[int][2]uint64{unix.RLIMIT_NOFILE: state.Files, unix.RLIMIT_MEMLOCK: state.Memlock} {
		var now unix.Rlimit
		if unix.Getrlimit(resource, &now) == nil && now.Max >= limit[1] { // Someone may have lowered it since.
			l.add(unix.SYS_PRLIMIT64, 0, uintptr(resource), l.address(&limit))
		}
	}
	for fd, source := range streams {
		if source == uintptr(fd) && state.Streams[fd] < 0 {
			l.add(unix.SYS_CLOSE, source)
		}
	}
}

// restoreMask gives the signal mask to a process that is stopped under ptrace.
func restoreMask(pid int) error {
	mask := startup.Inherited().Mask
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SETSIGMASK, uintptr(pid), setSize, uintptr(unsafe.Pointer(&mask)), 0, 0); errno != 0 {
		return errno
	}
	return nil
}
