package scope

// A probe can fire inside a program, when it is on a function that a helper calls. If that is
// a spin lock's, the inner program may wait for a lock that its own CPU holds, and the machine
// stops. So in a run with such a probe every program counts itself in and out of its CPU, and
// that probe gives way while the count is not zero.

import (
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// Nesting keeps probes from running inside the run's own programs.
type Nesting struct{ cpus *ebpf.Map }

// A cpuState is an entry of that map.
type cpuState struct{ Running, Skipped uint64 }

// The offsets in a cpuState.
const runningAt, skippedAt = 0, 8

// NewNesting returns a Nesting, which the caller closes.
func NewNesting() (*Nesting, error) {
	cpus, err := ebpf.NewMap(&ebpf.MapSpec{Name: "sonde_nesting", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 16, MaxEntries: 1})
	if err != nil {
		return nil, err
	}
	return &Nesting{cpus}, nil
}

// Close releases the counts.
func (n *Nesting) Close() error { return n.cpus.Close() }

// Skipped returns how often a probe has given way.
func (n *Nesting) Skipped() (total uint64, err error) {
	var states []cpuState
	err = n.cpus.Lookup(uint32(0), &states)
	for _, state := range states {
		total += state.Skipped
	}
	return total, err
}

// Wrap returns a program that runs body and counts itself. One that givesWay returns idle
// inside another.
func (n *Nesting) Wrap(body asm.Instructions, givesWay bool, idle int32) asm.Instructions {
	const enter, leave, done, start = "nesting_enter", "nesting_leave", "nesting_done", "nesting_start"
	const result = asm.R7
	find := asm.Instructions{
		asm.StoreImm(asm.RFP, -8, 0, asm.Word),
		asm.LoadMapPtr(asm.R1, n.cpus.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -8),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, done),
	}
	add := func(at int16, amount int32) asm.Instructions {
		atomic := asm.StoreXAdd(asm.R0, asm.R1, asm.DWord)
		atomic.Offset = at
		return asm.Instructions{asm.Mov.Imm(asm.R1, amount), atomic}
	}
	var yield asm.Instructions
	if givesWay {
		yield = slices.Concat(
			asm.Instructions{asm.LoadMem(asm.R1, asm.R0, runningAt, asm.DWord), asm.JEq.Imm(asm.R1, 0, enter)},
			add(skippedAt, 1),
			asm.Instructions{asm.Ja.Label(done)})
	}
	return slices.Concat(
		asm.Instructions{asm.Mov.Reg(context, asm.R1), asm.Mov.Imm(result, idle)}, find, yield,
		labelled(enter, add(runningAt, 1)),
		asm.Instructions{asm.Mov.Reg(asm.R1, context), asm.Ja.Label(start)},
		asm.Instructions{asm.Mov.Reg(result, asm.R0).WithSymbol(leave)}, find, add(runningAt, -1),
		asm.Instructions{asm.Mov.Reg(asm.R0, result).WithSymbol(done), asm.Return()},
		asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol(start)}, leavingBy(leave, body))
}

func labelled(label string, code asm.Instructions) asm.Instructions {
	code[0] = code[0].WithSymbol(label)
	return code
}

// leavingBy turns each return of the first function into a jump.
func leavingBy(label string, body asm.Instructions) asm.Instructions {
	body = slices.Clone(body)
	for i := 1; i < len(body) && body[i].Symbol() == ""; i++ {
		if body[i].OpCode.JumpOp() == asm.Exit {
			body[i] = asm.Ja.Label(label).WithSource(body[i].Source())
		}
	}
	return body
}

// WithoutSelf returns a filter that also leaves out sonde's own process, whose calls on a map
// take the map's locks. It shares what f holds.
func (f *Filter) WithoutSelf() (*Filter, error) {
	read, err := readProcessID(self)
	return &Filter{tests: slices.Concat(f.tests, read, asm.Instructions{asm.JEq.Imm(asm.R0, int32(os.Getpid()), Skip)})}, err
}
