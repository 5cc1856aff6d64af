package usertypes

// GCC 12 and Clang 14 give some locations that are plainly wrong, as TestGeneratedSignatures has shown.
// This file corrects or drops each kind.

import (
	"debug/dwarf"
	"math"
	"math/bits"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/debuginfo"
)

// locate returns the location of a parameter at a point, as far as it can be believed.
func (f *frame) locate(p parameter, at debuginfo.Point) debuginfo.Location {
	if p.distrusted {
		return debuginfo.Location{}
	}
	where := p.LocationAt(at, p.declaredSize)
	for i, piece := range where.Pieces {
		// LLVM forgets the pointer if that is on the stack.
		isByAddress := (p.copying == byAddress || p.indirect && !p.inlined) && f.hasStandardTypes()
		if f.compiler.isLLVM() && f.isCallers(piece) && (isByAddress || !p.isLocal && !p.inlined && piece.Size > 2*word && f.passesLargeByAddress()) {
			where.Pieces[i].Term = piece.Term.Loaded(word)
		}
	}
	where.Pieces = slices.DeleteFunc(where.Pieces, func(piece debuginfo.Piece) bool {
		base, _ := piece.Term.Split()
		switch {
		case isStatic(piece.Term):
			return false
		case !p.isLocal && f.isStoredLater(piece, at.Address): // The store was moved, or comes after the prologue is said to end.
			return true
		case f.compiler.isGCC && f.abi.gccMiscountsFrames && where.Listed && f.usesFrame(piece.Term) && f.isFrame(register(f.abi.Frames.FP)):
			return true
		case f.compiler.isGCC && piece.InMemory: // It names a register that holds the parameter's address at some time.
			return !where.Listed && f.isBehindRegister(piece)
		case f.compiler.isGCC && 0 < p.laneSize && p.laneSize < piece.Size: // It names a register in which it has only begun to gather them.
			return true
		case f.compiler.isGCC: // It may not see that a register in which a struct or a wide number came is overwritten.
			origin := f.originOf([]debuginfo.Piece{piece}, piece.Offset)
			return (p.declaredSize > word || isComposite(p.of)) && origin.Known &&
				origin == f.originOf(p.arrival, piece.Offset) && !f.trace().Keeps(origin.Register, at.Address)
		case !f.compiler.isLLVM():
			return false
		case f.hasStandardTypes() && f.needsCallersValue(piece.Term, at.Address): // It names a register before the move that fills it.
			return true
		case piece.Size < p.declaredSize && shiftsAfterMasking(piece.Term): // It masks a register to the size of the piece, and only then shifts the piece down.
			return true
		case !piece.InMemory: // It forgets to load what a formula needs from the stack.
			return f.usesFrameAddress(piece.Term) && (!p.inlined || piece.Size != word || len(base.Operands) > 0)
		case !f.usesFrame(piece.Term): // Before DWARF 4, it writes a value as if that were an address.
			return base.Op == debuginfo.Constant || piece.Size <= word && p.copying == byValue
		}
		// It forgets the pointer in other conventions too, which pass by address what fits no register.
		mayBeByAddress := p.copying == unknownCopying || !f.hasStandardTypes() && (p.copying == byAddress || piece.Size > word || bits.OnesCount(uint(piece.Size)) != 1)
		return mayBeByAddress && f.isCallers(piece)
	})
	return where
}

// passesLargeByAddress reports whether a function of Rust shows that it has that language's own convention, in which a value of
// more than two words is passed by its address. Either one is found through a register, or it has too little room on the stack.
func (f *frame) passesLargeByAddress() bool {
	if number(f.function.Unit(), dwarf.AttrLanguage) != languageRust {
		return false
	}
	end := int64(math.MinInt64)
	for _, p := range f.describe(f.function) {
		pieces := p.LocationAt(debuginfo.Point{Address: max(f.start, p.FirstListed())}, p.declaredSize).Pieces
		if len(pieces) != 1 {
			continue
		}
		slot, _ := f.slotOf(pieces[0].Term)
		switch isLarge := pieces[0].Size > 2*word; {
		case isLarge && f.isBehindRegister(pieces[0]), f.isCallers(pieces[0]) && slot.Offset < end:
			return true
		case isLarge && f.isCallers(pieces[0]):
			end = slot.Offset + int64(pieces[0].Size)
		}
	}
	return false
}

// needsCallersValue reports whether a term has a register that the function has not yet taken over from its caller.
func (f *frame) needsCallersValue(t debuginfo.Term, address uint64) bool {
	if isRegister(t, f.abi.Calls.Preserved...) && !f.isFrame(t) {
		return address != f.start && f.trace().Keeps(arch.Register(t.N), address)
	}
	return slices.ContainsFunc(t.Operands, func(operand debuginfo.Term) bool { return f.needsCallersValue(operand, address) })
}

func shiftsAfterMasking(t debuginfo.Term) bool {
	if t.Op == debuginfo.ShiftRight && t.Operands[0].Op == debuginfo.And && t.Operands[0].Operands[1].Op == debuginfo.Constant {
		return true
	}
	return slices.ContainsFunc(t.Operands, shiftsAfterMasking)
}

func (f *frame) isBehindRegister(piece debuginfo.Piece) bool {
	base, _ := piece.Term.Split()
	return piece.InMemory && base.Op == debuginfo.Register && !f.isFrame(base)
}

func (f *frame) isStoredLater(piece debuginfo.Piece, address uint64) bool {
	slot, ok := f.slotOf(piece.Term)
	for i := 0; ok && piece.InMemory && !slot.IsCallers() && f.start < address && i < min(piece.Size, maxScatteredBytes); i++ {
		if address < f.trace().First[slot.Plus(int64(i))].Done {
			return true
		}
	}
	return false
}

func (f *frame) isCallers(piece debuginfo.Piece) bool {
	slot, ok := f.slotOf(piece.Term)
	return ok && piece.InMemory && slot.IsCallers()
}

// usesFrameAddress reports whether a term depends on where the frame is, and not just on what it holds.
func (f *frame) usesFrameAddress(t debuginfo.Term) bool {
	return f.isFrame(t) || t.Op != debuginfo.Load && slices.ContainsFunc(t.Operands, f.usesFrameAddress)
}

// statesExactly reports whether a location takes the stack pointer as it is at its point. LLVM always means that of the body.
func (f *frame) statesExactly(where debuginfo.Location) bool {
	return where.Listed && !f.compiler.isLLVM()
}
