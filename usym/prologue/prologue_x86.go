package prologue

import (
	"math"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
)

type x86Set struct{}

func (x86Set) survey(code []byte, start uint64) (firstLabel uint64, growsStack bool) {
	firstLabel = math.MaxUint64
	for address, inst := range x86.All(code, start) {
		if target, ok := x86.Target(inst, address); ok && target > start {
			firstLabel = min(firstLabel, target)
		}
		growsStack = growsStack || inst.Op == x86asm.PUSH || inst.Args[0] == x86asm.RSP
	}
	return firstLabel, growsStack
}

func (x86Set) isEpilogue(file *elffile.File, address uint64) bool {
	code, _ := file.ReadAddress(address, x86.MaxLen)
	inst, ok := x86.Decode(code)
	return !ok || inst.Op == x86asm.POP || inst.Op == x86asm.LEAVE || inst.Op == x86asm.RET
}

func (x86Set) run(t *Trace, code []byte) {
	for address, inst := range x86.All(code, t.start) {
		if !t.reaches(address, address+uint64(inst.Len)) || !(x86Trace{t}).step(inst) {
			return
		}
	}
}

type x86Trace struct{ *Trace }

// moved has the instructions that copy bytes, and the most that each copies.
var moved = map[x86asm.Op]int{
	x86asm.MOV: 8, x86asm.MOVZX: 8, x86asm.MOVSX: 8, x86asm.MOVSXD: 8,
	x86asm.MOVD: 4, x86asm.MOVSS: 4, x86asm.MOVQ: 8, x86asm.MOVSD_XMM: 8, x86asm.MOVLPD: 8, x86asm.MOVLPS: 8,
	x86asm.MOVAPS: 16, x86asm.MOVUPS: 16, x86asm.MOVAPD: 16, x86asm.MOVUPD: 16, x86asm.MOVDQA: 16, x86asm.MOVDQU: 16,
}

// step reports whether the trace can go on.
func (t x86Trace) step(inst *x86asm.Inst) bool {
	to, from := inst.Args[0], inst.Args[1]
	old, size := t.read(inst, to)
	amount, isConstant := from.(x86asm.Imm)
	switch op := inst.Op; {
	case op == x86asm.NOP, op == x86asm.CMP, op == x86asm.TEST, op == x86asm.FLD:
	case op == x86asm.CALL:
		t.hasCalled, t.registers[x86.RAX] = true, value{}
	case moved[op] > 0:
		t.noteUse(from)
		v, available := t.read(inst, from)
		v.keep(min(available, size, moved[op]))
		t.write(inst, to, v)
	case op == x86asm.PUSH && t.registers[x86.RSP].isAddress: // It saves a register or makes room, and stores no variable.
		t.registers[x86.RSP].slot.Offset -= x86.WordSize
	case op == x86asm.LEA:
		slot, ok := t.slotOf(from)
		t.write(inst, to, value{isAddress: ok && size == x86.WordSize, slot: slot})
	case old.isAddress && isConstant && op == x86asm.ADD:
		t.write(inst, to, value{isAddress: true, slot: old.slot.Plus(int64(amount))})
	case old.isAddress && isConstant && op == x86asm.SUB:
		t.write(inst, to, value{isAddress: true, slot: old.slot.Plus(-int64(amount))})
	case to == x86asm.RSP && op == x86asm.AND && !old.slot.Aligned:
		t.write(inst, to, value{isAddress: true, slot: Slot{Aligned: true}})
	case op == x86asm.AND && isConstant && amount == 1 && size == 1: // as LLVM stores a bool
	case writesOnlyItsFirstOperand(inst):
		t.write(inst, to, value{})
	default:
		return false
	}
	return true
}

func writesOnlyItsFirstOperand(inst *x86asm.Inst) bool {
	switch inst.Op {
	case x86asm.FSTP, x86asm.NOT, x86asm.NEG, x86asm.INC, x86asm.DEC, x86asm.SETE, x86asm.SETNE:
		return true
	case x86asm.XCHG, x86asm.XADD, x86asm.CMPXCHG, x86asm.ENTER, x86asm.PCMPESTRI, x86asm.PCMPISTRI, x86asm.VPCMPESTRI, x86asm.VPCMPISTRI:
		return false
	}
	// Jumps and long multiplications have one operand. String instructions are known by their segments.
	for _, arg := range inst.Args {
		if memory, ok := arg.(x86asm.Mem); ok && (memory.Segment == x86asm.ES || memory.Segment == x86asm.DS) {
			return false
		}
	}
	return inst.Args[1] != nil && inst.Op.String() != "MULX"
}

// read returns an operand and its size.
func (t x86Trace) read(inst *x86asm.Inst, operand x86asm.Arg) (v value, size int) {
	switch operand := operand.(type) {
	case x86asm.Reg:
		if number, low, size := x86.Describe(operand); size > 0 {
			v = t.registers[number]
			copy(v.bytes[:], v.bytes[low:])
			v.keep(size)
			return v, size
		}
	case x86asm.Mem:
		if slot, ok := t.slotOf(operand); ok {
			v = t.load(slot, inst.MemBytes)
		}
		return v, inst.MemBytes
	}
	return v, 0
}

func (t x86Trace) write(inst *x86asm.Inst, operand x86asm.Arg, v value) {
	switch operand := operand.(type) {
	case x86asm.Reg:
		number, low, size := x86.Describe(operand)
		if size == 1 || size == 2 { // The rest of the register stays.
			part := v.bytes
			v = value{bytes: t.registers[number].bytes}
			copy(v.bytes[low:low+size], part[:])
		}
		if size > 0 {
			t.registers[number] = v
		}
	case x86asm.Mem:
		if slot, ok := t.slotOf(operand); ok {
			t.store(slot, storedBytes(inst), v)
		}
	}
}

func storedBytes(inst *x86asm.Inst) int {
	if inst.Op == x86asm.FSTP && inst.MemBytes == 0 {
		return 10
	}
	return inst.MemBytes
}

func (t x86Trace) slotOf(operand x86asm.Arg) (Slot, bool) {
	memory, ok := operand.(x86asm.Mem)
	number, _, size := x86.Describe(memory.Base)
	if !ok || size != x86.WordSize || memory.Index != 0 || memory.Segment != 0 || !t.registers[number].isAddress {
		return Slot{}, false
	}
	return t.registers[number].slot.Plus(x86.Displacement(memory)), true
}

func (t x86Trace) noteUse(operand x86asm.Arg) {
	if memory, ok := operand.(x86asm.Mem); ok {
		operand = memory.Base
	}
	if number, low, size := x86.Describe(operand); size > 0 && t.registers[number].bytes[low].Known {
		t.used[t.registers[number].bytes[low].Register] = true
	}
}
