package opt

import "sonde/codegen/internal/ir"

// harmlessReassignments is how many a function may have before HideValues acts. Each can double
// the number of states that the verifier tells apart.
const harmlessReassignments = 6

// HideValues keeps the verifier from following every value that a variable can take: after n
// statements like "if (...) { $x += 1 << i; }" there are 2^n, and it gives up. Adding a
// zero that is read from memory makes them all the same unknown number.
func HideValues(f *ir.Func, zero ir.Value) {
	definitions := f.Definitions()
	varies := func(r ir.Reg) bool { return r != 0 && definitions[r] > 1 && !f.Tracked[r] }
	reassignments := 0
	for r, count := range definitions {
		if varies(ir.Reg(r)) {
			reassignments += count - 1
		}
	}
	if reassignments <= harmlessReassignments {
		return
	}
	for _, block := range f.Blocks {
		var rewritten []ir.Instr
		for _, instr := range block.Instrs {
			rewritten = append(rewritten, instr)
			if varies(instr.Dst) {
				unknown := f.NewReg(false)
				rewritten = append(rewritten,
					ir.Instr{Op: ir.Load, Size: 8, Dst: unknown.Reg, Args: []ir.Value{zero}, Source: instr.Source},
					ir.Instr{Op: ir.Xor, Dst: instr.Dst, Args: []ir.Value{{Kind: ir.Register, Reg: instr.Dst}, unknown}, Source: instr.Source})
			}
		}
		block.Instrs = rewritten
	}
}
