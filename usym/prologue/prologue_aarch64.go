package prologue

// Instructions are told by their bits, as in the Arm manual's "A64 instruction set encoding",
// since arm64asm keeps the offsets of loads and stores to itself.

import (
	"encoding/binary"
	"iter"
	"math"

	"sonde/usym/arch/arm64"
	"sonde/usym/elffile"
)

type arm64Set struct{}

// An a64 is one instruction.
type a64 uint32

func (i a64) is(mask, pattern a64) bool { return i&mask == pattern }
func (i a64) field(low, width int) int  { return int(i >> low & (1<<width - 1)) }
func (i a64) signed(low, width int) int64 {
	return int64(i) << (64 - low - width) >> (64 - width)
}

// The fields of registers: the destination, and the first and second source.
func (i a64) rd() int { return i.field(0, 5) }
func (i a64) rn() int { return i.field(5, 5) }
func (i a64) rm() int { return i.field(16, 5) }

// size is that of the operands of arithmetic.
func (i a64) size() int { return 4 << i.field(31, 1) }

func (i a64) isCall() bool { return i.is(0xfc000000, 0x94000000) || i.is(0xfee00000, 0xd6200000) }

// leaves recognises b, br and ret.
func (i a64) leaves() bool { return i.is(0xfc000000, 0x14000000) || i.is(0xfe200000, 0xd6000000) }

func (i a64) jumpDistance() (int64, bool) {
	switch {
	case i.is(0xfc000000, 0x14000000): // b
		return 4 * i.signed(0, 26), true
	case i.is(0xff000000, 0x54000000), i.is(0x7e000000, 0x34000000): // b.cond, cbz
		return 4 * i.signed(5, 19), true
	case i.is(0x7e000000, 0x36000000): // tbz
		return 4 * i.signed(5, 14), true
	}
	return 0, false
}

// movesSP recognises add, sub and and to the stack pointer, and a load or store that adjusts it.
func (i a64) movesSP() bool {
	if m, ok := i.transfer(); ok {
		return i.rn() == arm64.SP && m.adjust != 0
	}
	return i.rd() == arm64.SP && (i.is(0xbf800000, 0x91000000) || i.is(0xbfe00000, 0x8b200000) || i.is(0xff800000, 0x92000000))
}

// A transfer is a load or store of one or two registers, at a constant offset from a base, which it may then adjust.
type transfer struct {
	registers      []int
	size           int
	isLoad         bool
	offset, adjust int64
}

// zeroRegister stands for xzr, which has the stack pointer's number in the fields that cannot name that.
const zeroRegister = arm64.SP

func (i a64) transfer() (m transfer, ok bool) {
	const afterwards, before = 1, 3
	var indexing, first int
	isVector := i.field(26, 1) == 1
	if isVector {
		first = arm64.V0
	}
	m.registers, m.isLoad = []int{first + i.rd()}, i.field(22, 1) == 1
	switch {
	case i.is(0x3a000000, 0x28000000): // ldp, stp
		if m.size = 4 << i.field(31, 1); isVector {
			m.size = 4 << i.field(30, 2)
		} else if i.field(30, 1) == 1 && !m.isLoad { // stgp
			return m, false
		}
		m.registers = append(m.registers, first+i.field(10, 5))
		m.offset, indexing = i.signed(15, 7)*int64(m.size), i.field(23, 2)
	case i.is(0x3b000000, 0x39000000), i.is(0x3b200000, 0x38000000): // ldr, str, ldur, stur
		switch m.size = 1 << i.field(30, 2); {
		case i.field(23, 1) == 0:
		case isVector:
			m.size = widest
		case m.size == word: // prfm
			m.registers = nil
		default: // It extends the sign.
			m.isLoad = true
		}
		if m.offset = int64(i.field(10, 12) * m.size); i.field(24, 1) == 0 {
			m.offset, indexing = i.signed(12, 9), i.field(10, 2)
		}
	default:
		return m, false
	}
	switch indexing {
	case afterwards:
		m.offset, m.adjust = 0, m.offset
	case before:
		m.adjust = m.offset
	}
	return m, true
}

