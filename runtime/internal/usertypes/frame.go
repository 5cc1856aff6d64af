package usertypes

// This file turns a variable's location into terms that need only the registers at a probe.
//
// A location that a list gives for the point is taken as it stands. One for the whole function is
// not true before the prologue has put the variable there, nor if the optimiser has dropped that
// store, so it is held against a trace of the function's first instructions.

import (
	"debug/dwarf"
	"slices"
	"sync"

	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
	"sonde/usym/prologue"
)

// A frame is one function's code, and its use of the stack.
type frame struct {
	*Binary
	function *debuginfo.Entry
	compiler compiler
	rules    *cfi.Table
	// start is the function's entry, and body the end of its prologue.
	start, body uint64
	trace       func() *prologue.Trace
	symbols     func() []elffile.Symbol
	// isPlain is set for unoptimised C and C++, where each parameter has its own memory from the body on.
	isPlain bool
}

// frameOf takes the name by which the function was found, if there is one.
func (b *Binary) frameOf(function *debuginfo.Entry, name string, rules *cfi.Table) *frame {
	start, end := function.Code()
	f := &frame{Binary: b, function: function, compiler: compilerOf(function), rules: rules, start: start, body: function.Body()}
	f.trace = sync.OnceValue(func() *prologue.Trace { return prologue.Follow(b.abi.Arch, b.file, start, f.body, end) })
	f.symbols = sync.OnceValue(func() []elffile.Symbol { return b.symbolsAt(start, name) })
	f.isPlain = (f.compiler.isC || f.compiler.isCPlusPlus) && !f.compiler.mayHaveOptimised(function)
	if f.isPlain && !f.compiler.isGCC { // Clang's mark is missing from older and from strict DWARF.
		f.isPlain = !slices.ContainsFunc(parameters(function), func(p *debuginfo.Entry) bool {
			where := p.LocationAt(debuginfo.Point{Address: f.body}, word)
			return !p.Has(dwarf.AttrLocation) || len(where.Pieces) > 0 && !where.Pieces[0].InMemory || where.Listed && !isComposite(underlying(p.Type()))
		})
	}
	return f
}

func register(r arch.Register) debuginfo.Term {
	return debuginfo.Term{Op: debuginfo.Register, N: int64(r)}
}

func isRegister(t debuginfo.Term, among ...arch.Register) bool {
	return t.Op == debuginfo.Register && slices.ContainsFunc(among, func(r arch.Register) bool { return t.N == int64(r) })
}

// isStatic reports whether a term is the same in every call.
func isStatic(t debuginfo.Term) bool {
	base, _ := t.Split()
	return base.Op == debuginfo.FileAddress || base.Op == debuginfo.ThreadLocal
}

// slotOf returns the place on the stack that an address means in the body of the function.
func (f *frame) slotOf(address debuginfo.Term) (prologue.Slot, bool) {
	base, offset := address.Split()
	if base.Op == debuginfo.FrameBase {
		if stated, ok := f.function.FrameBase(); ok {
			base = stated
		}
	}
	switch {
	case base.Op == debuginfo.CallFrame:
		return prologue.Slot{Offset: offset}, true
	case base.Op == debuginfo.Register && f.isFrame(base):
		slot, ok := f.trace().AtBody[arch.Register(base.N)]
		return slot.Plus(offset), ok
	}
	return prologue.Slot{}, false
}

// pushed returns how far the stack pointer is below the CFA on entry.
func (f *frame) pushed() int64 { return int64(f.abi.Frames.Pushed()) }

func (f *frame) inPrologue(address uint64) bool { return f.start <= address && address < f.body }

// placeAt returns where a parameter of the function, or of a call that is inlined in it, is at a point.
func (f *frame) placeAt(p parameter, at debuginfo.Point) (pieces []debuginfo.Piece) {
	where := f.locate(p, at)
	resolve := func(t debuginfo.Term) (debuginfo.Term, bool) {
		if !where.Listed && !f.isFrame(t) && isRegister(t, f.abi.Calls.Preserved...) && prologue.IsEpilogue(f.abi.Arch, f.file, at.Address) {
			return t, false // It may be the caller's again.
		}
		return f.resolve(t, at.Address, f.statesExactly(where))
	}
	for _, piece := range where.Pieces {
		valid := []debuginfo.Piece{piece}
		switch {
		case where.Listed, isStatic(piece.Term):
		case (p.isLocal || p.inlined) && f.usesFrame(piece.Term):
			// An inlined call of C or C++ may start by copying a struct to its place.
			isFilled := p.copying == byAddress || !isComposite(p.of) || !f.hasStandardTypes()
			if f.inPrologue(at.Address) || at.Address == p.inlinedAt && !isFilled {
				continue
			}
		case !f.isPlain || f.inPrologue(at.Address):
			valid = f.filledBy(p, piece, at.Address)
		}
		for _, piece := range valid {
			var ok bool
			if piece.Term, ok = piece.Term.Rewrite(resolve); ok {
				pieces = append(pieces, piece)
			}
		}
	}
	return pieces
}

