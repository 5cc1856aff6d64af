package arm64

// Instructions are told apart by the masks of the Arm Architecture Reference Manual, section C4.1.
// arm64asm would not serve: it hides most operands, and lacks the atomics and pointer authentication.

import (
	"encoding/binary"
	"iter"
)

// An Inst is one instruction. Register 31 in it is SP in some places, and zero in the others.
type Inst uint32

// Zero is how the methods of Inst give register 31 where it reads as zero.
const Zero = NumRegisters

// These have no operands.
const (
	NOP       Inst = 0xd503201f
	XPACLRI   Inst = 0xd50320ff
	PACIASP   Inst = 0xd503233f
	PACIBSP   Inst = 0xd503237f
	AUTIASP   Inst = 0xd50323bf
	AUTIBSP   Inst = 0xd50323ff
	AUTIA1716 Inst = 0xd503219f
)

// At returns the n'th instruction of code. Outside the code it is 0, which is undefined for ever.
func At(code []byte, n int) Inst {
	if n < 0 || n >= len(code)/InstructionSize {
		return 0
	}
	return Inst(binary.LittleEndian.Uint32(code[n*InstructionSize:]))
}

// All yields each word of code that starts at an address.
func All(code []byte, address uint64) iter.Seq2[uint64, Inst] {
	return func(yield func(uint64, Inst) bool) {
		for n := range len(code) / InstructionSize {
			if !yield(address+uint64(n*InstructionSize), At(code, n)) {
				return
			}
		}
	}
}

// Is reports whether the bits of a mask have a value.
func (i Inst) Is(mask, value uint32) bool { return uint32(i)&mask == value }

// Bits returns a field, by its lowest bit and its width.
func (i Inst) Bits(low, width int) uint32 { return uint32(i) >> low & (1<<width - 1) }

func (i Inst) signed(low, width int) int64 { return int64(i) << (64 - low - width) >> (64 - width) }

func (i Inst) registerOrSP(low int) uint8 { return uint8(i.Bits(low, 5)) }

func (i Inst) registerOrZero(low int) uint8 {
	if r := i.registerOrSP(low); r != SP {
		return r
	}
	return Zero
}

// IsAllocated is false for the groups of encodings that no extension has taken.
func (i Inst) IsAllocated() bool {
	group := i.Bits(25, 4)
	return group != 1 && group != 3 && (group != 0 || i.Bits(31, 1) == 1 || i.IsUndefined())
}

// IsUndefined holds for udf.
func (i Inst) IsUndefined() bool { return i>>16 == 0 }

// IsHint holds for nop and for what an older processor takes for one, such as bti and paciasp.
func (i Inst) IsHint() bool { return i.Is(0xfffff01f, uint32(NOP)) }

// IsBTI holds for each form of bti.
func (i Inst) IsBTI() bool { return i.Is(0xffffff3f, 0xd503241f) }

// IsException holds for svc, brk, hlt and their like.
func (i Inst) IsException() bool { return i.Is(0xff000000, 0xd4000000) }

// IsSyscall holds for svc.
func (i Inst) IsSyscall() bool { return i.Is(0xffe0001f, 0xd4000001) }

// IsExclusive holds for the exclusive loads and stores, and for casp, which is encoded among them.
func (i Inst) IsExclusive() bool { return i.Is(0x3f800000, 0x08000000) }

// IsLoadExclusive holds for ldxr, ldxp and their acquiring forms.
func (i Inst) IsLoadExclusive() bool {
	return i.IsExclusive() && !i.IsCompareAndSwap() && i.Bits(22, 1) == 1
}

// IsStoreExclusive holds for stxr, stxp and their releasing forms.
func (i Inst) IsStoreExclusive() bool {
	return i.IsExclusive() && !i.IsCompareAndSwap() && i.Bits(22, 1) == 0
}

// IsCompareAndSwap holds for each form of cas and casp.
func (i Inst) IsCompareAndSwap() bool {
	return i.Is(0x3fa07c00, 0x08a07c00) || i.Is(0xbfa07c00, 0x08207c00)
}

// IsSwap holds for each form of swp.
func (i Inst) IsSwap() bool { return i.Is(0x3f20fc00, 0x38208000) }