func allA64(code []byte, start uint64) iter.Seq2[uint64, a64] {
	return func(yield func(uint64, a64) bool) {
		for at := 0; at+arm64.InstructionSize <= len(code); at += arm64.InstructionSize {
			if !yield(start+uint64(at), a64(binary.LittleEndian.Uint32(code[at:]))) {
				return
			}
		}
	}
}

func (arm64Set) survey(code []byte, start uint64) (firstLabel uint64, growsStack bool) {
	firstLabel = math.MaxUint64
	for address, i := range allA64(code, start) {
		if distance, ok := i.jumpDistance(); ok && address+uint64(distance) > start {
			firstLabel = min(firstLabel, address+uint64(distance))
		}
		growsStack = growsStack || i.movesSP()
	}
	return firstLabel, growsStack
}

// isEpilogue looks behind the address too, as compilers mix other work into an epilogue.
func (arm64Set) isEpilogue(file *elffile.File, address uint64) bool {
	const longest = 32
	for back := range uint64(longest) {
		code, _ := file.ReadAddress(address-back*arm64.InstructionSize, arm64.InstructionSize)
		if len(code) < arm64.InstructionSize {
			return back == 0
		}
		switch i := a64(binary.LittleEndian.Uint32(code)); {
		case back == 0 && i.is(0xfffff000, 0xd65f0000): // ret
			return true
		case back == 0:
		case i.isCall(), i.leaves():
			return false
		case i.restores():
			return true
		}
	}
	return false
}

// restores recognises what frees the frame, or loads from it one of the caller's registers.
func (i a64) restores() bool {
	if m, ok := i.transfer(); ok {
		return m.isLoad && i.rn() == arm64.SP && (m.adjust > 0 || m.size == word && m.registers != nil && arm64.X19 <= m.registers[0] && m.registers[0] <= arm64.LR)
	}
	isSubtraction := i.field(30, 1) == 1
	return i.movesSP() && (i.rn() == arm64.FP || i.rn() == arm64.SP && !isSubtraction)
}

func (arm64Set) run(t *Trace, code []byte) {
	trace := arm64Trace{t, map[int]int64{}}
	for address, i := range allA64(code, t.start) {
		if !t.reaches(address, address+arm64.InstructionSize) || !trace.step(i) {
			return
		}
	}
}

type arm64Trace struct {
	*Trace
	// constants has the registers with a known number. The size of a large frame is put in one.
	constants map[int]int64
}

// step reports whether the trace can go on.
func (t arm64Trace) step(i a64) bool {
	if m, ok := i.transfer(); ok {
		t.transfer(i.rn(), m)
		return true
	}
	switch {
	case i.is(0xfffff01f, 0xd503201f): // a hint: nop, bti, paciasp
	case i.isCall():
		t.hasCalled = true
		for r := range t.registers {
			if r < arm64.X19 || r == arm64.LR || r >= arm64.V0 {
				t.set(r, value{})
			}
		}
	case i.is(0x1c000000, 0x10000000), i.is(0x0e000000, 0x0a000000):
		t.compute(i)
	case i.is(0x0e000000, 0x0e000000):
		t.computeInVectors(i)
	case i.is(0xfff00000, 0xd5300000): // mrs
		t.set(i.rd(), value{})
	default:
		return false
	}
	return true
}

func (t arm64Trace) transfer(base int, m transfer) {
	t.noteUse(base)
	address := t.registers[base]
	for n, r := range m.registers {
		slot := address.slot.Plus(m.offset + int64(n*m.size))
		switch {
		case m.isLoad && address.isAddress:
			t.set(r, t.load(slot, m.size))
		case m.isLoad:
			t.set(r, value{})
		case r == zeroRegister && !t.inBody: // It touches a page of a large frame, and stores no variable.
		case address.isAddress:
			t.store(slot, m.size, t.move(r, 0, m.size))
		default:
			t.noteUse(r)
		}
	}
	if m.adjust != 0 {
		t.setOrSP(base, address.plus(m.adjust))
	}
}

