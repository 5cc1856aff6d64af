package usertypes

// A calling convention hands out registers and stack to the parameters in turn. Each processor has
// its own classifier, which says what a parameter of a type takes.
//
// The debug information does not always decide that: a type may be only declared, and a wide
// vector goes by the options that the code was built with. Such a parameter has no place, and
// neither has a later one that depends on what it may have taken.

import (
	"debug/dwarf"
	"debug/elf"

	"sonde/lang/probe"
	"sonde/usym/arch"
	"sonde/usym/debuginfo"
)

// word is the size of an address and of a general register.
const word = 8

// An abi is how one processor's programs pass arguments.
type abi struct {
	*arch.Arch
	classifier func(*allocator) classifier
	// namedByLLVM is a DW_AT_calling_convention that means the platform's own.
	namedByLLVM int
	// isHomeSlot reports whether some other convention has the callee keep its own copy of a
	// parameter at an offset from the stack pointer.
	isHomeSlot func(offset int64, position int) bool
	// annotate fills in what only this convention knows of a plain value. It may be nil.
	annotate func(*Binary, *parameter)
	// clangWithEpilogueRules is the first version whose unwind rules hold in an epilogue.
	clangWithEpilogueRules int
	// gccMiscountsFrames is set if GCC's lists have wrong offsets in a function that finds its frame by the frame pointer.
	gccMiscountsFrames bool
}

var abis = map[elf.Machine]*abi{elf.EM_X86_64: x86ABI, elf.EM_AARCH64: arm64ABI}

// A classifier takes from an allocator what C's convention gives to each parameter.
type classifier interface {
	// takeResult sets a register aside if the caller passes the address of the result in one.
	takeResult(of *debuginfo.Entry)
	// take returns nil if the place is not known.
	take(parameter) []debuginfo.Piece
}

// isStandard takes a function's DW_AT_calling_convention.
func (a *abi) isStandard(convention int) bool {
	const unstated, normal = 0, 1
	return convention == unstated || convention == normal || convention == a.namedByLLVM
}

// byConvention returns the place of each parameter on entry. It is nil where that is not known. spare has the registers that carry none.
func (f *frame) byConvention(parameters []parameter) (places [][]debuginfo.Piece, spare []arch.Register) {
	a := &allocator{Binary: f.Binary, compiler: f.compiler, supply: newSupply(f.abi.Calls.C)}
	c := f.abi.classifier(a)
	c.takeResult(underlying(f.function.Type()))
	places = make([][]debuginfo.Piece, len(parameters))
	for i, p := range parameters {
		places[i] = c.take(p)
		if f.isPromoted(p) {
			places[i] = nil // It takes what a float would, but has a double's bits.
		}
	}
	if a.lostIntegers {
		return places, nil
	}
	return places, a.integers
}

// isPromoted recognises a float of a C function that is defined in the old style.
func (f *frame) isPromoted(p parameter) bool {
	return p.of != nil && number(p.of, dwarf.AttrEncoding) == encodingFloat && p.size == 4 &&
		!f.compiler.isCPlusPlus && !f.function.Origin(dwarf.AttrPrototyped).Has(dwarf.AttrPrototyped)
}

// A supply is what is left of a convention's registers and stack as parameters are given their places.
type supply struct {
	integers []arch.Register
	vectors  int
	// stack is the number of bytes that have been taken, from the offset firstOnStack.
	stack, firstOnStack int
}

func newSupply(c arch.Convention) supply {
	return supply{integers: c.Integers, vectors: c.Vectors, firstOnStack: c.FirstOnStack}
}

func (s *supply) has(integers, vectors int) bool {
	return integers <= len(s.integers) && vectors <= s.vectors
}

func (s *supply) nextInteger() (r arch.Register) {
	r, s.integers = s.integers[0], s.integers[1:]
	return r
}

// push returns the next place on the stack, as an offset from the stack pointer on entry.
func (s *supply) push(size, align int) int64 {
	start := roundUp(s.stack, align)
	s.stack = start + size
	return int64(s.firstOnStack + start)
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// An allocator is the supply of C's convention, of which track may be lost.
type allocator struct {
	*Binary
	compiler compiler
	supply
	lostIntegers, lostVectors, lostStack bool
}

// A doubt says what a parameter of unknown class may have taken.
type doubt uint8

const (
	certain doubt = iota
	vectorsOrStack
	anything
)

// lose passes over a parameter of unknown class.
func (a *allocator) lose(d doubt) {
	a.lostIntegers, a.lostVectors, a.lostStack = a.lostIntegers || d == anything, true, true
}

// knowsNext reports whether it is known which registers a parameter would get. If not, it may have taken those or the stack.
func (a *allocator) knowsNext(integers, vectors int) bool {
	if (integers == 0 || !a.lostIntegers) && (vectors == 0 || !a.lostVectors) {
		return true
	}
	a.lostIntegers, a.lostVectors, a.lostStack = a.lostIntegers || integers > 0, a.lostVectors || vectors > 0, true
	return false
}

func (a *allocator) nextVector() arch.Register {
	taken := a.abi.Calls.C.Vectors - a.vectors
	a.vectors--
	return a.abi.Calls.FirstVector + arch.Register(taken)
}

func (a *allocator) onStack(size, align int) []debuginfo.Piece {
	offset := a.push(size, align)
	if a.lostStack {
		return nil
	}
	return []debuginfo.Piece{{Size: size, InMemory: true, Term: register(a.sp()).Plus(offset)}}
}

func (b *Binary) sp() arch.Register { return b.abi.Frames.SP }

// fromStackPointer is the location at an offset from the stack pointer.
func (b *Binary) fromStackPointer(offset int64) probe.Location {
	return probe.Location{Storage: probe.InMemory, Register: b.abi.Calls.Names[b.sp()], Offset: offset}
}
