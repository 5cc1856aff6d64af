package usertypes

// The AAPCS64, "Parameter passing rules". A parameter that is one to four floats or short vectors, all
// alike, takes as many vector registers. Any other of up to two words takes general registers, from an even one
// if it is aligned to 16 bytes. A larger one is copied, and its address is passed. A parameter that finds too
// few registers goes on the stack, whole, and no later one takes those that were left.

import (
	"debug/dwarf"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/debuginfo"
)

// aapcs is the convention of C on arm64.
type aapcs struct{ *allocator }

var arm64ABI = &abi{
	Arch: arch.ARM64, clangWithEpilogueRules: 15, gccMiscountsFrames: true,
	isHomeSlot: func(int64, int) bool { return false },
	annotate: func(b *Binary, p *parameter) {
		p.laneSize = b.lanesOf(p.of, 0).size
		p.indirect = p.size > 2*word && p.laneSize == 0
	},
	classifier: func(a *allocator) classifier { return aapcs{a} },
}

// The address of a large result is in x8, which carries no parameter.
func (aapcs) takeResult(*debuginfo.Entry) {}

func (a aapcs) take(p parameter) []debuginfo.Piece {
	switch {
	case p.copying == byAddress:
		return a.inIntegers(word, word)
	case p.copying == unknownCopying, a.isDisputed(p):
		a.lose(anything)
		return nil
	case p.indirect:
		pointer := a.inIntegers(word, word)
		if pointer == nil {
			return nil
		}
		return []debuginfo.Piece{{Size: p.size, InMemory: true, Term: valueOf(pointer[0])}}
	}
	align := a.alignment(p.of, 0)
	if isComposite(p.of) {
		align = a.alignmentOfMembers(a.definition(p.of), 0)
	}
	align = min(max(align, word), 2*word)
	if l := a.lanesOf(p.of, 0); l.count > 0 {
		return a.inVectors(l, align)
	}
	return a.inIntegers(p.size, align)
}

// isDisputed recognises what compilers, or their versions, pass in different ways.
func (a aapcs) isDisputed(p parameter) bool {
	if isComposite(p.of) { // Clang has given one register to a class without data, however large.
		return !a.compiler.isGCC && p.size > word && a.isEmpty(p.of, 0)
	}
	return isVector(p.of) && p.size < word
}

func (b *Binary) isEmpty(e *debuginfo.Entry, depth int) bool {
	if e = underlying(e); e != nil && e.Tag == dwarf.TagArrayType {
		e = underlying(e.Type())
	}
	const deepest = 4
	return isComposite(e) && (depth == deepest ||
		!slices.ContainsFunc(parts(b.definition(e)), func(part *debuginfo.Entry) bool { return !b.isEmpty(part.Type(), depth+1) }))
}

func (a aapcs) inIntegers(size, align int) []debuginfo.Piece {
	words := roundUp(size, word) / word
	if words == 0 {
		return []debuginfo.Piece{}
	}
	if len(a.integers) > 0 && !a.knowsNext(words, 0) {
		return nil
	}
	if align > word && len(a.integers)%2 == 1 {
		a.nextInteger()
	}
	if !a.has(words, 0) {
		a.integers = nil
		return a.onStack(size, align)
	}
	var pieces []debuginfo.Piece
	for offset := 0; offset < size; offset += word {
		pieces = append(pieces, debuginfo.Piece{Offset: offset, Size: min(word, size-offset), Term: register(a.nextInteger())})
	}
	return pieces
}

func (a aapcs) inVectors(l lanes, align int) (pieces []debuginfo.Piece) {
	if a.vectors > 0 && !a.knowsNext(0, l.count) {
		return nil
	}
	if !a.has(0, l.count) {
		a.vectors = 0
		return a.onStack(l.count*l.size, align)
	}
	for i := range l.count {
		pieces = append(pieces, debuginfo.Piece{Offset: i * l.size, Size: l.size, Term: register(a.nextVector())})
	}
	return pieces
}

// lanes are the like parts of a type that vector registers can carry. A negative count means that it has other parts.
type lanes struct {
	count, size int
	areVectors  bool
}

const maxLanes = 4

var mixed = lanes{count: -1}

func (b *Binary) lanesOf(e *debuginfo.Entry, depth int) lanes {
	if e = underlying(e); e == nil || depth > maxDepth {
		return mixed
	}
	size, found := b.convert(e, 0).Size, mixed
	switch encoding := number(e, dwarf.AttrEncoding); {
	case isComposite(e):
		e = b.definition(e)
		found = remembered(b.lanes, e, mixed, func() lanes { return b.lanesOfMembers(e, depth) })
	case isVector(e):
		if size == word || size == 2*word {
			found = lanes{1, size, true}
		}
	case e.Tag == dwarf.TagArrayType:
		if element := b.lanesOf(e.Type(), depth+1); element.count > 0 && size > 0 {
			found = lanes{size / element.size, element.size, element.areVectors}
		}
	case encoding == encodingFloat, encoding == encodingDecimal:
		found = lanes{count: 1, size: size}
	case encoding == encodingComplex:
		found = lanes{count: 2, size: size / 2}
	}
	if found.count > maxLanes || found.count*found.size != size || found.count > 0 && size == 0 { // There must be no padding.
		return mixed
	}
	return found
}

func (b *Binary) lanesOfMembers(e *debuginfo.Entry, depth int) (all lanes) {
	for _, part := range parts(e) {
		if b.isEmpty(part.Type(), 0) && (part.Tag == dwarf.TagInheritance || e.Tag == dwarf.TagUnionType && !compilerOf(e).isGCC) {
			continue // It takes no room. GCC counts it in a union all the same.
		}
		l := b.lanesOf(part.Type(), depth+1)
		switch {
		case l.count == 0:
			continue
		case l.count < 0, all.count > 0 && (l.size != all.size || l.areVectors != all.areVectors):
			return mixed
		case e.Tag == dwarf.TagUnionType:
			l.count = max(l.count, all.count)
		default:
			l.count += all.count
		}
		all = l
	}
	return all
}