// A BranchKind is a way of going elsewhere.
type BranchKind uint8

// The kinds of branch.
const (
	NoBranch BranchKind = iota
	Jump                // b, br
	Call                // bl, blr
	Return              // ret
	OnFlags             // b.cond
	OnZero              // cbz, cbnz
	OnBit               // tbz, tbnz
)

// A Branch is an instruction that may go on somewhere else than at the next.
type Branch struct {
	Kind BranchKind
	// Target is where it leads, if it is Direct. Register has the target otherwise, or is what OnZero and OnBit test.
	Target   uint64
	Direct   bool
	Register uint8
	// Test is the condition of OnFlags, the bit of OnBit, or for OnZero the register's width in bits.
	Test uint8
	// IfSet tells cbnz and tbnz from cbz and tbz.
	IfSet bool
	// Authenticates is set for retaa, braa, blraa and their like.
	Authenticates bool
}

// Branch describes the instruction at an address. Its Kind is NoBranch for any other.
func (i Inst) Branch(at uint64) Branch {
	direct := func(kind BranchKind, low, width int) Branch {
		return Branch{Kind: kind, Direct: true, Target: at + uint64(i.signed(low, width)*InstructionSize)}
	}
	var b Branch
	switch {
	case i.Is(0xfc000000, 0x14000000):
		b = direct(Jump, 0, 26)
	case i.Is(0xfc000000, 0x94000000):
		b = direct(Call, 0, 26)
	case i.Is(0xff00000e, 0x5400000e): // b.al
		b = direct(Jump, 5, 19)
	case i.Is(0xff000000, 0x54000000):
		b = direct(OnFlags, 5, 19)
		b.Test = uint8(i.Bits(0, 4))
	case i.Is(0x7e000000, 0x34000000):
		b = direct(OnZero, 5, 19)
		b.Register, b.Test, b.IfSet = i.registerOrZero(0), 32<<i.Bits(31, 1), i.Bits(24, 1) == 1
	case i.Is(0x7e000000, 0x36000000):
		b = direct(OnBit, 5, 14)
		b.Register, b.Test, b.IfSet = i.registerOrZero(0), uint8(i.Bits(31, 1)<<5|i.Bits(19, 5)), i.Bits(24, 1) == 1
	case i.Is(0xfe9ff000, 0xd61f0000):
		b = Branch{Kind: [...]BranchKind{Jump, Call, Return, NoBranch}[i.Bits(21, 2)], Register: i.registerOrZero(5), Authenticates: i.Bits(11, 1) == 1}
		if b.Kind == Return && b.Authenticates {
			b.Register = LR
		}
	}
	return b
}

// Address describes adr, and adrp, which gives only the page.
func (i Inst) Address(at uint64) (to uint8, address uint64, isPage, ok bool) {
	const pageBits = 12
	distance := uint64(i.signed(5, 19)<<2 | int64(i.Bits(29, 2)))
	if address, isPage = at+distance, i.Bits(31, 1) == 1; isPage {
		address = (at>>pageBits + distance) << pageBits
	}
	return i.registerOrZero(0), address, isPage, i.Is(0x1f000000, 0x10000000)
}

// Literal describes a load from an address that counts from the instruction's own. A prefetch has no size.
func (i Inst) Literal(at uint64) (address, size uint64, ok bool) {
	sizes := [2][4]uint64{{4, 8, 4, 0}, {4, 8, 16, 0}}
	return at + uint64(i.signed(5, 19)*InstructionSize), sizes[i.Bits(26, 1)][i.Bits(30, 2)], i.Is(0x3b000000, 0x18000000)
}

// Constant describes movz, which is how mov gives a register a number that has 16 bits in a row.
func (i Inst) Constant() (to uint8, value uint64, ok bool) {
	return i.registerOrZero(0), uint64(i.Bits(5, 16)) << (16 * i.Bits(21, 2)), i.Is(0x7f800000, 0x52800000)
}

