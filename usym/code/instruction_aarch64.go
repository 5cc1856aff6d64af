package code

import (
	"iter"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
)

type arm64Set struct{}

// An arm64Reader decodes one stretch of code.
type arm64Reader struct {
	arm64Values
	text  []byte
	start uint64
	// literals has the words ahead that loads have shown to be data.
	literals map[uint64]bool
}

func (arm64Set) decode(text []byte, address uint64) iter.Seq[*instruction] {
	return func(yield func(*instruction) bool) {
		r := arm64Reader{arm64Values{ahead: map[uint64]*registerValues{}}, text, address, map[uint64]bool{}}
		var in instruction
		for at, i := range arm64.All(text, address) {
			in = instruction{at: at, next: at + arm64.InstructionSize, result: arch.NoRegister, source: arch.NoRegister, stack: stackOperand{base: arch.NoRegister}}
			switch {
			case r.literals[at]:
				in.padding, in.isData = true, true
			case !i.IsAllocated():
				return
			default:
				r.arrive(at)
				r.describe(&in, i)
				r.pass(i, at, r.end())
			}
			if !yield(&in) {
				return
			}
		}
	}
}

func (r *arm64Reader) end() uint64 { return r.start + uint64(len(r.text)) }

// after returns the instruction that is so many after an address.
func (r *arm64Reader) after(at uint64, n int) arm64.Inst {
	return arm64.At(r.text, int(int64(at-r.start)/arm64.InstructionSize)+n)
}

func (r *arm64Reader) describe(in *instruction, i arm64.Inst) {
	reads, writes := i.Uses()
	in.readsLink, in.switchesStack = reads.Has(arm64.LR) || i == arm64.XPACLRI, writes.Has(arm64.SP)
	if branch := i.Branch(in.at); branch.Kind != arm64.NoBranch {
		r.describeBranch(in, branch)
	} else if access, ok := i.Access(); ok {
		r.describeAccess(in, access)
	} else if sum, ok := i.Sum(); ok {
		r.describeSum(in, sum)
	} else if address, size, ok := i.Literal(in.at); ok {
		r.describeLiteral(in, address, size)
		in.changesOnlyVectors = writes == 0
	} else if to, address, isPage, ok := i.Address(in.at); ok && !isPage && r.isForData(in.at, to, address) {
		in.op, in.result = opAddress, general(to)
		in.reads(address)
	}
	if to, from, wide, ok := i.Move(); ok && wide && !in.hasData {
		in.op, in.result, in.source = opMove, general(to), general(from)
	}
	const small = 1 << 16 // No compiler makes an address with one such instruction.
	if to, constant, ok := i.Constant(); ok && constant < small {
		in.op, in.result, in.constant, in.immediate = opMove, general(to), int64(constant), true
	}
	switch {
	case i.IsHint():
		in.op, in.padding = opNop, i == arm64.NOP
	case i.IsSyscall():
		in.op = opSyscall
	case i.IsException(), i.IsUndefined():
		in.op, in.padding = opTrap, i == 0
	case i.IsLoadExclusive():
		next := r.after(in.at, 1)
		comparison, _ := next.Sum()
		in.locks, in.exchanges = comparison.To == arm64.Zero || next.Branch(0).Kind == arm64.OnZero, next.IsStoreExclusive()
	default:
		in.locks, in.exchanges = i.IsCompareAndSwap(), i.IsSwap()
	}
}

func general(register uint8) arch.Register {
	if register > arm64.SP {
		return arch.NoRegister
	}
	return arch.Register(register)
}

func (in *instruction) reads(address uint64) {
	in.data, in.hasData, in.dataIsSource = address, true, true
}

// These are the codes of a Condition, as bpf/routines/arm64/instructions.h reads them. The lowest bit negates one.
const (
	onFlags     = 0x10 // with the condition of b.cond
	onZero      = 0x20 // with twice the width in units of 64 bits
	onBitIsZero = 0x80 // with twice the bit's number
)

func (r *arm64Reader) describeBranch(in *instruction, b arm64.Branch) {
	in.op, in.target, in.direct = opBranch, b.Target, b.Direct
	switch b.Kind {
	case arm64.Jump:
		in.op = opJump
	case arm64.Call:
		in.op = opCall
	case arm64.Return:
		// By another register, it does not go where the link register says.
		in.op, in.readsLink, in.switchesStack = opReturn, false, b.Register != arm64.LR
	case arm64.OnFlags:
		in.condition.Code = onFlags | b.Test
	default:
		r.describeTest(in, b)
	}
	switch from := r.registers[b.Register]; {
	case b.Direct || b.Kind == arm64.Return:
	case from.kind == variableValue && !r.isEnteredFromLater(from.loadedAt, in.at):
		in.data, in.hasData = from.number, true
	case from.kind == targetValue, from.kind == entryValue && from.table.entrySize == arm64.WordSize:
		in.table, in.indexed = *from.table, true
	}
}

