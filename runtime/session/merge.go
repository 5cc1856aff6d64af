package session

// Each program costs the start a verification of all the library code that it calls, and each link a few milliseconds.
// So the blocks of a script with many uprobes are joined into programs that choose among them by the cookie.

import (
	"maps"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/codegen/plan"
	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
)

const (
	// fewPrograms are left as they are, each with its own name and figures.
	fewPrograms = 16
	// maxMerged is in instructions. The verifier takes time for each look-up in a map in proportion to the program's length.
	maxMerged = 8000
	// maxMergedMaps leaves room for those of the libraries and the filter.
	maxMergedMaps = 24
)

// merged returns the programs to load in place of a unit's. The blocks of each instruction stay in their order.
func (a *attacher) merged(programs []*plan.Program) (merged []*plan.Program) {
	if len(programs) <= fewPrograms || !a.kernel.features.Has(features.UprobeMulti) {
		return programs
	}
	var batches []*batch
	last := map[instruction]int{}
	for _, program := range programs {
		next, earliest := batchOf(program), 0
		for _, target := range program.Targets {
			earliest = max(earliest, last[instructionOf(target)])
		}
		i := slices.IndexFunc(batches[earliest:], func(b *batch) bool { return b.takes(next) })
		if i += earliest; i < earliest {
			i, batches = len(batches), append(batches, next)
		} else {
			batches[i].add(next)
		}
		for _, target := range program.Targets {
			last[instructionOf(target)] = i + 1
		}
	}
	for _, b := range batches {
		merged = append(merged, b.join())
	}
	return merged
}

// An instruction is where a target's breakpoint is. It is zero for other probes.
type instruction struct {
	file   *probes.Binary
	offset uint64
}

func instructionOf(target probe.Target) instruction {
	file, offset := probes.BreakpointOf(target)
	return instruction{file, offset}
}

type batch struct {
	programs []*plan.Program
	variety
	isMergeable bool
	size        int
	maps        map[string]bool
}

// A variety is what the programs of one batch have in common. The functions that they call decide how much stack each may use.
type variety struct {
	kind                        probe.Kind
	role                        probe.Role
	waits, faultsIn, unfiltered bool
	calls                       string
}

// batchOf finds a program mergeable only if it is a single function, since the names of others are not unique.
func batchOf(program *plan.Program) *batch {
	t, code := program.Targets[0], program.Spec.Instructions
	b := &batch{
		programs: []*plan.Program{program}, size: len(code), maps: map[string]bool{},
		isMergeable: (t.Kind == probe.Uprobe || t.Kind == probe.Uretprobe) && !t.Breakpoint.InCaller() && !program.ReadsCookie,
	}
	calls := map[string]bool{}
	for i := 0; i < len(code) && b.isMergeable; i++ {
		switch in := &code[i]; {
		case i > 0 && in.Symbol() != "":
			b.isMergeable = false
		case in.IsLoadFromMap():
			b.maps[in.Reference()] = true
		case in.IsFunctionCall():
			calls[in.Reference()] = true
		}
	}
	b.variety = variety{t.Kind, t.Breakpoint.Role, t.Breakpoint.Waits, t.Breakpoint.FaultsIn, probes.Unfiltered(t), strings.Join(slices.Sorted(maps.Keys(calls)), " ")}
	return b
}

func (b *batch) takes(other *batch) bool {
	if !b.isMergeable || !other.isMergeable || b.variety != other.variety || b.size+other.size > maxMerged {
		return false
	}
	both := maps.Clone(b.maps)
	maps.Copy(both, other.maps)
	return len(both) <= maxMergedMaps
}

func (b *batch) add(other *batch) {
	b.programs, b.size = append(b.programs, other.programs...), b.size+other.size
	maps.Copy(b.maps, other.maps)
}

// join makes a binary search of the cookie, which is the index of a target, with a block at each leaf.
func (b *batch) join() *plan.Program {
	if len(b.programs) == 1 {
		return b.programs[0]
	}
	joined := *b.programs[0]
	joined.Targets, joined.ReadsCookie = nil, true
	var choose func(programs []*plan.Program) asm.Instructions
	choose = func(programs []*plan.Program) asm.Instructions {
		if len(programs) == 1 {
			joined.Targets = append(joined.Targets, programs[0].Targets...)
			block := slices.Concat(asm.Instructions{asm.Mov.Reg(asm.R1, asm.R6)}, programs[0].Spec.Instructions)
			block[1] = block[1].WithSymbol("")
			return block
		}
		lower := choose(programs[:len(programs)/2])
		skip := asm.Instruction{OpCode: asm.JGE.Op(asm.ImmSource), Dst: asm.R0, Constant: int64(len(joined.Targets)), Offset: int16(lower.Size() / asm.InstructionSize)}
		return slices.Concat(asm.Instructions{skip}, lower, choose(programs[len(programs)/2:]))
	}
	start := asm.Instructions{asm.Mov.Reg(asm.R6, asm.R1).WithSymbol(joined.Spec.Name), asm.FnGetAttachCookie.Call()}
	joined.Spec = &ebpf.ProgramSpec{Name: joined.Spec.Name, Instructions: append(start, choose(b.programs)...)}
	return &joined
}
