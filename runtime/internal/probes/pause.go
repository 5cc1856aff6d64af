package probes

// A pause is a uprobe of sonde's own, at which a thread asks for something to be done. Where programs
// may sleep it waits for that, as a tail call does for its caller's breakpoints (see callers.go).

import (
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/routines"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/usym/procfs"
)

// maxPause is in nanoseconds.
const maxPause = 1e9

// pausePassed is where a pause's first instructions jump if nothing is to be done.
const pausePassed = "passed"

// A pause does what a question asks for, which has the uprobe's address, and what the first
// instructions have left in R7 as its Process and in R8 as its Calls.
type pause func(question routines.Question)

// attachPause sets a pause on the targets. They are not counted as probes.
func (u uprobe) attachPause(j job, targets []probe.Target, first asm.Instructions, serve pause) error {
	library, err := routines.Spec()
	if err != nil {
		return err
	}
	u.Loader.AddLibrary(library)
	number, waits := u.newTrail(), u.Features.Has(features.SleepableUprobes)
	u.callers.trails.Store(number, serve)
	for i := range targets {
		targets[i].Breakpoint = probe.Breakpoint{Waits: waits}
	}
	j.repeats, j.Program = true, Program{Targets: targets, Load: func(shape ebpf.ProgramSpec, _ int) (*ebpf.Program, error) {
		shape.Name, shape.License, shape.Instructions = "sonde_pause", "GPL", pauseCode(first, number, waits)
		return u.Loader.Load(&shape)
	}}
	return uprobe{u.Set, false}.attach(&j)
}

func pauseCode(first asm.Instructions, number uint32, waits bool) asm.Instructions {
	var q routines.Question
	var a routines.Answer
	const size = int16(unsafe.Sizeof(q))
	const question, answer = -size, -size - int16(unsafe.Sizeof(a))
	address := func(to asm.Register, offset int16) asm.Instructions {
		return asm.Instructions{asm.Mov.Reg(to, asm.RFP), asm.Add.Imm(to, int32(offset))}
	}
	pc := int16(processor.Host.Offset(processor.Host.PC))
	code := slices.Concat(asm.Instructions{asm.LoadMem(asm.R6, asm.R1, pc, asm.DWord), asm.Mov.Imm(asm.R8, 0)}, first, asm.Instructions{
		asm.StoreMem(asm.RFP, question+int16(unsafe.Offsetof(q.ReturnAddress)), asm.R6, asm.DWord),
		asm.StoreMem(asm.RFP, question+int16(unsafe.Offsetof(q.Process)), asm.R7, asm.Word),
		asm.StoreImm(asm.RFP, question+int16(unsafe.Offsetof(q.Trail)), int64(number), asm.Word),
		asm.StoreMem(asm.RFP, question+int16(unsafe.Offsetof(q.Calls)), asm.R8, asm.DWord),
		asm.FnKtimeGetNs.Call(),
		asm.Add.Imm(asm.R0, maxPause),
		asm.StoreMem(asm.RFP, answer+int16(unsafe.Offsetof(a.Deadline)), asm.R0, asm.DWord),
		asm.StoreImm(asm.RFP, answer+int16(unsafe.Offsetof(a.Calls)), 0, asm.Word),
		asm.StoreImm(asm.RFP, answer+int16(unsafe.Offsetof(a.Final)), 0, asm.Word),
		asm.LoadMapPtr(asm.R1, 0).WithReference(routines.Answers),
	}, address(asm.R2, question), address(asm.R3, answer), asm.Instructions{
		asm.Mov.Imm(asm.R4, unix.BPF_ANY),
		asm.FnMapUpdateElem.Call(),
		asm.LoadMapPtr(asm.R1, 0).WithReference(routines.Questions),
	}, address(asm.R2, question), asm.Instructions{
		asm.Mov.Imm(asm.R3, int32(size)),
		asm.Mov.Imm(asm.R4, unix.BPF_RB_FORCE_WAKEUP),
		asm.FnRingbufOutput.Call(),
	})
	if waits {
		code = append(code, asm.Mov.Imm(asm.R1, int32(number)), asm.Mov.Reg(asm.R2, asm.R6), asm.Mov.Reg(asm.R3, asm.R7), asm.Call.Label(routines.AwaitCaller))
	}
	return append(code, asm.Mov.Imm(asm.R0, 0).WithSymbol(pausePassed), asm.Return())
}

// isWaiting reports whether the thread that asked is still at its pause.
func (s *Set) isWaiting(question routines.Question) bool {
	var answer routines.Answer
	var gaveUp uint64
	overdue := s.Loader.Existing(routines.Overdue) // Only programs that wait have it.
	return overdue != nil && overdue.Lookup(uint32(0), &gaveUp) == nil && gaveUp == 0 &&
		s.Loader.Existing(routines.Answers).Lookup(question.Caller, &answer) == nil && procfs.Now() < answer.Deadline
}
