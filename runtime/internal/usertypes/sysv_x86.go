package usertypes

// The System V ABI, section 3.2.3: each eight bytes of a parameter get a class, which picks their
// kind of register. A parameter goes on the stack, whole, if it is large or oddly laid out, or if
// too few registers are left.

import (
	"debug/dwarf"
	"slices"
	"strings"

	"sonde/usym/arch"
	"sonde/usym/debuginfo"
)

const widestVector = 64

// sysV is the convention of C on x86-64.
type sysV struct{ *allocator }

var x86ABI = &abi{
	Arch: arch.X86, namedByLLVM: 0xc2, isHomeSlot: isMicrosoftHome,
	classifier: func(a *allocator) classifier { return sysV{a} },
}

// isMicrosoftHome reports whether Microsoft's convention has the callee keep its own copy of a parameter at an offset from the stack pointer.
func isMicrosoftHome(offset int64, position int) bool {
	slot := int(offset/word) - 1
	return slot < 4 && (slot == position || slot == position+1) // The result's address may come first.
}

type class uint8

const (
	noClass class = iota
	integer
	sse
	sseUp
	x87
	x87Up
	memory
)

// A shape is how a type is passed.
type shape struct {
	// classes has one for each word. It is just memory for what goes on the stack.
	classes []class
	doubt   doubt
	steps   int
}

func (s *shape) count(c class) (n int) {
	for _, each := range s.classes {
		if each == c {
			n++
		}
	}
	return n
}

func (s sysV) takeResult(of *debuginfo.Entry) {
	if of == nil {
		return
	}
	size, copying := s.convert(of, 0).Size, s.copying(of, 0)
	shape := s.classify(of, size)
	isComplex := number(of, dwarf.AttrEncoding) == encodingComplex
	switch {
	case isComplex && size > 2*word && strings.Contains(of.Name(), "long double"): // It comes back in two x87 registers.
	case copying == byAddress:
		s.nextInteger()
	case copying == unknownCopying, shape.doubt != certain, isComplex && size > 2*word:
		s.lostIntegers = true
	case shape.count(memory) > 0:
		s.nextInteger()
	}
}

func (s sysV) take(p parameter) []debuginfo.Piece {
	shape, align := shape{classes: []class{integer}}, word
	switch p.copying {
	case unknownCopying:
		shape.doubt = anything
	case byValue:
		shape, align = s.classify(p.of, p.size), max(word, s.alignment(p.of, 0))
	}
	integers, vectors := shape.count(integer), shape.count(sse)
	// Clang before 18 splits an __int128 between the last register and the stack, and does not align one there.
	if s.compiler.clang > 0 && s.compiler.clang < 18 && !isComposite(p.of) && integers == 2 && align > word && (len(s.integers) < 2 || s.lostIntegers) {
		if align = word; len(s.integers) > 0 {
			shape.doubt = anything
		}
	}
	switch {
	case shape.doubt != certain:
		s.lose(shape.doubt)
		return nil
	case shape.count(memory)+shape.count(x87) > 0, !s.has(integers, vectors):
		return s.onStack(p.size, align)
	case !s.knowsNext(integers, vectors):
		return nil
	}
	pieces := []debuginfo.Piece{}
	for i, c := range shape.classes {
		piece := debuginfo.Piece{Offset: i * word, Size: min(word, p.size-i*word)}
		switch c {
		case integer:
			piece.Term = register(s.nextInteger())
		case sse:
			piece.Term = register(s.nextVector())
		default:
			continue
		}
		pieces = append(pieces, piece)
	}
	return pieces
}

func (s sysV) classify(of *debuginfo.Entry, size int) shape {
	if size > widestVector {
		return shape{classes: []class{memory}}
	}
	shape := shape{classes: make([]class, roundUp(size, word)/word), steps: maxShapeSteps}
	s.walk(&shape, of, 0)
	if size > 2*word && shape.count(noClass) == len(shape.classes) { // GCC passes nothing, however large.
		shape.doubt = max(shape.doubt, vectorsOrStack)
	}
	if i := slices.Index(shape.classes, x87Up); size > 2*word || i >= 0 && shape.classes[0] != x87 {
		shape.classes = []class{memory}
	}
	if i := slices.Index(shape.classes, sseUp); i > 0 && shape.classes[i-1] != sse {
		shape.classes[i] = sse
	}
	return shape
}

