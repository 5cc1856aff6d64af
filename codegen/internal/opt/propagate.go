package opt

import (
	"math/bits"

	"sonde/codegen/internal/ir"
)

// A fact says that a register holds a copy of value.
type fact struct {
	value ir.Value
	known bool
	// A fact that involves a register with several assignments holds only in its own block,
	// and while the value's register is at this version.
	block   *ir.Block
	version int
}

type propagation struct {
	f           *ir.Func
	definitions []int
	facts       []fact
	versions    []int
}

// propagate replaces copies and constants by their source, and folds what that makes constant.
func propagate(f *ir.Func) {
	p := propagation{f, f.Definitions(), make([]fact, len(f.Tracked)), make([]int, len(f.Tracked))}
	for _, block := range f.Blocks {
		for i := range block.Instrs {
			instr := &block.Instrs[i]
			p.substitute(block, instr.Args)
			if instr.Op.Info().Fold != nil {
				if result, ok := ir.Simplify(instr.Op, instr.Args[0], instr.Args[1]); ok {
					instr.Op, instr.Args = ir.Move, []ir.Value{result}
				}
			}
			p.learn(block, instr)
		}
		p.substitute(block, block.Args)
		if len(block.Next) == 2 && block.Args[0].IsConst() && block.Args[1].IsConst() {
			if !block.Cond.Holds(block.Args[0].N, block.Args[1].N) {
				block.Next[0] = block.Next[1]
			}
			block.Next, block.Args = block.Next[:1], nil
		}
	}
}

func (p *propagation) substitute(block *ir.Block, operands []ir.Value) {
	for i, operand := range operands {
		fact := p.facts[operand.Reg]
		if fact.known && (fact.block == nil || fact.block == block && fact.version == p.versions[fact.value.Reg]) {
			operands[i] = fact.value.Plus(int(operand.N))
		}
	}
}

func (p *propagation) learn(block *ir.Block, instr *ir.Instr) {
	if instr.Dst == 0 {
		return
	}
	p.versions[instr.Dst]++
	p.facts[instr.Dst] = fact{}
	if instr.Op != ir.Move || instr.Dst == p.f.Overflow.Reg {
		return
	}
	source := instr.Args[0]
	if source.Kind == ir.Register && (source.Reg == instr.Dst || p.f.Tracked[instr.Dst] && !p.f.Tracked[source.Reg]) {
		return
	}
	learnt := fact{value: source, known: true, version: p.versions[source.Reg]}
	if p.definitions[instr.Dst] > 1 || source.Kind == ir.Register && p.definitions[source.Reg] > 1 {
		learnt.block = block
	}
	p.facts[instr.Dst] = learnt
}

// reduceStrength turns multiplication and division by a power of two into shifts and masks.
func reduceStrength(f *ir.Func) {
	for _, block := range f.Blocks {
		for i := range block.Instrs {
			instr := &block.Instrs[i]
			if len(instr.Args) != 2 || !instr.Args[1].IsConst() || bits.OnesCount64(uint64(instr.Args[1].N)) != 1 {
				continue
			}
			power := instr.Args[1]
			exponent := ir.Const(bits.TrailingZeros64(uint64(power.N)))
			switch instr.Op {
			case ir.Mul:
				instr.Op, instr.Args[1] = ir.Shl, exponent
			case ir.Div:
				instr.Op, instr.Args[1] = ir.Shr, exponent
			case ir.Mod:
				instr.Op, instr.Args[1] = ir.And, power.Plus(-1)
			}
		}
	}
}
