package opt

import (
	"maps"

	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
)

// invariantHelpers take no argument, and give the same result throughout one run of a program.
var invariantHelpers = map[asm.BuiltinFunc]bool{
	asm.FnGetCurrentPidTgid: true,
	asm.FnGetCurrentTask:    true,
	asm.FnGetSmpProcessorId: true,
}

// reuseCalls replaces a call of an invariant helper by the result of one that always comes first.
//
// It finds those by taking the blocks in order: a block knows what all its predecessors
// know. A jump back to a loop's head can be ignored, as it knows at least what the head does.
func reuseCalls(f *ir.Func) {
	type results map[asm.BuiltinFunc]ir.Reg
	definitions, known := f.Definitions(), make([]results, len(f.Blocks))
	known[0] = results{}
	for _, block := range f.Blocks {
		here := known[block.Index]
		for i := range block.Instrs {
			switch call := &block.Instrs[i]; {
			case call.Op != ir.Call || !invariantHelpers[call.Helper]:
			case here[call.Helper] != 0:
				call.Op, call.Args = ir.Move, []ir.Value{{Kind: ir.Register, Reg: here[call.Helper]}}
			case definitions[call.Dst] == 1:
				here[call.Helper] = call.Dst
			}
		}
		for _, next := range block.Next {
			if known[next.Index] == nil {
				known[next.Index] = maps.Clone(here)
			}
			maps.DeleteFunc(known[next.Index], func(helper asm.BuiltinFunc, result ir.Reg) bool { return here[helper] != result })
		}
	}
}
