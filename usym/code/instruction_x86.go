package code

import (
	"iter"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
)

type x86Set struct{}

func (x86Set) decode(text []byte, address uint64) iter.Seq[*instruction] {
	return func(yield func(*instruction) bool) {
		const lockPrefix = 0xf0
		var in instruction
		tables := newX86Tables()
		for at := address; ; at = in.next { // With x86.All, each instruction would be allocated here.
			decoded, ok := x86.Decode(text[at-address:])
			if !ok {
				return
			}
			inst := &decoded
			in = instruction{
				at: at, next: at + uint64(inst.Len), op: x86Op(inst), padding: x86.IsPadding(inst),
				growsStack:    inst.Op == x86asm.PUSH || inst.Op == x86asm.SUB && inst.Args[0] == x86asm.RSP,
				switchesStack: x86SwitchesStack(inst), changesOnlyVectors: x86ChangesOnlyVectors(inst),
				exchanges: inst.Op == x86asm.XCHG && inst.MemBytes > 0,
			}
			if text[at-address] == lockPrefix {
				in.prefix, in.locks = 1, inst.Op == x86asm.CMPXCHG
			}
			if in.target, in.direct = x86.Target(inst, at); in.direct {
				in.condition.Code = x86Condition(inst)
			} else if in.op == opJump {
				in.table, in.indexed = tables.source(inst.Args[0])
			}
			x86Operands(&in, inst)
			if tables.pass(inst, in.next); !yield(&in) {
				return
			}
		}
	}
}

func x86Op(inst *x86asm.Inst) op {
	switch inst.Op {
	case x86asm.NOP:
		return opNop
	case x86asm.MOV:
		return opMove
	case x86asm.LEA:
		return opAddress
	case x86asm.CMP:
		return opCompare
	case x86asm.POP:
		return opPop
	case x86asm.CALL:
		return opCall
	case x86asm.JMP:
		return opJump
	case x86asm.RET:
		return opReturn
	case x86asm.SYSCALL:
		return opSyscall
	case x86asm.INT, x86asm.UD1:
		return opTrap
	case x86asm.HLT, x86asm.UD2:
		return opHalt
	}
	if _, direct := inst.Args[0].(x86asm.Rel); direct {
		return opBranch
	}
	return opOther
}

func x86Operands(in *instruction, inst *x86asm.Inst) {
	constant, immediate := inst.Args[1].(x86asm.Imm)
	in.constant, in.immediate = int64(constant), immediate
	in.result, in.source, in.stack.base = x86General(inst.Args[0]), x86General(inst.Args[1]), arch.NoRegister
	for i, operand := range inst.Args {
		switch memory, _ := operand.(x86asm.Mem); memory.Base {
		case x86asm.RIP:
			in.data, in.hasData, in.dataIsSource = in.next+uint64(x86.Displacement(memory)), true, i == 1
		case x86asm.RSP, x86asm.RBP:
			in.stack = stackOperand{x86General(memory.Base), int32(memory.Disp), memory.Index != 0}
		}
	}
}

func x86General(operand x86asm.Arg) arch.Register {
	if number, _, size := x86.Describe(operand); size == x86.WordSize {
		return arch.Register(number)
	}
	return arch.NoRegister
}

// x86Condition returns the opcode of the short form of a conditional jump, or 0.
func x86Condition(jump *x86asm.Inst) uint8 {
	const short, long, kind = 0x70, 0x80, 0x0f
	first, second := uint8(jump.Opcode>>24), uint8(jump.Opcode>>16)
	switch {
	case first&^kind == short:
		return first
	case first == 0x0f && second&^kind == long:
		return short | second&kind
	}
	return 0
}

func x86SwitchesStack(inst *x86asm.Inst) bool {
	if inst.Args[0] != x86asm.RSP {
		return inst.Op == x86asm.XCHG && inst.Args[1] == x86asm.RSP
	}
	switch from, _ := inst.Args[1].(x86asm.Mem); inst.Op {
	case x86asm.ADD, x86asm.SUB, x86asm.AND, x86asm.CMP, x86asm.PUSH:
		return false
	case x86asm.LEA:
		return from.Base != x86asm.RSP && from.Base != x86asm.RBP
	}
	return inst.Op != x86asm.MOV || inst.Args[1] != x86asm.RBP
}

func x86ChangesOnlyVectors(inst *x86asm.Inst) bool {
	switch inst.Op {
	case x86asm.VZEROUPPER, x86asm.VZEROALL:
		return true
	case x86asm.VPCMPESTRI, x86asm.VPCMPISTRI: // They write to ecx.
		return false
	}
	result, _ := inst.Args[0].(x86asm.Reg)
	return x86asm.X0 <= result && result <= x86asm.K7
}
