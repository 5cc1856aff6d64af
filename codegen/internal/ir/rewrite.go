package ir

import "iter"

// Reads yields each operand that is a register, with its instruction. That is nil for the operands that end a block.
func (f *Func) Reads() iter.Seq2[*Instr, Value] {
	return func(yield func(*Instr, Value) bool) {
		each := func(instr *Instr, operands []Value) bool {
			for _, operand := range operands {
				if operand.Kind == Register && !yield(instr, operand) {
					return false
				}
			}
			return true
		}
		for _, block := range f.Blocks {
			for i := range block.Instrs {
				if !each(&block.Instrs[i], block.Instrs[i].Args) {
					return
				}
			}
			if !each(nil, block.Args) {
				return
			}
		}
	}
}

// Mentions returns the registers that the block reads or assigns, and zeros. They may repeat.
func (b *Block) Mentions() (regs []Reg) {
	add := func(operands []Value) {
		for _, operand := range operands {
			regs = append(regs, operand.Reg)
		}
	}
	for _, instr := range b.Instrs {
		add(instr.Args)
		regs = append(regs, instr.Dst)
	}
	add(b.Args)
	return regs
}

// Callees returns the functions that this one calls, or passes to a helper. They may repeat.
func (f *Func) Callees() (names []string) {
	for _, block := range f.Blocks {
		for _, instr := range block.Instrs {
			if instr.Callee != "" {
				names = append(names, instr.Callee)
			}
			for _, arg := range instr.Args {
				if arg.Kind == Function {
					names = append(names, arg.Name)
				}
			}
		}
	}
	return names
}

// KeepInMemory replaces registers by words at the given addresses.
func (f *Func) KeepInMemory(addresses map[Reg]Value) {
	for _, block := range f.Blocks {
		var rewritten []Instr
		fetch := func(operands []Value) []Value {
			fetched := make([]Value, len(operands))
			for i, operand := range operands {
				if address, moved := addresses[operand.Reg]; moved {
					operand.Reg = f.NewReg(false).Reg
					rewritten = append(rewritten, Instr{Op: Load, Size: 8, Dst: operand.Reg, Args: []Value{address}})
				}
				fetched[i] = operand
			}
			return fetched
		}
		for _, instr := range block.Instrs {
			instr.Args = fetch(instr.Args)
			rewritten = append(rewritten, instr)
			if address, moved := addresses[instr.Dst]; moved {
				result := f.NewReg(false)
				rewritten[len(rewritten)-1].Dst = result.Reg
				rewritten = append(rewritten, Instr{Op: Store, Size: 8, Args: []Value{address, result}, Source: instr.Source})
			}
		}
		block.Args = fetch(block.Args)
		block.Instrs = rewritten
	}
}
