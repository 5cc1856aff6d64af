package ir

// Nearly every read is dominated by its register's first assignment, which two numbers for each
// block decide at once. For any other read, a search goes back from it, and must meet an
// assignment on each path before it gets to the function's start.

import (
	"cmp"
	"fmt"
	"slices"
)

// CheckAssignments reports a register that some path reads before it is assigned. Each mention
// of a register that overflows counts as a read of the Overflow. The function must pass Check,
// and have no unreachable block.
func (f *Func) CheckAssignments(overflows func(Reg) bool) error {
	graph := newFlow(f)
	// assignedIn has the blocks that assign each register, in order.
	assignedIn := make([][]int, len(f.Tracked))
	for _, param := range f.Params {
		assignedIn[param] = []int{0}
	}
	type read struct {
		reg   Reg
		block int
	}
	var doubtful []read
	for index, block := range f.Blocks {
		need := func(reg Reg) {
			if in := assignedIn[reg]; len(in) == 0 || in[len(in)-1] != index && !graph.dominates(in[0], index) {
				doubtful = append(doubtful, read{reg, index})
			}
		}
		mention := func(reg Reg) {
			if overflows(reg) {
				need(f.Overflow.Reg)
			}
		}
		readAll := func(operands []Value) {
			for _, operand := range operands {
				if operand.Kind == Register {
					need(operand.Reg)
					mention(operand.Reg)
				}
			}
		}
		for _, instr := range block.Instrs {
			if readAll(instr.Args); instr.Dst != 0 {
				mention(instr.Dst)
				assignedIn[instr.Dst] = append(assignedIn[instr.Dst], index)
			}
		}
		readAll(block.Args)
	}
	slices.SortStableFunc(doubtful, func(a, b read) int { return cmp.Compare(a.reg, b.reg) })
	for _, r := range doubtful {
		if graph.leadsBackToStart(r.block, r.reg, assignedIn[r.reg]) {
			return fmt.Errorf("%s, block %d: a path reads %v before it is assigned", f.Name, r.block, r.reg)
		}
	}
	return nil
}

// A flow has a function's forward jumps. One back to a loop's head brings no register that the head lacks.
type flow struct {
	predecessors [][]int
	// The blocks that one dominates have a number from its first to just before first+size.
	first, size []int
	// searched has the register for which each block was last searched.
	searched []Reg
}

func newFlow(f *Func) *flow {
	count := len(f.Blocks)
	g := &flow{make([][]int, count), make([]int, count), make([]int, count), make([]Reg, count)}
	dominator := make([]int, count)
	for index, block := range f.Blocks {
		// Starting from the latest predecessor, each further one is seldom far from the answer so far.
		for i, other := range slices.Backward(g.predecessors[index]) {
			if i == len(g.predecessors[index])-1 {
				dominator[index] = other
			}
			for dominator[index] != other {
				if dominator[index] > other {
					dominator[index] = dominator[dominator[index]]
				} else {
					other = dominator[other]
				}
			}
		}
		for _, next := range block.Next {
			if next.Index > index {
				g.predecessors[next.Index] = append(g.predecessors[next.Index], index)
			}
		}
	}
	for index := count - 1; index >= 0; index-- {
		if g.size[index]++; index > 0 {
			g.size[dominator[index]] += g.size[index]
		}
	}
	taken := make([]int, count)
	for index := 1; index < count; index++ {
		parent := dominator[index]
		g.first[index] = g.first[parent] + 1 + taken[parent]
		taken[parent] += g.size[index]
	}
	return g
}

func (g *flow) dominates(a, b int) bool {
	return g.first[a] <= g.first[b] && g.first[b] < g.first[a]+g.size[a]
}

// leadsBackToStart reports whether a path comes to a block without passing one that assigns reg.
func (g *flow) leadsBackToStart(from int, reg Reg, assignedIn []int) bool {
	for pending := []int{from}; len(pending) > 0; {
		block := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; block == 0 {
			return true
		}
		for _, before := range g.predecessors[block] {
			if _, assigns := slices.BinarySearch(assignedIn, before); !assigns && g.searched[before] != reg {
				g.searched[before], pending = reg, append(pending, before)
			}
		}
	}
	return false
}
