package triggers

import "runtime"

// A probe that sonde runs itself sees the calling thread as the current task. Scripts expect that
// to be the main thread, whose tid is the pid, as it is in bpftrace.

func init() { runtime.LockOSThread() } // This keeps the main goroutine on the main thread.

// mainThread is nil unless Main serves it.
var mainThread chan func()

// Main runs program, which must end the process, and keeps the main thread for the probes that
// sonde runs itself. It is for the main goroutine.
func Main(program func()) {
	mainThread = make(chan func())
	go program()
	for work := range mainThread {
		work()
	}
}

// OnMainThread calls work there, and waits for it.
func OnMainThread(work func()) {
	if mainThread == nil {
		work()
		return
	}
	done := make(chan struct{})
	mainThread <- func() {
		defer close(done)
		work()
	}
	<-done
}