// filledBy returns those parts of a piece for the whole function that hold their value by the time that an address is reached.
func (f *frame) filledBy(p parameter, piece debuginfo.Piece, address uint64) (filled []debuginfo.Piece) {
	isFilled := func(slot prologue.Slot) bool {
		store, stored := f.trace().First[slot]
		if !stored {
			return slot.IsCallers() && f.originOf(p.arrival, piece.Offset).Register == f.sp()
		}
		return address < f.start || address >= store.Done
	}
	base, _ := piece.Term.Split()
	if base.Op == debuginfo.Load { // through a pointer that the frame holds
		if slot, ok := f.slotOf(base.Operands[0]); ok && isFilled(slot) {
			return []debuginfo.Piece{piece}
		}
		return nil
	}
	slot, inFrame := f.slotOf(piece.Term)
	if !inFrame || !piece.InMemory {
		if f.isPlain || !f.compiler.tracksVariables() || f.usesFrame(piece.Term) || f.inPrologue(address) && isRegister(base, f.abi.Calls.Preserved...) {
			return nil
		}
		return []debuginfo.Piece{piece}
	}
	if slot.IsCallers() && isFilled(slot) {
		return []debuginfo.Piece{piece}
	}
	for i := range min(piece.Size, maxScatteredBytes) {
		switch last := len(filled) - 1; {
		case !isFilled(slot.Plus(int64(i))):
		case last >= 0 && filled[last].Offset+filled[last].Size == piece.Offset+i:
			filled[last].Size++
		default:
			filled = append(filled, debuginfo.Piece{Offset: piece.Offset + i, Size: 1, Term: piece.Term.Plus(int64(i)), InMemory: true})
		}
	}
	return filled
}

// isFrame reports whether a term is one from which the frame's slots are counted.
func (f *frame) isFrame(t debuginfo.Term) bool {
	framePointer, basePointer := f.abi.Frames.FP, f.abi.Calls.BasePointer
	if isRegister(t, framePointer) { // It may also be a register like any other.
		body, _ := f.callFrame(f.body)
		base, _ := body.Split()
		return isRegister(base, framePointer) || base.Op == debuginfo.Load
	}
	return t.Op == debuginfo.FrameBase || t.Op == debuginfo.CallFrame || isRegister(t, f.sp()) ||
		isRegister(t, basePointer) && f.trace().AtBody[basePointer].Aligned
}

func (f *frame) usesFrame(t debuginfo.Term) bool {
	return f.isFrame(t) || slices.ContainsFunc(t.Operands, f.usesFrame)
}

// resolve replaces a term that depends on the frame by what it is at an address.
func (f *frame) resolve(t debuginfo.Term, address uint64, exact bool) (debuginfo.Term, bool) {
	switch t.Op {
	case debuginfo.FrameBase:
		base, ok := f.function.FrameBase()
		if !ok || base.Op != debuginfo.CallFrame && base.Op != debuginfo.Register {
			return t, false
		}
		if base.Op == debuginfo.Register {
			return f.asInBody(arch.Register(base.N), address)
		}
		return f.callFrame(address)
	case debuginfo.CallFrame:
		return f.callFrame(address)
	case debuginfo.AtEntry:
		if address == f.start {
			return register(arch.Register(t.N)), true
		}
		cfa, known := f.callFrame(address) // It tells this call from others.
		_, isPlain := f.translate(cfa, address)
		return t, known && isPlain && !f.compiler.isGo
	case debuginfo.Register:
		if !exact && f.isFrame(t) {
			return f.asInBody(arch.Register(t.N), address)
		}
	}
	return t, true
}

// asInBody returns the value that a register has in the body. The prologue, the epilogue and the arguments of a call move it.
func (f *frame) asInBody(r arch.Register, address uint64) (debuginfo.Term, bool) {
	here, known := f.callFrame(address)
	if slot, ok := f.trace().AtBody[r]; ok && !slot.Aligned {
		return here.Plus(slot.Offset), known
	}
	// The frame is aligned, or its prologue has a loop or a call.
	now, nowOffset := here.Split()
	body, _ := f.callFrame(f.body)
	then, thenOffset := body.Split()
	switch {
	case !known || f.inPrologue(address) || now.Op != then.Op || now.N != then.N:
		return here, false
	case isRegister(now, f.sp()) && r == f.sp():
		return register(r).Plus(nowOffset - thenOffset), thenOffset != f.pushed()
	}
	return register(r), !prologue.IsEpilogue(f.abi.Arch, f.file, address)
}

// callFrame returns the canonical frame address, by the unwind rules.
func (f *frame) callFrame(address uint64) (debuginfo.Term, bool) {
	if address == f.start {
		return register(f.sp()).Plus(f.pushed()), true
	}
	if depth, ok := f.trace().Depth[address]; ok && f.inPrologue(address) { // The rules may lag behind there.
		return register(f.sp()).Plus(depth), true
	}
	if 0 < f.compiler.clang && f.compiler.clang < f.abi.clangWithEpilogueRules && prologue.IsEpilogue(f.abi.Arch, f.file, address) {
		return debuginfo.Term{}, false
	}
	offset, _ := f.file.Offset(address)
	switch rule := f.rules.Rule(offset); {
	case rule.Form != cfi.Called:
		return debuginfo.Term{}, false
	case rule.CFA.Computed:
		return debuginfo.Evaluate(rule.Expression(rule.CFA.Expression))
	default:
		return register(rule.CFA.Register).Plus(int64(rule.CFA.Offset)), rule.CFA.Register < f.abi.Frames.Registers
	}
}
