package scope

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// CountTakeovers returns a way to ask how often another thread of a process has taken the main
// one's place by exec, and the id that the last had before. With stop, the process then stops before
// its first instruction, until it gets SIGCONT.
func (f *Filter) CountTakeovers(pid int, stop bool) (func() (count uint64, thread int), error) {
	var only Filter
	if err := only.OnlyProcesses(pid); err != nil {
		return nil, err
	}
	counter, err := f.newMap(ebpf.MapSpec{Name: "sonde_takeover", Type: ebpf.Array, ValueSize: 16})
	if err != nil {
		return nil, err
	}
	var signal asm.Instructions
	if stop {
		signal = asm.Instructions{asm.Mov.Imm(asm.R1, int32(unix.SIGSTOP)), asm.FnSendSignal.Call()}
	}
	const formerID = 8 // the tracepoint's second argument
	read := func() (uint64, int) {
		var words [2]uint64
		_ = counter.Lookup(uint32(0), &words) // An array has all its rows.
		return words[0], int(words[1])
	}
	return read, f.onEvent("sched_process_exec", "sonde_takeover", slices.Concat(only.tests, asm.Instructions{
		asm.FnGetCurrentPidTgid.Call(),
		asm.LoadMem(asm.R1, context, formerID, asm.DWord),
		asm.JEq.Reg32(asm.R0, asm.R1, skip),
	}, signal, asm.Instructions{
		asm.LoadMapValue(asm.R1, counter.FD(), 0),
		asm.LoadMem(asm.R2, context, formerID, asm.DWord),
		asm.StoreMem(asm.R1, 8, asm.R2, asm.DWord),
		asm.Mov.Imm(asm.R2, 1),
		asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
	}))
}
