// Moves between stacks in the ways that Go does, with cgo or without.
package main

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

func raise(signal syscall.Signal) { syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), signal) }

func main() {
	raise(syscall.SIGUSR2) // the cue to start stepping
	run()
	syscall.Exit(0)
}
