// Package emit turns allocated functions into BPF instructions that Linux 5.10 accepts.
package emit

import (
	"fmt"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/loader"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/regalloc"
)

// coldDistance is about the most instructions that lie between a cold block and its origin.
const coldDistance = 1000

type emitter struct {
	homes  []regalloc.Home
	code   listing
	source fmt.Stringer
}

// Function returns the instructions of a function, with its name as the first one's symbol.
func Function(f *ir.Func, assignment regalloc.Assignment) asm.Instructions {
	e := emitter{homes: assignment.Homes, code: listing{labels: len(f.Blocks)}}
	e.receive(f.Params)
	order := layout(f)
	for i, block := range order {
		e.code.mark(label(block.Index))
		for j := range block.Instrs {
			e.source = block.Instrs[j].Source
			e.instr(&block.Instrs[j])
		}
		var following *ir.Block
		if i+1 < len(order) {
			following = order[i+1]
		}
		e.source = block.Source
		e.leave(block, following)
	}
	instructions := e.code.resolve()
	instructions[0] = instructions[0].WithSymbol(f.Name)
	if f.Global {
		instructions[0] = loader.StartGlobal(instructions[0], len(f.Params))
	}
	return instructions
}

// layout moves cold blocks behind the others, but never far.
func layout(f *ir.Func) []*ir.Block {
	var order, cold []*ir.Block
	distance := 0
	for _, block := range f.Blocks {
		distance += len(block.Instrs) + 1
		if block.Cold {
			cold = append(cold, block)
			continue
		}
		if order = append(order, block); distance > coldDistance {
			order, cold, distance = append(order, cold...), nil, 0
		}
	}
	return append(order, cold...)
}

func (e *emitter) put(instructions ...asm.Instruction) {
	for _, instruction := range instructions {
		e.code.add(line{instruction: instruction, source: e.source, target: nowhere})
	}
}

func (e *emitter) jump(instruction asm.Instruction, target label) {
	e.code.add(line{instruction: instruction, source: e.source, target: target})
}

func (e *emitter) leave(block, following *ir.Block) {
	if len(block.Next) == 0 {
		e.fetchInto(asm.R0, block.Args[0])
		e.put(asm.Return())
		return
	}
	otherwise := block.Next[len(block.Next)-1]
	if len(block.Next) == 2 {
		cond, target := block.Cond, block.Next[0]
		if target == following || otherwise != following && otherwise.Cold && !target.Cold {
			cond, target, otherwise = cond.Not(), otherwise, target
		}
		e.branch(cond, block.Args[0], block.Args[1], label(target.Index))
	}
	if otherwise != following {
		e.jump(unconditional, label(otherwise.Index))
	}
}

func (e *emitter) branch(cond ir.Cond, x, y ir.Value, target label) {
	if x.IsConst() {
		cond, x, y = cond.Reversed(), y, x
	}
	instruction := asm.Instruction{OpCode: cond.Jump().Op(asm.ImmSource), Dst: e.fetch(x, regalloc.Temp0), Constant: y.N}
	if !isImmediate(y) {
		instruction.OpCode, instruction.Src, instruction.Constant = cond.Jump().Op(asm.RegSource), e.fetch(y, regalloc.Temp1), 0
	}
	e.jump(instruction, target)
}
