// Package prologue finds out where a function's first instructions take its arguments from.
//
// Unoptimised code copies each argument to its frame, and the debug information gives only that copy.
// So the instructions up to the first jump or label are run on labels in place of values: each byte of
// a register or of the stack has the place where it was on entry, or none. That holds for any calling
// convention and any language. Only moves carry a label; whatever else writes a byte erases it.
package prologue

import (
	"math"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

const (
	// FirstVector is the DWARF number of xmm0.
	FirstVector        = 17
	numRegisters       = FirstVector + 16
	widest             = 16
	maxCode, maxTraced = 1 << 20, 4096
	// firstArgument is the offset of the stack's first argument, past the return address.
	firstArgument = cfi.WordSize
)

// An Origin is where a byte was on entry. The zero Origin is unknown.
type Origin struct {
	Known bool
	// Register is its DWARF number, and Offset counts from its lowest byte. For RSP, it is the byte of the stack at that offset.
	Register cfi.Register
	Offset   int64
}

// A Slot is a place on the stack. It counts from the stack pointer on entry, or from where the function has aligned that.
type Slot struct {
	Aligned bool
	Offset  int64
}

// Plus returns the slot n bytes higher.
func (s Slot) Plus(n int64) Slot { return Slot{s.Aligned, s.Offset + n} }

// IsCallers reports whether the slot lies among the arguments on the stack.
func (s Slot) IsCallers() bool { return !s.Aligned && s.Offset >= firstArgument }

// A Store is the first that a byte of the stack is given.
type Store struct {
	Origin Origin
	// Done is the address of the next instruction.
	Done uint64
}

// A Trace is what the first instructions of a function do.
type Trace struct {
	// First has the first store to each byte. Past the prologue it takes in only the function's own frame,
	// since an assignment to an argument on the stack would look like its arrival.
	First map[Slot]Store
	// AtBody has the registers that point into the stack where the prologue ends, if that was reached.
	AtBody map[cfi.Register]Slot
	// Depth has how far the stack has grown at each instruction, until it is aligned.
	Depth map[uint64]int64

	start uint64
	// keptUntil has the last address at which each register is as on entry, and used those whose value on entry is read.
	keptUntil [numRegisters]uint64
	used      [numRegisters]bool

	registers [numRegisters]value
	memory    map[Slot]Origin
	next      uint64
	// hasCalled is set after a call, such as one of a profiler, which keeps the arguments, or of memcpy, which may fill in one of them.
	inBody, hasCalled bool
}

// A value is some labelled bytes, or the address of a slot.
type value struct {
	bytes     [widest]Origin
	isAddress bool
	slot      Slot
}

// Follow traces the function whose code lies from start to end, and whose prologue ends at body.
func Follow(file *elffile.File, start, body, end uint64) *Trace {
	t := &Trace{start: start, First: map[Slot]Store{}, Depth: map[uint64]int64{}, memory: map[Slot]Origin{}}
	for r := range t.registers {
		for i := range widest {
			t.registers[r].bytes[i] = Origin{true, cfi.Register(r), int64(i)}
		}
	}
	t.registers[cfi.RSP] = value{isAddress: true}
	onEntry := t.registers
	code, _ := file.ReadAddress(start, min(end-start, maxCode)) // What cannot be read is not traced.
	firstLabel, growsStack := survey(code, start)
	for address, inst := range x86.All(code[:min(uint64(len(code)), maxTraced)], start) {
		if address == body {
			t.noteBody()
		}
		if address >= firstLabel {
			break
		}
		if sp := t.registers[cfi.RSP]; sp.isAddress && !sp.slot.Aligned {
			t.Depth[address] = -sp.slot.Offset
		}
		for r := range t.registers {
			if t.registers[r] == onEntry[r] && !t.hasCalled {
				t.keptUntil[r] = address
			}
		}
		if t.inBody && t.hasCalled { // From here on, only the times of stores are of use.
			t.forgetLabels()
		}
		if t.next = address + uint64(inst.Len); !t.run(inst) {
			break
		}
	}
	// A function may set up its frame only on the paths that need one, long after its prologue is said to end.
	if t.AtBody[cfi.RSP] == (Slot{}) && growsStack {
		t.AtBody = nil
	}
	return t
}

// Keeps reports whether a register is known to be as on entry at an address.
func (t *Trace) Keeps(r cfi.Register, address uint64) bool {
	return address == t.start || r < numRegisters && t.start < address && address <= t.keptUntil[r]
}

// Uses reports whether the value that a register has on entry is moved, or taken for an address.
func (t *Trace) Uses(r cfi.Register) bool { return t.used[r] }

func (t *Trace) noteUse(operand x86asm.Arg) {
	r, _ := operand.(x86asm.Reg)
	if memory, ok := operand.(x86asm.Mem); ok {
		r = memory.Base
	}
	if number, low, size := describe(r); size > 0 && t.registers[number].bytes[low].Known {
		t.used[t.registers[number].bytes[low].Register] = true
	}
}

func (t *Trace) forgetLabels() {
	for r := range t.registers {
		clear(t.registers[r].bytes[:])
	}
}

func (t *Trace) noteBody() {
	t.inBody, t.AtBody = true, map[cfi.Register]Slot{}
	for r, v := range t.registers {
		if v.isAddress {
			t.AtBody[cfi.Register(r)] = v.slot
		}
	}
}

// survey returns the first address past its start to which a function jumps, and whether it ever has a frame.
func survey(code []byte, start uint64) (firstLabel uint64, growsStack bool) {
	firstLabel = math.MaxUint64
	for address, inst := range x86.All(code, start) {
		if target, ok := x86.Target(inst, address); ok && target > start {
			firstLabel = min(firstLabel, target)
		}
		growsStack = growsStack || inst.Op == x86asm.PUSH || inst.Args[0] == x86asm.RSP
	}
	return firstLabel, growsStack
}

// IsEpilogue reports whether the instruction at an address takes a frame apart, so that registers may have been restored.
func IsEpilogue(file *elffile.File, address uint64) bool {
	code, _ := file.ReadAddress(address, x86.MaxLen)
	inst, ok := x86.Decode(code)
	return !ok || inst.Op == x86asm.POP || inst.Op == x86asm.LEAVE || inst.Op == x86asm.RET
}

// moved has the instructions that copy bytes, and the most that each copies.
var moved = map[x86asm.Op]int{
	x86asm.MOV: 8, x86asm.MOVZX: 8, x86asm.MOVSX: 8, x86asm.MOVSXD: 8,
	x86asm.MOVD: 4, x86asm.MOVSS: 4, x86asm.MOVQ: 8, x86asm.MOVSD_XMM: 8, x86asm.MOVLPD: 8, x86asm.MOVLPS: 8,
	x86asm.MOVAPS: 16, x86asm.MOVUPS: 16, x86asm.MOVAPD: 16, x86asm.MOVUPD: 16, x86asm.MOVDQA: 16, x86asm.MOVDQU: 16,
}

// run reports whether the trace can go on.
func (t *Trace) run(inst *x86asm.Inst) bool {
	to, from := inst.Args[0], inst.Args[1]
	old, size := t.read(inst, to)
	amount, isConstant := from.(x86asm.Imm)
	switch op := inst.Op; {
	case op == x86asm.NOP, op == x86asm.CMP, op == x86asm.TEST, op == x86asm.FLD:
	case op == x86asm.CALL:
		t.hasCalled, t.registers[cfi.RAX] = true, value{}
	case moved[op] > 0:
		t.noteUse(from)
		v, available := t.read(inst, from)
		v.keep(min(available, size, moved[op]))
		t.write(inst, to, v)
	case op == x86asm.PUSH && t.registers[cfi.RSP].isAddress: // It saves a register or makes room, and stores no variable.
		t.registers[cfi.RSP].slot.Offset -= cfi.WordSize
	case op == x86asm.LEA:
		slot, ok := t.slotOf(from)
		t.write(inst, to, value{isAddress: ok && size == cfi.WordSize, slot: slot})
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

// keep erases all but the lowest bytes.
func (v *value) keep(size int) {
	clear(v.bytes[min(size, widest):])
	v.isAddress = v.isAddress && size == cfi.WordSize
}

// read returns an operand and its size.
func (t *Trace) read(inst *x86asm.Inst, operand x86asm.Arg) (v value, size int) {
	switch operand := operand.(type) {
	case x86asm.Reg:
		if number, low, size := describe(operand); size > 0 {
			v = t.registers[number]
			copy(v.bytes[:], v.bytes[low:])
			v.keep(size)
			return v, size
		}
	case x86asm.Mem:
		slot, ok := t.slotOf(operand)
		for i := 0; ok && (!t.inBody || !t.hasCalled) && i < min(inst.MemBytes, widest); i++ {
			at := slot.Plus(int64(i))
			origin, written := t.memory[at]
			if !written && at.IsCallers() {
				origin = Origin{true, cfi.RSP, at.Offset}
			}
			v.bytes[i] = origin
		}
		return v, inst.MemBytes
	}
	return v, 0
}

func (t *Trace) write(inst *x86asm.Inst, operand x86asm.Arg, v value) {
	switch operand := operand.(type) {
	case x86asm.Reg:
		number, low, size := describe(operand)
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

func (t *Trace) store(slot Slot, size int, v value) {
	for i := range size {
		at, origin := slot.Plus(int64(i)), Origin{}
		if i < widest {
			origin = v.bytes[i]
		}
		t.memory[at] = origin
		if _, stored := t.First[at]; !stored && (!t.inBody || !at.IsCallers()) {
			t.First[at] = Store{origin, t.next}
		}
	}
}

func (t *Trace) slotOf(operand x86asm.Arg) (Slot, bool) {
	memory, ok := operand.(x86asm.Mem)
	number, _, size := describe(memory.Base)
	if !ok || size != cfi.WordSize || memory.Index != 0 || memory.Segment != 0 || !t.registers[number].isAddress {
		return Slot{}, false
	}
	return t.registers[number].slot.Plus(int64(int32(memory.Disp))), true
}

// inMachineOrder has the DWARF numbers of the general registers, in the order of their encoding.
var inMachineOrder = [16]cfi.Register{
	cfi.RAX, cfi.RCX, cfi.RDX, cfi.RBX, cfi.RSP, cfi.RBP, cfi.RSI, cfi.RDI, cfi.R8, cfi.R9, cfi.R10, cfi.R11, cfi.R12, cfi.R13, cfi.R14, cfi.R15,
}

// describe returns which bytes of which register an operand names. The size is 0 for one that is not traced.
func describe(r x86asm.Reg) (number cfi.Register, low, size int) {
	switch {
	case x86asm.AL <= r && r <= x86asm.BL:
		return inMachineOrder[r-x86asm.AL], 0, 1
	case x86asm.AH <= r && r <= x86asm.BH:
		return inMachineOrder[r-x86asm.AH], 1, 1
	case x86asm.SPB <= r && r <= x86asm.R15B:
		return inMachineOrder[4+r-x86asm.SPB], 0, 1
	case x86asm.AX <= r && r <= x86asm.R15W:
		return inMachineOrder[r-x86asm.AX], 0, 2
	case x86asm.EAX <= r && r <= x86asm.R15L:
		return inMachineOrder[r-x86asm.EAX], 0, 4
	case x86asm.RAX <= r && r <= x86asm.R15:
		return inMachineOrder[r-x86asm.RAX], 0, 8
	case x86asm.X0 <= r && r <= x86asm.X15:
		return FirstVector + cfi.Register(r-x86asm.X0), 0, widest
	case x86asm.Y0 <= r && r <= x86asm.Y15:
		return FirstVector + cfi.Register(r-x86asm.Y0), 0, widest
	case x86asm.Z0 <= r && r <= x86asm.Z15:
		return FirstVector + cfi.Register(r-x86asm.Z0), 0, widest
	}
	return 0, 0, 0
}
