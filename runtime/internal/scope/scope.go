// Package scope decides when, and for which processes, the kernel's probes do anything.
// It works by instructions that run before each program's own.
package scope

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cilium/ebpf/asm"

	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
	"sonde/usym/procfs"
)

// The labels of the prologue. A test jumps to Skip or falls through, and may use any register but context.
const (
	Skip    = "scope_skip"
	admit   = "scope_admit"
	context = asm.R6
)

// A Gate starts and stops all the probes of a unit at one instant. Attaching and detaching
// take a while, in which a script would see returns without their entries, or count on after its end.
type Gate struct {
	word  plan.Word
	state *atomic.Uint64
	// outer, if not nil, must be open too.
	outer *Gate
}

// The states of a gate, beside plan.Exited.
const shut, open = 0, 1

// NewGate returns the gate of a unit, which is shut.
func NewGate(unit *plan.Unit, kernel *maps.Kernel) (*Gate, error) {
	state, err := kernel.Word(unit.Gate)
	return &Gate{word: unit.Gate, state: state}, err
}

// Behind returns the gate of a further part of g's unit.
func (g *Gate) Behind(part *plan.Unit, kernel *maps.Kernel) (*Gate, error) {
	inner, err := NewGate(part, kernel)
	inner.outer = g
	return inner, err
}

// read leaves the state in R2.
func (g *Gate) read() asm.Instructions {
	return asm.Instructions{
		asm.LoadMapValue(asm.R2, 0, g.word.Offset).WithReference(g.word.Map),
		asm.LoadMem(asm.R2, asm.R2, 0, asm.DWord),
	}
}

// Open lets the probes run, unless the unit has called exit().
func (g *Gate) Open() { g.state.CompareAndSwap(shut, open) }

// Reset stops the probes, and forgets any exit().
func (g *Gate) Reset() { g.state.Store(shut) }

// Stop stops the probes, and keeps any exit().
func (g *Gate) Stop() { g.state.CompareAndSwap(open, shut) }

// Exited reports whether the unit has called exit().
func (g *Gate) Exited() bool { return g.state.Load() == plan.Exited }

// Guard returns a program that runs body only while the gate is open, and only for the
// processes that filter admits. Otherwise the program returns idle.
func (g *Gate) Guard(body asm.Instructions, filter *Filter, idle int32) asm.Instructions {
	prologue := g.read()
	if g.outer != nil {
		prologue = slices.Concat(g.outer.read(), asm.Instructions{asm.JNE.Imm(asm.R2, open, Skip)}, prologue)
	}
	if len(filter.tests) == 0 {
		prologue = append(prologue, asm.JEq.Imm(asm.R2, open, admit))
	} else {
		prologue = slices.Concat(prologue,
			asm.Instructions{asm.JNE.Imm(asm.R2, open, Skip), asm.Mov.Reg(context, asm.R1)},
			filter.tests,
			asm.Instructions{asm.Mov.Reg(asm.R1, context), asm.Ja.Label(admit)})
	}
	return slices.Concat(prologue, asm.Instructions{
		asm.Mov.Imm(asm.R0, idle).WithSymbol(Skip),
		asm.Return(),
		asm.Mov.Imm(asm.R0, 0).WithSymbol(admit),
	}, body)
}

// A Filter admits the events whose current task passes all its tests. The zero value admits all.
type Filter struct {
	tests asm.Instructions
	Resources
	// sleepable stands in for it if it tests for a cgroup, which is the last of its tests.
	sleepable *Filter
	// uncounted, unless nil, are the same tests for a program that is none of the script's probes.
	uncounted asm.Instructions
	// threadTests prepare the same tests for a thread that is not the current one.
	threadTests []func() ThreadTest
}

// OnlyProcesses admits the threads of these processes.
func (f *Filter) OnlyProcesses(pids ...int) error {
	f.onlyThreadsOfProcesses(pids)
	outermost, err := InOutermostNamespace()
	if err != nil {
		return err
	}
	chosen := fmt.Sprint("scope_chosen", len(f.tests))
	for i, pid := range pids {
		// The kernel gives a task's id only in the outermost namespace and in the task's own.
		read, id, err := asm.Instructions(nil), pid, error(nil)
		if !outermost {
			read, id, err = readInnermostID(pid)
		} else if i == 0 {
			read, err = readProcessID(self)
		}
		if err != nil {
			return err
		}
		f.tests = append(append(f.tests, read...), asm.JEq.Imm(asm.R0, int32(id), chosen))
	}
	f.tests = append(f.tests, asm.Ja.Label(Skip), asm.Mov.Imm(asm.R0, 0).WithSymbol(chosen))
	return nil
}

// readInnermostID is readProcessID for a process's own namespace, with the id that it has there.
// For one that has ended, sonde's namespace does as well.
func readInnermostID(pid int) (read asm.Instructions, id int, err error) {
	ids, err := procfs.Status(pid, "NStgid")
	if err == nil {
		id = ids[len(ids)-1]
		read, err = readProcessID(procfs.Folder(pid))
	}
	if err != nil && !procfs.IsLive(procfs.LiveThread(pid)) {
		id = pid
		read, err = readProcessID(self)
	}
	return read, id, err
}

// Within returns a filter that also leaves out all processes but one. It shares what f holds.
func (f *Filter) Within(pid int) (*Filter, error) {
	narrower := &Filter{tests: slices.Clone(f.tests)}
	return narrower, narrower.OnlyProcesses(pid)
}
