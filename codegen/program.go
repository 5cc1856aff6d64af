package codegen

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/loader"
	"sonde/codegen/internal/emit"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/lower"
	"sonde/codegen/internal/opt"
	"sonde/codegen/plan"
	"sonde/lang/diag"
)

// maxScratchBytes bounds a slot, of which a pool has one for each CPU and 64 more.
const maxScratchBytes = 1 << 20

// compileProgram fills in a program's Spec. It takes attempts, each within tighter limits than the last.
func (c *Compiler) compileProgram(unit *lower.Unit, program *plan.Program) error {
	program.Spec = &ebpf.ProgramSpec{Name: fmt.Sprint(program.Probe.Kind, "_", program.ProbeID)}
	pool, rollBack := unit.Name+"_scratch", unit.Checkpoint()
	if program.Targets[0].Breakpoint.FaultsIn { // It holds its slot while it sleeps, which must not cost a block its own.
		pool = unit.Name + "_faulting"
	}
	for limits := (lower.Limits{ObjectBytes: objectRoom(loader.MaxStackBytes)}); ; rollBack() {
		lowered, err := unit.Lower(program, limits, pool)
		if err != nil {
			return err
		}
		if lowered.Needs > limits.Claim || len(lowered.WithContext) > 0 {
			limits.Claim, limits.WithContext = max(limits.Claim, lowered.Needs), append(limits.WithContext, lowered.WithContext...)
			continue
		}
		var homes allocation
		if err = optimise(&lowered, unit.Zero()); err == nil {
			homes, err = c.allocate(&lowered)
		}
		if err != nil {
			return diag.Errorf(program.Probe.Span, "internal error: %v", err)
		}
		if tighten(&limits, lowered.Funcs[0], homes) {
			continue
		}
		for i, f := range lowered.Funcs {
			if c.options.IRListing != nil {
				fmt.Fprintln(c.options.IRListing, f)
			}
			program.Spec.Instructions = append(program.Spec.Instructions, emit.Function(f, homes.assignments[i])...)
		}
		if limits.Claim != lower.Never {
			if err := growPool(unit.Plan, pool, lowered.ScratchBytes, program); err != nil {
				return err
			}
		}
		return noteReferences(unit.Plan, program)
	}
}

// optimise also drops the functions that are no longer called.
func optimise(lowered *lower.Result, zero ir.Value) error {
	for _, f := range lowered.Funcs {
		if err := opt.Run(f); err != nil {
			return err
		}
		opt.HideValues(f, zero)
	}
	lowered.Funcs = opt.Reachable(lowered.Funcs)
	return nil
}

// growPool makes the slots of the unit's pool of scratch memory hold at least size bytes.
func growPool(unit *plan.Unit, pool string, size int, program *plan.Program) error {
	if size > maxScratchBytes {
		return diag.Errorf(program.Probe.Span, "This probe's values take %d bytes, and the limit is %d", size, maxScratchBytes).
			Hintf("Lower max_strlen, or give str() a length.")
	}
	index := slices.IndexFunc(unit.Specs, func(spec *ebpf.MapSpec) bool { return spec.Name == pool })
	if index < 0 {
		slots, err := loader.ScratchSlots()
		if err != nil {
			return err
		}
		index = len(unit.Specs)
		unit.Specs = append(unit.Specs, &ebpf.MapSpec{Name: pool, Type: ebpf.Array, KeySize: 4, MaxEntries: slots})
	}
	// Whole cache lines keep the slots of different CPUs apart.
	const line = 64
	unit.Specs[index].ValueSize = max(unit.Specs[index].ValueSize, uint32(size+2*line-1)/line*line)
	return nil
}

// noteReferences records the library functions that a program calls, and checks how many maps it uses.
func noteReferences(unit *plan.Unit, program *plan.Program) error {
	own, used := map[string]bool{}, map[string]bool{}
	each := func(visit func(*asm.Instruction)) {
		for i := range program.Spec.Instructions {
			visit(&program.Spec.Instructions[i])
		}
	}
	each(func(instruction *asm.Instruction) { own[instruction.Symbol()] = true })
	each(func(instruction *asm.Instruction) {
		switch name := instruction.Reference(); {
		case instruction.IsLoadFromMap():
			used[name] = true
		case instruction.IsFunctionCall() && !own[name]:
			unit.Calls[name] = true
		}
	})
	if len(used) > loader.MaxMaps {
		return diag.Errorf(program.Probe.Span, "This probe needs %d kernel maps, and the kernel allows %d", len(used), loader.MaxMaps).
			Hintf("Split it in two.")
	}
	return nil
}