func (r *arm64Reader) describeTest(in *instruction, b arm64.Branch) {
	switch {
	case b.Register == arm64.Zero && b.IfSet:
		in.op, in.direct = opOther, false
		return
	case b.Register == arm64.Zero:
		in.op = opJump
		return
	}
	in.condition = Condition{onBitIsZero | b.Test<<1, arch.ARM64.Calls.Names[b.Register]}
	if b.Kind == arm64.OnZero {
		in.condition.Code = onZero | b.Test/64<<1
	}
	if b.IfSet {
		in.condition.Code |= 1
	}
	if tested := r.registers[b.Register]; tested.kind == variableValue {
		in.data, in.hasData = tested.number, true
	}
}

// isEnteredFromLater looks for a backward branch to between two instructions, which may bring another value.
func (r *arm64Reader) isEnteredFromLater(first, last uint64) bool {
	for _, target := range (arm64Set{}).apparentJumps(r.text[last-r.start:], last) {
		if first < target && target <= last {
			return true
		}
	}
	return false
}

func (r *arm64Reader) describeAccess(in *instruction, a arm64.Access) {
	in.op, in.switchesStack, in.growsStack = opMove, false, a.Base == arm64.SP && a.Step < 0
	in.restoresLink = a.Loads && a.Base == arm64.SP && (a.Registers == [2]uint8{arm64.FP, arm64.LR} || a.Step > 0 && slices.Contains(a.Registers[:], arm64.LR))
	if address, known := r.addressOf(a); known {
		in.data, in.hasData, in.dataIsSource = address, true, a.Loads
	}
	if a.Loads && a.Size == arm64.WordSize {
		in.result = general(a.Registers[0])
	} else if stored := general(a.Registers[0]); !a.Loads && stored != arch.NoRegister && r.registers[stored].kind == constantValue {
		in.constant, in.immediate = int64(r.registers[stored].number), in.hasData
	}
	switch first := a.Registers[0]; {
	case a.Base == arm64.SP && (first == arm64.FP || (first == arm64.LR || a.Registers[1] == arm64.LR) && (a.Loads || a.Step != 0)):
		in.readsLink = false // It saves or restores the frame record.
	case a.Base == arm64.SP || a.Base == arm64.FP:
		in.stack = stackOperand{general(a.Base), int32(a.Offset), a.Index != arm64.Zero}
	}
}

func (r *arm64Reader) describeSum(in *instruction, s arm64.Sum) {
	switch from := r.registers[s.From]; {
	case s.To == arm64.SP:
		in.switchesStack, in.growsStack = s.From != arm64.SP && s.From != arm64.FP, s.From == arm64.SP && s.Subtracts
	case s.To == arm64.Zero:
		in.op, in.data, in.hasData = opCompare, from.number, from.kind == variableValue
	case from.kind == addressValue && s.Other == arm64.Zero && !s.Subtracts:
		in.op, in.result = opAddress, general(s.To)
		in.reads(from.number + uint64(s.Constant))
	}
}

// describeLiteral takes one that lies ahead out of the code. Any other is named as data, which puts the code around it in doubt.
func (r *arm64Reader) describeLiteral(in *instruction, address, size uint64) {
	if in.op = opMove; address <= in.at || address >= r.end() {
		in.reads(address)
		return
	}
	for word := address; word < address+size; word += arm64.InstructionSize {
		r.literals[word] = true
	}
}

// isForData tells the usual adr from those that name a place in the code, or a page.
func (r *arm64Reader) isForData(at uint64, register uint8, address uint64) bool {
	const page, near = 4096, 8
	if address%page == 0 && at%page >= page-2*arm64.InstructionSize { // A linker has made it of an adrp, for an erratum.
		return false
	}
	if address-at <= near*arm64.InstructionSize && r.after(address, -1).Branch(0).Kind == arm64.Call { // Go's frame record for Duff's device
		return false
	}
	target := uint8(arm64.Zero)
	for n := 1; n <= near; n++ {
		if add, ok := r.after(at, n).Sum(); ok && add.From == register && add.Other != arm64.Zero {
			target = add.To
		} else if b := r.after(at, n).Branch(0); b.Kind != arm64.NoBranch {
			return b.Kind != arm64.Jump || b.Direct || b.Register != target // Otherwise it is the base of a switch.
		}
	}
	return true
}
