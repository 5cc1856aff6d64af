package emulator

import (
	"fmt"
	"math/bits"

	"github.com/cilium/ebpf/asm"
)

// compute is for the instructions of BPF's third version, which has no signed division or moves.
func compute(ins *asm.Instruction, a, b uint64) uint64 {
	op := ins.OpCode.ALUOp()
	if op == asm.Swap {
		unused := 64 - ins.Constant
		if ins.OpCode.Endianness() == asm.BE {
			return bits.ReverseBytes64(a) >> unused
		}
		return a << unused >> unused
	}
	if ins.OpCode.Class() == asm.ALU64Class {
		return operate(op, a, b, int64(a), 63)
	}
	return uint64(uint32(operate(op, uint64(uint32(a)), uint64(uint32(b)), int64(int32(a)), 31)))
}

func operate(op asm.ALUOp, a, b uint64, signed int64, shiftMask uint64) uint64 {
	switch op {
	case asm.Mov:
		return b
	case asm.Add:
		return a + b
	case asm.Sub:
		return a - b
	case asm.Mul:
		return a * b
	case asm.Div:
		if b == 0 {
			return 0
		}
		return a / b
	case asm.Mod:
		if b == 0 {
			return a
		}
		return a % b
	case asm.And:
		return a & b
	case asm.Or:
		return a | b
	case asm.Xor:
		return a ^ b
	case asm.Neg:
		return -a
	case asm.LSh:
		return a << (b & shiftMask)
	case asm.RSh:
		return a >> (b & shiftMask)
	case asm.ArSh:
		return uint64(signed >> (b & shiftMask))
	}
	panic(fmt.Errorf("%v is not emulated", op))
}

func jumps(code asm.OpCode, a, b uint64) bool {
	x, y := int64(a), int64(b)
	if code.Class() == asm.Jump32Class {
		a, b, x, y = uint64(uint32(a)), uint64(uint32(b)), int64(int32(a)), int64(int32(b))
	}
	switch code.JumpOp() {
	case asm.Ja:
		return true
	case asm.JEq:
		return a == b
	case asm.JNE:
		return a != b
	case asm.JSet:
		return a&b != 0
	case asm.JGT:
		return a > b
	case asm.JGE:
		return a >= b
	case asm.JLT:
		return a < b
	case asm.JLE:
		return a <= b
	case asm.JSGT:
		return x > y
	case asm.JSGE:
		return x >= y
	case asm.JSLT:
		return x < y
	case asm.JSLE:
		return x <= y
	}
	panic(fmt.Errorf("%v is not emulated", code))
}
