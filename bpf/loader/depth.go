package loader

// The verifier adds up the frames along every chain of calls, and refuses a program if one chain
// takes too many bytes or holds too many functions. This file does the same sum beforehand.

import (
	"maps"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// The kernel's MAX_BPF_STACK and MAX_CALL_FRAMES.
const (
	MaxStackBytes = 512
	MaxCalls      = 8
)

// tailCallBytes is what a function with a tail call counts for, as its callers must take less than half of the stack.
const tailCallBytes = MaxStackBytes/2 + 1

// A Depth is the most bytes, and the most functions, in any of some chains of calls.
type Depth struct{ Bytes, Calls int }

// A Frame is a function's own use of the stack, and the functions that it calls or has called back.
type Frame struct {
	Bytes   int
	Callees []string
}

// A CallGraph has the frames of functions, by name. No function may lead back to itself.
type CallGraph map[string]Frame

// CallGraphOf measures the functions of a compiled C file.
func CallGraphOf(library *ebpf.CollectionSpec) CallGraph {
	graph := CallGraph{}
	for _, program := range library.Programs {
		graph.Add(program.Instructions)
	}
	return graph
}

// Add measures the functions of a linked program.
func (g CallGraph) Add(program asm.Instructions) {
	for name, body := range splitFunctions(program) {
		if _, known := g[name]; !known {
			g[name] = frameOf(body)
		}
	}
}

// frameOf finds the lowest address in the frame that a function mentions. That is either the
// operand of a load or a store, or a copy of the frame pointer to which a constant is then added.
func frameOf(body asm.Instructions) Frame {
	var lowest int64
	var isCopy [asm.RFP + 1]bool
	callees := map[string]bool{}
	for i := range body {
		switch ins, class := &body[i], body[i].OpCode.Class(); {
		case ins.IsFunctionReference():
			callees[ins.Reference()] = true
		case isHelper(ins, asm.FnTailCall):
			lowest = min(lowest, -tailCallBytes)
		case class == asm.LdXClass && ins.Src == asm.RFP, class.IsStore() && ins.Dst == asm.RFP:
			lowest = min(lowest, int64(ins.Offset))
		case class.IsALU():
			if isCopy[ins.Dst] && ins.OpCode == asm.Add.Op(asm.ImmSource) {
				lowest = min(lowest, ins.Constant)
			}
			isCopy[ins.Dst] = ins.OpCode == asm.Mov.Op(asm.RegSource) && ins.Src == asm.RFP
		}
	}
	return Frame{Bytes: int(-lowest), Callees: slices.Collect(maps.Keys(callees))}
}

// Depth returns that of the chains which start at any of the functions, on a kernel that
// rounds each frame up to a multiple of unit.
func (g CallGraph) Depth(unit int, functions ...string) Depth {
	known := map[string]Depth{}
	var deepest func(names []string) Depth
	deepest = func(names []string) (most Depth) {
		for _, name := range names {
			depth, found := known[name]
			if !found {
				below := deepest(g[name].Callees)
				depth = Depth{below.Bytes + (max(g[name].Bytes, 1)+unit-1)/unit*unit, below.Calls + 1}
				known[name] = depth
			}
			most = Depth{max(most.Bytes, depth.Bytes), max(most.Calls, depth.Calls)}
		}
		return most
	}
	return deepest(functions)
}