// mark merges a class into the words that some bytes touch.
func (s *shape) mark(offset, size int, c class) {
	for i := offset / word; i < len(s.classes) && i*word < offset+size; i++ {
		switch old := s.classes[i]; {
		case old == c, old == noClass:
			s.classes[i] = c
		case old == memory, c == memory:
			s.classes[i] = memory
		case old == integer, c == integer:
			s.classes[i] = integer
		case old >= x87, c >= x87:
			s.classes[i] = memory
		default:
			s.classes[i] = sse
		}
	}
}

// walk adds the value at an offset in a parameter.
func (s sysV) walk(shape *shape, e *debuginfo.Entry, offset int) {
	if e, shape.steps = underlying(e), shape.steps-1; e == nil || shape.steps < 0 {
		shape.doubt = anything
		return
	}
	size := s.convert(e, 0).Size
	// GCC minds only whether each number is aligned.
	if isWhole := !isComposite(e) && (e.Tag != dwarf.TagArrayType || isVector(e)); (isWhole || !s.compiler.isGCC) && offset%s.alignment(e, 0) != 0 {
		shape.mark(offset, max(size, 1), memory)
	}
	switch {
	case isComposite(e):
		s.walkMembers(shape, s.definition(e), offset)
	case isVector(e):
		shape.addVector(offset, size, lengths(e))
	case e.Tag == dwarf.TagArrayType:
		if size == 0 && len(shape.classes) <= 2 { // The compilers differ over a flexible array.
			shape.doubt = anything
		}
		for at, step := 0, max(s.convert(e.Type(), 0).Size, 1); at < size && shape.steps >= 0; at += step {
			s.walk(shape, e.Type(), offset+at)
		}
	case e.Tag == dwarf.TagUnspecifiedType && !s.compiler.isGCC: // Clang's versions differ over nullptr_t.
		shape.doubt = anything
	case e.Tag == dwarf.TagBaseType:
		s.addNumber(shape, e, offset, size)
	default:
		shape.mark(offset, size, integer)
	}
}

func (s sysV) walkMembers(shape *shape, e *debuginfo.Entry, offset int) {
	if e.Has(dwarf.AttrDeclaration) {
		shape.doubt = anything
	}
	for _, member := range parts(e) {
		if f := s.placeOf(member); f.Bits > 0 {
			shape.mark(offset+f.Offset, (f.BitOffset+f.Bits+7)/8, integer)
		} else {
			s.walk(shape, member.Type(), offset+f.Offset)
		}
	}
}

func (s *shape) addVector(offset, size int, lengths []int) {
	switch {
	case size < word || slices.Equal(lengths, []int{1}): // The compilers differ.
		s.doubt = anything
	case size > 2*word && size == word*len(s.classes): // It is in a register only in code that is built for AVX.
		s.doubt = max(s.doubt, vectorsOrStack)
	}
	s.mark(offset, word, sse)
	s.mark(offset+word, size-word, sseUp)
}

func (s sysV) addNumber(shape *shape, e *debuginfo.Entry, offset, size int) {
	name, encoding := e.Name(), number(e, dwarf.AttrEncoding)
	switch {
	case strings.Contains(name, "_BitInt"), strings.Contains(name, "_ExtInt"):
		shape.doubt = anything
	case encoding != encodingFloat && encoding != encodingComplex && encoding != encodingDecimal:
		shape.mark(offset, size, integer)
	case size <= word, encoding == encodingComplex:
		shape.mark(offset, size, sse)
	case name == "long double", name == "_Float64x", name == "__float80":
		shape.mark(offset, word, x87)
		shape.mark(offset+word, word, x87Up)
	case !s.compiler.isGCC: // Clang's versions differ over __float128.
		shape.doubt = anything
	default:
		shape.addVector(offset, size, nil)
	}
}
