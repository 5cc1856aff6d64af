package usertypes

// There are two witnesses to where a parameter is on entry. The platform's convention covers every
// parameter, but compilers leave it: for a function that only they call, for another language, or
// when an attribute that GCC does not record says so. It is also misled by what the debug information
// lacks: packing, nameless bitfields, and an unused class that unoptimising Clang leaves out. The
// evidence is the parameter's own location, at the entry or traced back from the frame, but there may be none.
//
// The convention is believed for a function that must keep to it, unless any evidence contradicts it, or
// the function reads a register in which it would have nothing. Elsewhere only the evidence counts.

import (
	"debug/dwarf"
	"debug/elf"
	"slices"
	"strings"

	"sonde/usym/arch"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
	"sonde/usym/prologue"
)

// findArrivals fills in the place of each parameter on entry. It may also find out how one is copied.
func (f *frame) findArrivals(parameters []parameter) {
	evidence := make([][]debuginfo.Piece, len(parameters))
	for i := range parameters {
		evidence[i] = parameters[i].asPassed(f.evidence(parameters[i]))
	}
	usual, spare := f.byConvention(parameters)
	// LLVM has no views, so its location may be that after an assignment which took no instruction.
	mayBeAssigned := f.compiler.isLLVM() && !f.isPlain
	if mayBeAssigned {
		f.dropAssigned(evidence, usual)
	}
	isVariadic := len(childrenWith(f.function.Abstract(), dwarf.TagUnspecifiedParameters)) > 0
	believed := f.keepsConvention() && (isVariadic || !slices.ContainsFunc(spare, f.trace().Uses))
	for i, p := range parameters {
		believed = believed && !f.contradicts(evidence[i], usual[i], mayBeAssigned) && !f.comesByPointer(p)
	}
	for i, p := range parameters {
		switch {
		case believed && usual[i] != nil:
			evidence[i] = f.withoutUnused(p, usual[i])
		case !believed && f.compiler.isGCC && !f.isPlain: // GCC may name a home that it never fills.
			evidence[i] = slices.DeleteFunc(evidence[i], func(piece debuginfo.Piece) bool {
				start := f.originOf([]debuginfo.Piece{piece}, piece.Offset)
				return start.Register == f.sp() && isComposite(p.of) && p.size <= word && f.abi.isHomeSlot(start.Offset, i)
			})
		}
		parameters[i].arrival = evidence[i]
	}
}

// hasStandardTypes reports whether the function is declared in C or C++, and with no other convention that is recorded.
func (f *frame) hasStandardTypes() bool {
	return (f.compiler.isC || f.compiler.isCPlusPlus) && f.abi.isStandard(number(f.function.Origin(dwarf.AttrCalling), dwarf.AttrCalling))
}

// keepsConvention reports whether the function may have callers that the compiler did not see.
func (f *frame) keepsConvention() bool {
	switch {
	case !f.hasStandardTypes():
		return false
	case f.compiler.isGCC: // It gives a function that it changes a new name.
		return !f.isCopy()
	}
	return f.isPlain || slices.ContainsFunc(f.symbols(), func(s elffile.Symbol) bool { return s.Bind != elf.STB_LOCAL && !strings.Contains(s.Name, ".") })
}

func (f *frame) isCopy() bool {
	return slices.ContainsFunc(f.symbols(), func(s elffile.Symbol) bool { return IsCopy(s.Name) }) ||
		len(f.symbols()) == 0 && f.function.Has(dwarf.AttrAbstractOrigin)
}

