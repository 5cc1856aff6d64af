// Go's stack switches: growth, the system stack, the vDSO, signals and the scheduler.
package main

import (
	"runtime"
	"syscall"
	"time"
)

func init() { runtime.LockOSThread() }

//go:noinline
func grow(depth int) byte {
	var pad [1024]byte
	if pad[depth] = 1; depth > 0 {
		return grow(depth-1) + pad[depth/2]
	}
	return 0
}

//go:noinline
func fault(nowhere *int) int {
	defer func() { recover() }()
	return *nowhere
}

var kept []byte

func main() {
	syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGUSR2) // the cue to start stepping
	grow(8)
	kept = make([]byte, 1<<16)
	syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG)
	fault(nil)
	time.Sleep(time.Microsecond)
	syscall.Exit(0)
}
