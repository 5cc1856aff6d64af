package stacks

// The snapshot of a thread that a threads probe has come to has only registers. The walk reads the
// thread's live memory, and the kernel then checks that the thread has not run meanwhile.

import (
	"errors"
	"os"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/procfs"
)

const (
	reasonForbidden = "no permission to read the stack"
	reasonStuck     = "reading the stack timed out"
)

// A threadWalker walks threads that are not running.
type threadWalker struct {
	snapshots *snapshotWalker
	runtimes  *runtimeSet
	// stuck are the processes that have let a read time out in this pass, and so would every further one.
	stuck map[uint32]bool
}

func (t *threadWalker) startPass() { t.stuck = map[uint32]bool{} }

// finish is as for a snapshot.
func (t *threadWalker) finish(a *arrival, b *builder) (reason string) {
	a.live = procfs.OpenMemory(int(a.start.Tid))
	if t.stuck[a.header.Pid] {
		a.live.Err = os.ErrDeadlineExceeded
	}
	// Older kernels hide the mappings of a process too, and the walk would end before its first read.
	a.live.Word(a.start.Sp)
	reason = t.snapshots.finish(a, b, t.listFrames)
	if errors.Is(a.live.Err, os.ErrDeadlineExceeded) {
		t.stuck[a.header.Pid] = true
	}
	return reason
}

// listFrames asks each interpreter that the native frames pass through for the thread's frames.
func (t *threadWalker) listFrames(w *walk, limit int) {
	a := w.snapshot
	for _, frame := range w.frames {
		if !w.enterFile(frame) {
			continue
		}
		found := t.runtimes.inspectAndWarn(w.last.File)
		if !found.interprets() || found.runtime.number.In(a.start.Asked) {
			continue
		}
		a.start.Asked |= 1 << found.runtime.number
		thread := runtimes.Thread{Memory: a.live, Pointer: a.start.ThreadPointer, Space: w.view.ID(), Bias: w.last.Start - w.last.Offset}
		frames, whole := found.build.ListFrames(thread, limit)
		if !whole {
			a.start.Broken |= 1 << found.runtime.number
			found.runtime.broken++
		}
		for _, listed := range frames {
			listed.Runtime = uint16(found.runtime.number)
			a.listed = append(a.listed, listed)
		}
	}
}

// unreadable returns why a thread's live memory could not be read at all, or "".
func (a *arrival) unreadable() string {
	switch {
	case a.live == nil || a.live.Err == nil:
		return ""
	case errors.Is(a.live.Err, os.ErrPermission):
		return reasonForbidden
	}
	return reasonStuck
}
