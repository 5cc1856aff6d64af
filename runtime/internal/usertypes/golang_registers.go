package usertypes

// Go gives each number within a parameter a register of its own. A parameter goes on the stack,
// whole, if the registers that are left are too few, or if it has an array of several elements.

import (
	"debug/dwarf"
	"fmt"
	"slices"

	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/usym/debuginfo"
)

// convention is what is left of the registers and the stack as parameters are given their places.
type convention struct {
	integers []string
	vectors  int
	stack    int
}

// push gives a parameter the next place on the stack.
func (c *convention) push(size, align int) probe.Location {
	start := roundUp(c.stack, align)
	c.stack = start + size
	return probe.Location{Storage: probe.InMemory, Register: "sp", Offset: int64(word + start)}
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// GoSignature is Signature for the entry of a Go function that takes registers. Its callers keep so many bytes for its
// arguments and results. That number shows whether the debug information has them all: older compilers leave out blank ones.
func (b *Binary) GoSignature(address uint64, argumentBytes int) (signature probe.Signature, err error) {
	function, err := b.function(address)
	if err != nil {
		return signature, err
	}
	in := convention{integers: []string{"ax", "bx", "cx", "di", "si", "r8", "r9", "r10", "r11"}, vectors: 15}
	out, spills := in, convention{}
	registers, shifted := in.integers, false
	for _, p := range b.goParameters(function) {
		if p.Location = in.assignInGo(p.shape, p.Type.Size); p.Storage == probe.InPieces {
			spills.push(p.Type.Size, p.shape.align)
		}
		if p.Storage == probe.InPieces && p.shape.vectors > 0 {
			p.Err = errInVectors
		}
		if isNamed(p.Name) {
			signature.Args, shifted = append(signature.Args, p.Arg), shifted || comesLater(function, p.Arg, registers)
		}
	}
	for _, p := range goResults(function) {
		out.assignInGo(b.shapeOf(p), b.convert(p.Type(), 0).Size)
	}
	if shifted || len(signature.Args) > 0 && roundUp(in.stack, word)+roundUp(out.stack, word)+roundUp(spills.stack, word) != roundUp(argumentBytes, word) {
		err = fmt.Errorf("the debug information of %s leaves out some of its parameters, so the others cannot be placed; use arg0, arg1 and so on", function.Name())
	}
	return signature, err
}

type goParameter struct {
	probe.Arg
	shape goShape
}

func (b *Binary) goParameters(function *debuginfo.Entry) (all []goParameter) {
	for _, p := range parameters(function) {
		all = append(all, goParameter{probe.Arg{Name: p.Name(), Type: b.convert(p.Type(), 0)}, b.shapeOf(p)})
	}
	if i := dictionaryPlace(function.Name()); i >= 0 && i <= len(all) {
		all = slices.Insert(all, i, goParameter{probe.Arg{Name: "_", Type: types.Uint64}, goShape{integers: []probe.Piece{{Size: word}}, align: word}})
	}
	return all
}

func (c *convention) assignInGo(shape goShape, size int) probe.Location {
	if shape.inMemory || size == 0 || len(shape.integers) > len(c.integers) || shape.vectors > c.vectors {
		return c.push(size, shape.align)
	}
	location := probe.Location{Storage: probe.InPieces, Pieces: slices.Clone(shape.integers)}
	for i := range location.Pieces {
		location.Pieces[i].Value = probe.Term{Op: probe.Register, Register: c.integers[i]}
	}
	c.integers, c.vectors = c.integers[len(shape.integers):], c.vectors-shape.vectors
	return location
}

// maxShapeSteps bounds the work on a type that is huge, or that contains itself.
const maxShapeSteps = 4096

// A goShape is what decides the place of a parameter.
type goShape struct {
	// integers are the numbers that take an integer register.
	integers []probe.Piece
	vectors  int
	align    int
	inMemory bool
	steps    int
}

func (b *Binary) shapeOf(parameter *debuginfo.Entry) goShape {
	shape := goShape{align: 1, steps: maxShapeSteps}
	b.measure(&shape, parameter.Type(), 0)
	return shape
}

// measure adds the value at an offset in a parameter.
func (b *Binary) measure(shape *goShape, e *debuginfo.Entry, offset int) {
	if shape.steps--; shape.steps < 0 {
		shape.inMemory = true
		return
	}
	e = underlying(e)
	size := b.convert(e, 0).Size
	switch {
	case e == nil:
	case isComposite(e):
		for _, member := range childrenWith(e, dwarf.TagMember) {
			b.measure(shape, member.Type(), offset+number(member, dwarf.AttrDataMemberLoc))
		}
	case e.Tag == dwarf.TagArrayType:
		before := *shape
		b.measure(shape, e.Type(), offset)
		if slices.Contains(lengths(e), 0) {
			shape.integers, shape.vectors, shape.inMemory = before.integers, before.vectors, before.inMemory
		} else if !slices.Equal(lengths(e), []int{1}) {
			shape.inMemory = true
		}
	case number(e, dwarf.AttrEncoding) == encodingComplex:
		shape.vectors, shape.align = shape.vectors+2, max(shape.align, size/2)
	case number(e, dwarf.AttrEncoding) == encodingFloat:
		shape.vectors, shape.align = shape.vectors+1, max(shape.align, size)
	default:
		shape.integers, shape.align = append(shape.integers, probe.Piece{Offset: offset, Size: min(size, word)}), max(shape.align, size)
	}
}
