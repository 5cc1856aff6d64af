package stacks

// The snapshot of a thread that a threads probe has come to has only registers. The walk reads the
// thread's live memory, and the kernel then checks that the thread has not run meanwhile.

import (
	"errors"
	"os"

	"sonde/bpf/walker"
	"sonde/usym/arch"
	"sonde/usym/procfs"
	"sonde/usym/space"
	"sonde/usym/unwind"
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
	stuck    map[uint32]bool
	emulator *walker.Emulator
	// compilers has the mapping of the runtime that generates code, by address space.
	compilers map[uint64]space.Mapping
}

func (t *threadWalker) startPass() {
	t.stuck, t.compilers = map[uint32]bool{}, map[uint64]space.Mapping{}
	t.forgetSent()
}

// forgetSent has the emulated steps send every name again.
func (t *threadWalker) forgetSent() { t.emulator = t.runtimes.walker.NewEmulator(t.runtimes.receive) }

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

// listFrames asks a runtime for the thread's frames where the kernel would have: at the first frame in its code.
func (t *threadWalker) listFrames(w *walk, frame unwind.Frame, registers *unwind.Registers) {
	a, host := w.snapshot, &arch.Host.Frames
	found, offset := t.snapshots.inspectAt(frame)
	mapping := w.last
	if mapping.File == nil {
		mapping = t.compilerOf(w.view)
		found = t.runtimes.inspect(mapping.File)
	} else if !found.interprets(offset) && !found.owns(offset) {
		return
	}
	if found.build == nil || found.runtime.number.In(a.start.Asked&^w.partial) {
		return
	}
	a.start.Asked |= 1 << found.runtime.number
	entries, whole := t.list(found, t.snapshots.limitOf(a), walker.StoppedThread{
		Read: a.live.Read, Pointer: a.start.ThreadPointer, Space: w.view.ID(), Bias: mapping.Start - mapping.Offset,
		PC: frame.Address, SP: registers.Values[host.SP], FP: registers.Values[host.FP], Exact: frame.Exact,
	})
	if !whole {
		a.start.Broken |= 1 << found.runtime.number
		found.runtime.broken++
	}
	if w.partial &^= 1 << found.runtime.number; len(entries) > 0 && entries[len(entries)-1].EndsPart() {
		w.partial |= 1 << found.runtime.number
	}
	for i := range entries {
		entries[i].Runtime = uint16(found.runtime.number)
	}
	w.lists = appendLists(w.lists, entries, nil)
}

func (t *threadWalker) list(found inspection, limit int, thread walker.StoppedThread) (entries []walker.Frame, whole bool) {
	if found.build.ListFrames != nil {
		return found.build.ListFrames(thread, limit)
	}
	entries, whole, err := t.emulator.ListFrames(found.forKernel(), thread, limit)
	if err != nil {
		t.runtimes.warnOnce(err.Error(), err.Error())
	}
	return entries, whole && err == nil
}

// compilerOf returns a mapping with no file if a process has no runtime that generates code.
func (t *threadWalker) compilerOf(view space.View) space.Mapping {
	compiler, sought := t.compilers[view.ID()]
	if sought {
		return compiler
	}
	for mapping := range view.Mappings() {
		if build := t.runtimes.inspect(mapping.File).build; build != nil && build.Compiles {
			compiler = mapping
			break
		}
	}
	t.compilers[view.ID()] = compiler
	return compiler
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
