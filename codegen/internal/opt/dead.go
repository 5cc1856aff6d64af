package opt

import (
	"slices"

	"sonde/codegen/internal/ir"
)

// removeDeadCode drops the instructions that have no effect and whose result nothing needs.
func removeDeadCode(f *ir.Func) {
	needed := make([]bool, len(f.Tracked))
	var pending []ir.Reg
	need := func(operands []ir.Value) {
		for _, operand := range operands {
			if operand.Kind == ir.Register && !needed[operand.Reg] {
				needed[operand.Reg] = true
				pending = append(pending, operand.Reg)
			}
		}
	}
	need([]ir.Value{f.Overflow})
	inputs := make([][]ir.Value, len(f.Tracked))
	for _, block := range f.Blocks {
		need(block.Args)
		for _, instr := range block.Instrs {
			if instr.Op.Info().Effect {
				need(instr.Args)
			} else {
				inputs[instr.Dst] = append(inputs[instr.Dst], instr.Args...)
			}
		}
	}
	for len(pending) > 0 {
		last := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		need(inputs[last])
	}
	for _, block := range f.Blocks {
		for i := range block.Instrs {
			if instr := &block.Instrs[i]; !needed[instr.Dst] {
				instr.Dst = 0
			}
		}
		block.Instrs = slices.DeleteFunc(block.Instrs, func(instr ir.Instr) bool {
			return instr.Dst == 0 && !instr.Op.Info().Effect
		})
	}
}

// simplifyBlocks sends jumps past empty blocks, drops the blocks that nothing reaches, and
// joins a block to the one before if only that leads to it.
func simplifyBlocks(f *ir.Func) {
	// Going backwards, a later block has already been sent past its own empty successors. The
	// head of a loop stays, so that its first way in is always from an earlier block.
	isHead := make([]bool, len(f.Blocks))
	for _, block := range slices.Backward(f.Blocks) {
		for i, next := range block.Next {
			isHead[next.Index] = isHead[next.Index] || next.Index <= block.Index
			if !isHead[next.Index] && len(next.Instrs) == 0 && len(next.Next) == 1 && next.Next[0].Index > next.Index {
				block.Next[i] = next.Next[0]
			}
		}
		if len(block.Next) == 2 && block.Next[0] == block.Next[1] {
			block.Next, block.Args = block.Next[:1], nil
		}
	}
	entries := make([]int, len(f.Blocks))
	entries[0] = 1
	for _, block := range f.Blocks {
		for _, next := range block.Next {
			entries[next.Index] += min(entries[block.Index], 1)
		}
	}
	var kept []*ir.Block
	for index, block := range f.Blocks {
		if entries[index] == 0 {
			continue
		}
		if len(kept) > 0 && entries[index] == 1 {
			if last := kept[len(kept)-1]; len(last.Next) == 1 && last.Next[0] == block {
				last.Instrs = append(last.Instrs, block.Instrs...)
				last.Next, last.Cond, last.Args, last.Source = block.Next, block.Cond, block.Args, block.Source
				continue
			}
		}
		block.Index = len(kept)
		kept = append(kept, block)
	}
	f.Blocks = kept
}

// Reachable returns the first function and those that it leads to, in their order.
func Reachable(funcs []*ir.Func) []*ir.Func {
	byName := map[string]*ir.Func{}
	for _, f := range funcs {
		byName[f.Name] = f
	}
	var reach func(name string)
	reach = func(name string) {
		f := byName[name]
		if f == nil {
			return
		}
		delete(byName, name)
		for _, callee := range f.Callees() {
			reach(callee)
		}
	}
	reach(funcs[0].Name)
	return slices.DeleteFunc(funcs, func(f *ir.Func) bool { return byName[f.Name] != nil })
}
