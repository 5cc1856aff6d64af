package scope

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// ThreadExecs counts how often another thread of a process has taken the main one's place by exec.
type ThreadExecs struct {
	Resources
	counter *ebpf.Map
}

// CountThreadExecs starts to count. With stop, the process stops after such an exec, before its
// first instruction, until it gets SIGCONT.
func CountThreadExecs(pid int, stop bool) (*ThreadExecs, error) {
	var only Filter
	if err := only.OnlyProcesses(pid); err != nil {
		return nil, err
	}
	t := &ThreadExecs{}
	counter, err := t.newArray(ebpf.MapSpec{Name: "sonde_execs", Type: ebpf.Array, ValueSize: 16})
	if err != nil {
		return nil, err
	}
	var signal asm.Instructions
	if stop {
		signal = asm.Instructions{asm.Mov.Imm(asm.R1, int32(unix.SIGSTOP)), asm.FnSendSignal.Call()}
	}
	const formerID = 8 // the tracepoint's second argument
	t.counter, err = counter, t.OnEvent("sched_process_exec", "sonde_execs", slices.Concat(only.tests, asm.Instructions{
		asm.FnGetCurrentPidTgid.Call(),
		asm.LoadMem(asm.R1, context, formerID, asm.DWord),
		asm.JEq.Reg32(asm.R0, asm.R1, Skip),
	}, signal, asm.Instructions{
		asm.LoadMapValue(asm.R1, counter.FD(), 0),
		asm.LoadMem(asm.R2, context, formerID, asm.DWord),
		asm.StoreMem(asm.R1, 8, asm.R2, asm.DWord),
		asm.Mov.Imm(asm.R2, 1),
		asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
	}))
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// Read returns the count, and the id that the last of those threads had before.
func (t *ThreadExecs) Read() (count uint64, formerID int) {
	var words [2]uint64
	_ = t.counter.Lookup(uint32(0), &words) // An array has all its rows.
	return words[0], int(words[1])
}