// withoutUnused drops what a caller may not pass. Clang's callers in the same unit leave out a value that the
// function does not use, unless the linker may put another copy in its place.
func (f *frame) withoutUnused(p parameter, pieces []debuginfo.Piece) []debuginfo.Piece {
	if !f.compiler.isLLVM() || f.isPlain || f.function.ListsCalls() && !f.function.IsCalledInItsUnit() {
		return pieces
	}
	isWeak := slices.ContainsFunc(f.symbols(), func(s elffile.Symbol) bool { return s.Bind == elf.STB_WEAK })
	if isWeak {
		return pieces
	}
	// A place that it has only later may be that of another value.
	used := slices.DeleteFunc(f.evidence(p), func(piece debuginfo.Piece) bool { return len(registersIn(piece.Term)) == 0 })
	if p.size <= word && len(used) > 0 {
		return pieces
	}
	return slices.DeleteFunc(pieces, func(piece debuginfo.Piece) bool {
		return !slices.ContainsFunc(used, func(u debuginfo.Piece) bool {
			return u.Offset < piece.Offset+piece.Size && piece.Offset < u.Offset+u.Size
		})
	})
}

// evidence returns what the parameter's own location says of its place on entry.
func (f *frame) evidence(p parameter) (pieces []debuginfo.Piece) {
	where := f.locate(p, debuginfo.Point{Address: f.start})
	if where.Listed && len(where.Pieces) == 0 && f.compiler.isLLVM() {
		if pieces = f.behindPointer(p); pieces != nil {
			return pieces
		}
		// The list for an argument on the stack starts only after the prologue.
		where = f.locate(p, debuginfo.Point{Address: f.body})
		where.Pieces = slices.DeleteFunc(where.Pieces, func(piece debuginfo.Piece) bool { return !f.isCallers(piece) })
	}
	for _, piece := range where.Pieces {
		base, offset := piece.Term.Split()
		slot, inFrame := f.slotOf(piece.Term)
		if f.statesExactly(where) && base.Op == debuginfo.Register {
			slot, inFrame = prologue.Slot{Offset: offset - f.pushed()}, isRegister(base, f.sp())
		}
		switch {
		case inFrame && piece.InMemory:
			pieces = append(pieces, f.tracedBack(piece, slot)...)
		case base.Op == debuginfo.Load && (f.usesFrame(base) || !where.Listed):
			pieces = append(pieces, f.throughSlot(piece)...)
		case f.usesFrame(piece.Term):
		case where.Listed || !f.isPlain && f.compiler.tracksVariables() && !isRegister(base, f.abi.Calls.Preserved...):
			piece.Term, _ = piece.Term.Rewrite(func(t debuginfo.Term) (debuginfo.Term, bool) { return f.resolve(t, f.start, true) })
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// throughSlot traces back a piece to which the frame holds a pointer.
func (f *frame) throughSlot(piece debuginfo.Piece) []debuginfo.Piece {
	base, offset := piece.Term.Split()
	if slot, ok := f.slotOf(base.Operands[0]); ok && base.N == word {
		if pointer := f.tracedBack(debuginfo.Piece{Size: word}, slot); len(pointer) == 1 && pointer[0].Size == word {
			piece.Term = valueOf(pointer[0]).Plus(offset)
			return []debuginfo.Piece{piece}
		}
	}
	return nil
}

// behindPointer finds an argument that is passed by its address, whose list starts only once the prologue has moved that.
func (f *frame) behindPointer(p parameter) []debuginfo.Piece {
	first := p.FirstListed()
	pieces := p.LocationAt(debuginfo.Point{Address: first}, p.declaredSize).Pieces
	switch {
	case len(pieces) != 1 || !pieces[0].InMemory:
		return nil
	case pieces[0].Term.Op == debuginfo.Load && first <= f.body:
		return f.throughSlot(pieces[0])
	case pieces[0].Term.Op != debuginfo.Register:
		return nil
	}
	switch origin := f.trace().WordAt(arch.Register(pieces[0].Term.N), first); {
	case origin.Known && origin.Register == f.sp():
		pieces[0].Term = register(f.sp()).Plus(origin.Offset).Loaded(word)
	case origin.Known && origin.Offset == 0:
		pieces[0].Term = register(origin.Register)
	default:
		return nil
	}
	return pieces
}

// tracedBack returns where the bytes that a piece has on the stack have come from.
func (f *frame) tracedBack(piece debuginfo.Piece, slot prologue.Slot) (pieces []debuginfo.Piece) {
	first := f.trace().First
	if _, stored := first[slot]; !stored && slot.IsCallers() {
		piece.Term, piece.InMemory = register(f.sp()).Plus(f.pushed()+slot.Offset), true
		return []debuginfo.Piece{piece}
	}
	var expected prologue.Origin
	for i := range min(piece.Size, maxScatteredBytes) {
		origin := first[slot.Plus(int64(i))].Origin
		switch {
		case !origin.Known:
		case origin == expected:
			pieces[len(pieces)-1].Size++
		case origin.Register == f.sp():
			pieces = append(pieces, debuginfo.Piece{Offset: piece.Offset + i, Size: 1, Term: register(f.sp()).Plus(origin.Offset), InMemory: true})
		case origin.Offset == 0:
			pieces = append(pieces, debuginfo.Piece{Offset: piece.Offset + i, Size: 1, Term: register(origin.Register)})
		default:
			origin = prologue.Origin{}
		}
		expected = origin
		expected.Offset++
	}
	return pieces
}

// originOf returns where one byte of a parameter is, if that is plainly in a register or on the stack.
func (b *Binary) originOf(pieces []debuginfo.Piece, at int) prologue.Origin {
	for _, piece := range pieces {
		base, offset := piece.Term.Split()
		isPlain := base.Op == debuginfo.Register && piece.InMemory == isRegister(base, b.sp()) && (piece.InMemory || offset == 0)
		if isPlain && piece.Offset <= at && at < piece.Offset+piece.Size {
			return prologue.Origin{Known: true, Register: arch.Register(base.N), Offset: offset + int64(at-piece.Offset)}
		}
	}
	return prologue.Origin{}
}

func (b *Binary) contradicts(evidence, usual []debuginfo.Piece, mayBeAssigned bool) bool {
	for _, piece := range evidence {
		seen, expected := b.originOf(evidence, piece.Offset), b.originOf(usual, piece.Offset)
		if mayBeAssigned && seen.Register != b.sp() && expected.Register != b.sp() {
			continue
		}
		if expected.Known && seen.Known && seen != expected {
			return true
		}
	}
	return false
}

// comesByPointer recognises a parameter that the convention passes by value, and that is found through a register all the same.
func (f *frame) comesByPointer(p parameter) bool {
	pieces := p.LocationAt(debuginfo.Point{Address: f.start}, p.declaredSize).Pieces
	if !f.compiler.isGCC || p.copying != byValue || p.indirect || len(pieces) != 1 || !f.isBehindRegister(pieces[0]) || pieces[0].Term.Op != debuginfo.Register {
		return false
	}
	// A function that aligns its frame may keep a pointer to the arguments on the stack.
	body, _ := f.callFrame(f.body)
	base, _ := body.Split()
	return f.isFrame(base)
}

// dropAssigned removes the evidence that may show a later value: a place that two parameters claim, or a
// formula. But one over the register where the convention has that very piece shows that it came there.
func (b *Binary) dropAssigned(evidence, usual [][]debuginfo.Piece) {
	claims := map[prologue.Origin]int{}
	for _, pieces := range evidence {
		for _, piece := range pieces {
			claims[b.originOf(pieces, piece.Offset)]++
		}
	}
	for i, pieces := range evidence {
		evidence[i] = nil
		for _, piece := range pieces {
			origin, expected := b.originOf(pieces, piece.Offset), b.originOf(usual[i], piece.Offset)
			used := registersIn(piece.Term)
			switch {
			case origin.Known && claims[origin] > 1:
				continue
			case origin.Known, len(used) == 0, piece.InMemory:
			case expected.Known && expected.Register != b.sp() && slices.Equal(used, []int64{int64(expected.Register)}):
				piece.Term = register(expected.Register).Apply(debuginfo.ShiftRight, debuginfo.Term{N: 8 * expected.Offset})
			default:
				continue
			}
			evidence[i] = append(evidence[i], piece)
		}
	}
}

func registersIn(t debuginfo.Term) (numbers []int64) {
	if t.Op == debuginfo.Register {
		return []int64{t.N}
	}
	for _, operand := range t.Operands {
		numbers = append(numbers, registersIn(operand)...)
	}
	return slices.Compact(numbers)
}
