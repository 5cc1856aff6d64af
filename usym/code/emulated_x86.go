package code

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

// isEmulated follows branch_setup_xol_ops and push_setup_xol_ops in arch/x86/kernel/uprobes.c.
func (x86Set) isEmulated(text []byte) bool {
	const nop, call, jump, shortJump, shortBranch, escape, branch, push, upperRegisters = 0x90, 0xe8, 0xe9, 0xeb, 0x70, 0x0f, 0x80, 0x50, 0x41
	if len(text) < 2 {
		return false
	}
	switch first, second := text[0], text[1]; first {
	case nop, call, jump, shortJump:
		return true
	case escape:
		return second&^0xf == branch
	case upperRegisters:
		return second&^7 == push
	default:
		return first&^0xf == shortBranch || first&^7 == push
	}
}

// x86Passable has the instructions that write no more than their first operand and the flags, and whether they leave those alone.
var x86Passable = map[x86asm.Op]bool{
	x86asm.MOV: true, x86asm.MOVZX: true, x86asm.MOVSX: true, x86asm.MOVSXD: true, x86asm.LEA: true, x86asm.NOT: true,
	x86asm.MOVAPS: true, x86asm.MOVAPD: true, x86asm.MOVUPS: true, x86asm.MOVDQA: true, x86asm.MOVSS: true, x86asm.MOVSD_XMM: true,
	x86asm.MOVQ: true, x86asm.MOVD: true, x86asm.PXOR: true, x86asm.XORPS: true, x86asm.SETE: true, x86asm.SETNE: true,
	x86asm.ADD: false, x86asm.SUB: false, x86asm.AND: false, x86asm.OR: false, x86asm.XOR: false, x86asm.NEG: false,
	x86asm.INC: false, x86asm.DEC: false, x86asm.SHL: false, x86asm.SHR: false, x86asm.SAR: false, x86asm.CMP: false, x86asm.TEST: false,
}

func (x86Set) pass(effect *Effect, text []byte, onEntry bool) bool {
	inst, ok := x86.Decode(text)
	to, from := inst.Args[0], inst.Args[1]
	register, _, size := x86.Describe(to)
	keepsFlags, isKnown := x86Passable[inst.Op]
	address, _ := from.(x86asm.Mem)
	switch {
	case ok && inst.Op == x86asm.NOP:
		const readsShadowStack = 0x48 // rdssp has that prefix, and endbr64 has none.
		return text[0] != 0xf3 || text[1]&^1 != readsShadowStack
	case effect.FromFrame && (size > 0 && (register == x86.RSP || register == x86.RBP) || inst.Op == x86asm.POP || inst.Op == x86asm.LEAVE):
		return false
	case ok && inst.Op == x86asm.LEAVE && !onEntry && inst.Len == 1:
		effect.Added[x86.RSP] += x86.WordSize
		effect.Lost, effect.FromFrame = effect.Lost|1<<x86.RBP, true
		return true
	case ok && inst.Op == x86asm.LEA && !onEntry && to == x86asm.RSP && address.Base == x86asm.RBP && address.Index == 0:
		effect.Added[x86.RSP] += x86.Displacement(address)
		effect.FromFrame = true
		return true
	case ok && inst.Op == x86asm.POP && !onEntry && size == x86.WordSize && register != x86.RSP:
		effect.Added[x86.RSP] += x86.WordSize
		effect.Lost |= 1 << register
		return true
	case !ok || !isKnown || inst.Op != x86asm.LEA && (!x86CannotFault(to, effect) || !x86CannotFault(from, effect)):
		return false
	}
	effect.LostFlags = effect.LostFlags || !keepsFlags
	amount, isConstant := from.(x86asm.Imm)
	switch memory, isStore := to.(x86asm.Mem); {
	case inst.Op == x86asm.CMP || inst.Op == x86asm.TEST, size == x86.VectorSize:
	case isStore:
		return onEntry && memory.Base == x86asm.RSP && effect.Added[x86.RSP]+x86.Displacement(memory)+int64(inst.MemBytes) <= 0
	case size == x86.WordSize && isConstant && inst.Op == x86asm.ADD:
		effect.Added[register] += int64(amount)
	case size == x86.WordSize && isConstant && inst.Op == x86asm.SUB:
		effect.Added[register] -= int64(amount)
	case size == x86.WordSize && inst.Op == x86asm.LEA && address.Base == to && address.Index == 0:
		effect.Added[register] += x86.Displacement(address)
	default:
		effect.Lost |= 1 << register
		return size > 0 && register != x86.RSP
	}
	return true
}

// x86CannotFault holds for a register, a constant, a variable, the stack, and the thread's own record.
func x86CannotFault(operand x86asm.Arg, later *Effect) bool {
	memory, isMemory := operand.(x86asm.Mem)
	if !isMemory || memory.Index != 0 {
		return !isMemory
	}
	return memory.Segment == 0 && (memory.Base == x86asm.RIP || memory.Base == x86asm.RSP || memory.Base == x86asm.RBP && later.FromFrame) ||
		memory.Segment == x86asm.FS && memory.Base == 0
}