// Move describes a mov between general registers, or to or from SP.
func (i Inst) Move() (to, from uint8, wide, ok bool) {
	if wide = i.Bits(31, 1) == 1; i.Is(0x7ffffc00, 0x11000000) {
		return i.registerOrSP(0), i.registerOrSP(5), wide, true
	}
	return i.registerOrZero(0), i.registerOrZero(16), wide, i.Is(0x7fe0ffe0, 0x2a0003e0)
}

// A Sum is an add or a sub. A cmp is a sub whose result goes To Zero.
type Sum struct {
	To, From uint8
	// The second operand is Constant plus the register Other, shifted left. Other may be Zero.
	Constant     int64
	Other, Shift uint8
	// Signed is the number of Other's low bytes that are extended by their sign, or 0.
	Signed          uint8
	Subtracts, Wide bool
}

// Sum describes all but those that shift right.
func (i Inst) Sum() (s Sum, ok bool) {
	s = Sum{To: i.registerOrSP(0), From: i.registerOrSP(5), Other: i.registerOrZero(16), Subtracts: i.Bits(30, 1) == 1, Wide: i.Bits(31, 1) == 1}
	if setsFlags := i.Bits(29, 1) == 1; setsFlags {
		s.To = i.registerOrZero(0)
	}
	switch {
	case i.Is(0x1f800000, 0x11000000):
		s.Other, s.Constant = Zero, int64(i.Bits(10, 12))<<(12*i.Bits(22, 1))
	case i.Is(0x1fe00000, 0x0b000000):
		s.To, s.From, s.Shift = i.registerOrZero(0), i.registerOrZero(5), uint8(i.Bits(10, 6))
	case i.Is(0x1fe00000, 0x0b200000):
		s.Shift, s.Signed = uint8(i.Bits(10, 3)), uint8(i.Bits(15, 1)<<i.Bits(13, 2))
	default:
		return Sum{}, false
	}
	return s, true
}

// An Access is a plain load or store of one register, or of a pair.
type Access struct {
	// Registers has Zero in the second place unless it is a Pair. Vector registers count from V0.
	Registers [2]uint8
	// Size is that of each in memory.
	Size                uint8
	Loads, Signed, Pair bool
	// The address is Base plus Offset plus some multiple of Index, which may be Zero. Base then changes by Step.
	Base, Index  uint8
	Offset, Step int64
}

// Access leaves out literals, prefetches, atomics, exclusives and vector structures.
func (i Inst) Access() (a Access, ok bool) {
	a = Access{Registers: [2]uint8{i.registerOrZero(0), Zero}, Base: i.registerOrSP(5), Index: Zero, Loads: i.Bits(22, 1) == 1}
	vector, scale, mode := i.Bits(26, 1) == 1, i.Bits(30, 2), uint32(0)
	const postIndex, preIndex = 1, 3
	switch a.Pair = i.Is(0x3a000000, 0x28000000); {
	case a.Pair:
		if a.Signed = !vector && scale == 1; !vector {
			scale /= 2
		}
		scale += 2
		a.Registers[1], a.Offset, mode = i.registerOrZero(10), i.signed(15, 7)<<scale, i.Bits(23, 2)
		if a.Signed && !a.Loads { // stgp
			return Access{}, false
		}
	case !i.Is(0x3a000000, 0x38000000), !vector && scale == 3 && i.Bits(23, 1) == 1:
		return Access{}, false
	default:
		if vector {
			scale += 4 * i.Bits(23, 1)
		} else if i.Bits(23, 1) == 1 {
			a.Loads, a.Signed = true, true
		}
		switch {
		case i.Bits(24, 1) == 1:
			a.Offset = int64(i.Bits(10, 12)) << scale
		case i.Bits(21, 1) == 0:
			a.Offset, mode = i.signed(12, 9), i.Bits(10, 2)
		case i.Bits(10, 2) == 2:
			a.Index = i.registerOrZero(16)
		default:
			return Access{}, false
		}
	}
	if a.Size = 1 << scale; mode == postIndex {
		a.Offset, a.Step = 0, a.Offset
	} else if mode == preIndex {
		a.Step = a.Offset
	}
	if vector {
		if a.Registers[0] = V0 + i.registerOrSP(0); a.Pair {
			a.Registers[1] = V0 + i.registerOrSP(10)
		}
	}
	return a, true
}

