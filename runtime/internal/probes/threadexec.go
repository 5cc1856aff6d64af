package probes

// When another thread than the bound one calls exec, a process gets its new program with no breakpoints
// in it. So that thread waits at the function that makes the call, until the probes are bound to it too.

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/bpf/routines"
	"sonde/lang/probe"
	"sonde/runtime/internal/scope"
	"sonde/usym/elffile"
	"sonde/usym/procfs"
)

// execFunctions are those of the C library, and Go's.
var execFunctions = []string{"execve", "execveat", "fexecve", "syscall.runtime_BeforeExec"}

// ExpectExec sets request probes there, in the processes of -p that have the means to call exec.
func (s *Set) ExpectExec(a *Attachment) error {
	if a.bindings == nil || !s.anyImports("exec") {
		return nil
	}
	// The request gives a thread's id in the outermost namespace.
	if outermost, err := scope.InOutermostNamespace(); !outermost || !s.Features.Has(features.SleepableUprobes) || !s.Features.Has(features.UprobeMulti) {
		return err
	}
	var targets []probe.Target
	for _, file := range s.binaries.ofTracees(func(file *elffile.File) bool {
		return file.GoesBy("libc") || file.IsProgram() && (file.Interpreter() == "" || file.Section(".go.buildinfo") != nil)
	}) {
		binary := s.binaries.adopt(file)
		for _, name := range execFunctions {
			symbols, _ := binary.Lookup(name) // Without them, an exec leaves a gap, which is reported.
			if i := slices.IndexFunc(symbols, elffile.Symbol.IsFunction); i >= 0 {
				if target, err := placed(binary, probe.AttachPoint{Kind: probe.Uprobe}, name, symbols[i].Address); err == nil {
					makeSafe(&target)
					targets = append(targets, target)
				}
			}
		}
	}
	if targets == nil {
		return nil
	}
	defer func(before []Failure) { a.Failures = before }(a.Failures)
	ifNotMain := asm.Instructions{
		asm.FnGetCurrentPidTgid.Call(),
		asm.Mov.Reg32(asm.R7, asm.R0),
		asm.Mov.Reg(asm.R8, asm.R0),
		asm.RSh.Imm(asm.R8, 32),
		asm.JEq.Reg(asm.R7, asm.R8, noRequest),
	}
	serve := func(request routines.Request) { s.beforeExec(a, request) }
	if err := (uprobe{Set: s}).attachRequestProbe(job{into: a, features: s.Features}, targets, ifNotMain, serve); err != nil {
		return err
	}
	return s.serveRequests()
}

func (s *Set) beforeExec(a *Attachment, request routines.Request) {
	a.Lock()
	defer a.Unlock()
	at, thread := a.bindingIn(int(request.Calls)), int(request.Process)
	if at == nil || slices.Contains(at.ready, thread) || !s.linksOutliveThread() || !procfs.IsLive(thread) {
		return
	}
	also := &binding{pid: at.pid, thread: thread}
	for _, program := range at.programs {
		if (uprobe{Set: s}).bindIdle(job{Program: program, into: a, features: s.Features}, also) != nil {
			thread = 0
		}
	}
	if at.idle = append(at.idle, also.idle...); s.isWaiting(request) {
		at.ready = append(at.ready, thread)
	}
}

// WasReady reports whether a thread that has called exec took the probes with it.
func (a *Attachment) WasReady(pid, thread int) bool {
	at := a.bindingIn(pid)
	return at != nil && (slices.Contains(at.ready, thread) || at.thread == thread)
}
