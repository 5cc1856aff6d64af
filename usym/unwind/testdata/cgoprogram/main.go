// Go calls C, which calls Go, whose stack then moves.
package main

// void relay(void);
import "C"

import (
	"runtime"
	"syscall"
)

func init() { runtime.LockOSThread() }

//go:noinline
func grow(depth int) byte {
	var pad [2048]byte
	if pad[depth] = 1; depth > 0 {
		return grow(depth-1) + pad[depth/2]
	}
	return 0
}

//export callback
func callback() { grow(12) }

func main() {
	syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGUSR2) // the cue to start stepping
	C.relay()
	syscall.Exit(0)
}