// A RegisterSet has a bit for each general register, and for SP.
type RegisterSet uint64

func setOf(registers ...uint8) (s RegisterSet) {
	for _, r := range registers {
		if r <= SP {
			s |= 1 << r
		}
	}
	return s
}

// Has reports whether a register is in the set.
func (s RegisterSet) Has(register uint8) bool { return s>>register&1 == 1 }

// Uses returns the registers that the instruction itself reads and writes. Where the form is a rare one, it gives too many.
// It leaves out what a hint does to a signature, and the few forms for tags and scalable vectors that adjust SP.
func (i Inst) Uses() (reads, writes RegisterSet) {
	d, n, m, extra := i.registerOrZero(0), i.registerOrZero(5), i.registerOrZero(16), i.registerOrZero(10)
	if s, ok := i.Sum(); ok {
		return setOf(s.From, s.Other), setOf(s.To)
	}
	if a, ok := i.Access(); ok {
		if reads = setOf(a.Base, a.Index); a.Step != 0 {
			writes = setOf(a.Base)
		}
		if a.Loads {
			return reads, writes | setOf(a.Registers[:]...)
		}
		return reads | setOf(a.Registers[:]...), writes
	}
	switch b := i.Branch(0); {
	case b.Kind != NoBranch:
		if !b.Direct || b.Kind == OnZero || b.Kind == OnBit {
			reads = setOf(b.Register)
		}
		if b.Kind == Call {
			writes = setOf(LR)
		}
		return reads, writes
	case i.IsSyscall():
		return setOf(X0, X1, X2, X3, X4, X5, X8), setOf(X0)
	case i.Is(0xffc00000, 0xd5000000): // msr, mrs, hints and barriers
		if i.Bits(21, 1) == 1 {
			return 0, setOf(d)
		}
		return setOf(d), 0
	case i.Is(0x1f000000, 0x10000000), i.Is(0x3f000000, 0x18000000), i.Is(0x3f800000, 0x12800000), i.Is(0x7f800000, 0x52800000): // adr, a literal, movn, movz
		return 0, setOf(d)
	case i.Is(0x7f800000, 0x72800000): // movk
		return setOf(d), setOf(d)
	case i.Is(0x1f800000, 0x12000000) && i.Bits(29, 2) != 3: // and, orr and eor may align SP.
		return setOf(n), setOf(i.registerOrSP(0))
	case i.Is(0x1f800000, 0x13800000): // extr
		return setOf(n, m), setOf(d)
	case i.Is(0x7f800000, 0x33000000): // bfm
		return setOf(n, d), setOf(d)
	case i.Is(0x1c000000, 0x10000000): // the rest with a constant
		return setOf(n), setOf(d)
	case i.Is(0x1fe00000, 0x1a400000): // ccmp
		return setOf(n, m), 0
	case i.Is(0x1f000000, 0x1b000000): // madd
		return setOf(n, m, extra), setOf(d)
	case i.Is(0x0e000000, 0x0a000000): // the rest with registers
		return setOf(n, m), setOf(d)
	case i.Is(0xff200000, 0xd9200000): // memory tags
		return setOf(i.registerOrSP(0), i.registerOrSP(5)), setOf(d, n)
	case i.Is(0xfe800000, 0xf8800000) && !i.Is(0x01200c00, 0x00200000): // prfm
		return setOf(i.registerOrSP(5)), 0
	case i.Is(0x0e000000, 0x08000000): // exclusives and atomics
		return setOf(d, i.registerOrSP(5), m, extra), setOf(d, m, extra)
	case i.Is(0x0e000000, 0x0c000000) && i.Bits(28, 1) == 0: // vector structures
		return setOf(i.registerOrSP(5), m), setOf(n)
	case i.Is(0x5f20fc00, 0x1e200000), i.Is(0x5f200000, 0x1e000000), i.Is(0x9fe08400, 0x0e000400): // to and from vectors
		return setOf(n), setOf(d)
	case i.Bits(25, 4) == 2: // scalable vectors
		return setOf(n, m), setOf(d)
	}
	return 0, 0
}