// compute is for the instructions that work on general registers.
func (t arm64Trace) compute(i a64) {
	sign, setsFlags := 1-2*int64(i.field(30, 1)), i.field(29, 1) == 1
	amount, isKnown := t.constants[i.rm()]
	rotation, highest := i.field(16, 6), i.field(10, 6)
	switch {
	case i.is(0xbf800000, 0x91000000): // add, sub or mov, which may name the stack pointer
		t.setOrSP(i.rd(), t.registers[i.rn()].plus(sign*int64(i.field(10, 12)<<(12*i.field(22, 1)))))
	case i.is(0xbfe0fc00, 0x8b206000) && isKnown: // the same with a register
		t.setOrSP(i.rd(), t.registers[i.rn()].plus(sign*amount))
	case i.is(0x7fe0ffe0, 0x2a0003e0): // mov
		t.set(i.rd(), t.move(i.rm(), 0, i.size()))
	case i.is(0xffe00000, 0xd2800000): // mov of a small number
		t.set(i.rd(), value{})
		t.constants[i.rd()] = int64(i.field(5, 16))
	case i.is(0xff80001f, 0x9200001f): // and, to the stack pointer
		from := t.registers[i.rn()]
		t.setOrSP(arm64.SP, value{isAddress: from.isAddress && !from.slot.Aligned, slot: Slot{Aligned: true}})
	case i.is(0x7fbf0000, 0x12000000) && (highest%8 == 7 && highest < 32 || highest == 0): // and that keeps whole bytes, or a bool
		t.set(i.rd(), t.move(i.rn(), 0, highest/8+1))
	case i.is(0x3f800000, 0x13000000) && rotation%8 == 0 && highest%8 == 7 && rotation < highest: // ubfx, lsr, sxtw and the like
		t.set(i.rd(), t.move(i.rn(), rotation/8, (highest+1-rotation)/8))
	case i.rd() == arm64.SP && (i.movesSP() || i.is(0x1f000000, 0x11000000) && !setsFlags):
		t.setOrSP(arm64.SP, value{})
	case i.is(0x1fe00000, 0x1a400000): // ccmp, which has flags in the place of a destination
	default:
		t.set(i.rd(), value{})
	}
}

func (t arm64Trace) computeInVectors(i a64) {
	to, from := arm64.V0+i.rd(), arm64.V0+i.rn()
	size := [...]int{4, 8, 0, 2}[i.field(22, 2)]
	switch {
	case i.is(0xff3ffc00, 0x1e204000): // fmov
		t.set(to, t.move(from, 0, size))
	case i.is(0x7f3ffc00, 0x1e260000):
		t.set(i.rd(), t.move(from, 0, size))
	case i.is(0x7f3ffc00, 0x1e270000):
		t.set(to, t.move(i.rn(), 0, size))
	case i.is(0xbfe0fc00, 0x0ea01c00) && i.rn() == i.rm(): // mov
		t.set(to, t.move(from, 0, word<<i.field(30, 1)))
	case i.is(0x5f20fc00, 0x1e200000), i.is(0x5f200000, 0x1e000000), i.is(0xbfe0ec00, 0x0e002c00): // Conversions, smov and umov may write either kind.
		t.set(i.rd(), value{})
		fallthrough
	default:
		t.set(to, value{})
	}
}

// move returns some bytes of a register.
func (t arm64Trace) move(r, low, size int) (v value) {
	if r != zeroRegister {
		t.noteUse(r)
		v = t.registers[r]
		copy(v.bytes[:], v.bytes[low:])
		v.keep(size)
	}
	return v
}

func (v value) plus(n int64) value { return value{isAddress: v.isAddress, slot: v.slot.Plus(n)} }

func (t arm64Trace) set(r int, v value) {
	if r != zeroRegister {
		t.setOrSP(r, v)
	}
}

func (t arm64Trace) setOrSP(r int, v value) {
	t.registers[r] = v
	delete(t.constants, r)
}

func (t arm64Trace) noteUse(r int) {
	if origin := t.registers[r].bytes[0]; origin.Known {
		t.used[origin.Register] = true
	}
}
