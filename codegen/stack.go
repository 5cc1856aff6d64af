package codegen

// All the frames in a chain of calls share the kernel's 512 bytes, and there may be eight. The C
// libraries' are measured from their instructions. The program's other functions get the smallest
// frames, and its main function gets what the deepest chain leaves. Its spills above that go to
// scratch memory. If the program still does not fit, it is lowered again within tighter limits.

import (
	"fmt"
	"maps"

	"sonde/bpf/features"
	"sonde/bpf/loader"
	"sonde/bpf/routines"
	"sonde/bpf/walker"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/lower"
	"sonde/codegen/internal/regalloc"
)

// libraries has the smaller one first. Each is read only if a program calls a function that those before it lack.
var libraries = []func() (loader.CallGraph, error){routines.CallGraph, walker.CallGraph}

// objectRoom returns how much of a frame objects may take. The rest is for spills.
func objectRoom(frameBytes int) int { return max(0, frameBytes) * 5 / 8 }

// frameUnit returns the size to a multiple of which the kernel rounds each frame up.
func (c *Compiler) frameUnit() int {
	if c.host.Has(features.SmallFrames) {
		return 16
	}
	return 32
}

// An allocation is the homes of all a program's registers, and what that makes of the stack.
type allocation struct {
	assignments []regalloc.Assignment
	// below is the depth of what the main function calls.
	below loader.Depth
}

// room returns the bytes that are left to the main function.
func (a allocation) room() int { return loader.MaxStackBytes - a.below.Bytes }

// allocate assigns the registers of optimised functions, and adds their spills to the scratch memory.
func (c *Compiler) allocate(lowered *lower.Result) (allocation, error) {
	result := allocation{assignments: make([]regalloc.Assignment, len(lowered.Funcs))}
	graph, err := callGraph(lowered.Funcs)
	if err != nil {
		return result, err
	}
	assign := func(index, frameBytes int) {
		f := lowered.Funcs[index]
		f.Overflow.N = int64(lowered.ScratchBytes)
		assignment := regalloc.Allocate(f, frameBytes)
		lowered.ScratchBytes += assignment.OverflowBytes
		result.assignments[index] = assignment
		graph[f.Name] = loader.Frame{Bytes: assignment.FrameBytes, Callees: graph[f.Name].Callees}
	}
	// A program that calls nothing does not pay for asking the kernel.
	if callees := graph[lowered.Funcs[0].Name].Callees; len(callees) > 0 {
		for index := 1; index < len(lowered.Funcs); index++ {
			assign(index, c.frameUnit())
		}
		result.below = graph.Depth(c.frameUnit(), callees...)
	}
	assign(0, result.room())
	for index, f := range lowered.Funcs {
		if err := f.CheckAssignments(result.assignments[index].Overflows); err != nil {
			return result, err
		}
	}
	return result, nil
}

// callGraph has the functions, as yet without sizes, and the libraries that they call.
func callGraph(funcs []*ir.Func) (loader.CallGraph, error) {
	graph, unread := loader.CallGraph{}, libraries
	for _, f := range funcs {
		graph[f.Name] = loader.Frame{Callees: f.Callees()}
	}
	for _, f := range funcs {
		for _, callee := range graph[f.Name].Callees {
			for _, known := graph[callee]; !known; _, known = graph[callee] {
				if len(unread) == 0 {
					return nil, fmt.Errorf("no library function %s", callee)
				}
				library, err := unread[0]()
				if err != nil {
					return nil, err
				}
				// As in the loader, the first function of a name is kept.
				library = maps.Clone(library)
				maps.Copy(library, graph)
				graph, unread = library, unread[1:]
			}
		}
	}
	return graph, nil
}

// tighten changes the limits if the program does not fit the stack, and reports whether it did.
// Once it has nothing left to give up, the kernel has the last word: a new one may allow more.
func tighten(limits *lower.Limits, main *ir.Func, a allocation) bool {
	tooMany, tooLarge := a.below.Calls >= loader.MaxCalls, max(a.assignments[0].FrameBytes, 1) > a.room()
	switch {
	case tooMany && limits.Flattening < lower.MaxFlattening:
		limits.Flattening++
	case !tooLarge:
		return false
	case min(main.ObjectBytes, limits.ObjectBytes) > objectRoom(a.room()):
		limits.ObjectBytes = objectRoom(a.room())
	case limits.Claim == lower.Never:
		limits.Claim = lower.AfterPredicate
	case limits.Claim != lower.AtEntry || limits.ObjectBytes > 0:
		limits.Claim, limits.ObjectBytes = lower.AtEntry, 0
	case limits.Flattening < lower.MaxFlattening:
		limits.Flattening++
	default:
		return false
	}
	return true
}
