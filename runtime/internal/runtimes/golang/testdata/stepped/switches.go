//go:build !cgo
// +build !cgo

package main

import (
	"syscall"
	"time"
)

//go:noinline
func fault(nowhere *int) int {
	defer func() { recover() }()
	return *nowhere
}

var kept []byte

// run grows its stack, and uses the system stack, signals, the vDSO and the scheduler.
func run() {
	grow(4)
	kept = make([]byte, 1<<16)
	raise(syscall.SIGURG)
	fault(nil)
	time.Sleep(time.Microsecond)
}
