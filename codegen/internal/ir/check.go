package ir

import (
	"errors"
	"fmt"
)

// Check reports the first way in which the function is malformed. It takes linear time.
func (f *Func) Check() error {
	assigned := make([]bool, len(f.Tracked))
	for _, param := range f.Params {
		assigned[param] = true
	}
	for index, block := range f.Blocks {
		if err := f.checkBlock(index, block, assigned); err != nil {
			return fmt.Errorf("%s, block %d: %w", f.Name, index, err)
		}
	}
	return nil
}

func (f *Func) checkBlock(index int, block *Block, assigned []bool) error {
	if block.Index != index {
		return fmt.Errorf("has the index %d", block.Index)
	}
	for _, instr := range block.Instrs {
		if arity := instr.Op.Info().Arity; len(instr.Args) > arity || len(instr.Args) < arity && instr.Op != Call {
			return fmt.Errorf("%v: wrong number of arguments", instr)
		}
		if err := checkReads(instr.Args, assigned); err != nil {
			return fmt.Errorf("%v: %w", instr, err)
		}
		assigned[instr.Dst] = true
	}
	if len(block.Next) > 2 || len(block.Args) != [...]int{1, 0, 2}[len(block.Next)] {
		return fmt.Errorf("ends with %d operands and %d successors", len(block.Args), len(block.Next))
	}
	for _, next := range block.Next {
		if next.Index >= len(f.Blocks) || f.Blocks[next.Index] != next {
			return errors.New("jumps out of the function")
		}
	}
	return checkReads(block.Args, assigned)
}

func checkReads(operands []Value, assigned []bool) error {
	for _, operand := range operands {
		if operand.Kind == Register && (operand.Reg == 0 || !assigned[operand.Reg]) {
			return fmt.Errorf("%v is read before it is assigned", operand.Reg)
		}
	}
	return nil
}
