package maps

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// mayRunInRealTime is false if the kernel would end a thread that stayed so for long.
var mayRunInRealTime = sync.OnceValue(func() bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_RTTIME, &limit) == nil && limit.Cur == unix.RLIM_INFINITY
})

// unpreempted makes a call on a map at the lowest real-time priority, where that is allowed. The kernel
// skips every tracepoint, kprobe and sample on the CPU during such a call. If it preempts the
// caller there, it goes on skipping them for as long as other threads run instead.
func unpreempted(call func() (int, error)) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	usual, err := unix.SchedGetAttr(0, 0)
	if err == nil && usual.Priority == 0 && mayRunInRealTime() &&
		unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1, Nice: usual.Nice}, 0) == nil {
		// A thread that could raise its priority can lower it.
		defer func() { _ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: usual.Policy, Nice: usual.Nice}, 0) }()
	}
	return call()
}
