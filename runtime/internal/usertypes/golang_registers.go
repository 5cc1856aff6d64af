package usertypes

// Go gives each number within a parameter a register of its own. A parameter goes on the stack,
// whole, if the registers that are left are too few, or if it has an array of several elements.

import (
	"cmp"
	"debug/dwarf"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/usym/debuginfo"
)

// GoSignature is Signature for the entry of a Go function that takes registers. Its callers keep so many bytes for its
// arguments and results. That number shows whether the debug information has them all: older compilers leave out blank ones.
func (b *Binary) GoSignature(address uint64, argumentBytes int) (signature probe.Signature, err error) {
	function, err := b.function(address)
	if err != nil {
		return signature, err
	}
	in, out, spills := newSupply(b.abi.Calls.Go), newSupply(b.abi.Calls.Go), supply{}
	shifted := false
	for _, p := range b.goParameters(function) {
		if p.Location = b.assignInGo(&in, p.shape, p.Type.Size); p.Storage == probe.InPieces {
			spills.push(p.Type.Size, p.shape.align)
		}
		if p.Storage == probe.InPieces && p.shape.vectors > 0 {
			p.Err = errInVectors
		}
		if isNamed(p.Name) {
			signature.Args, shifted = append(signature.Args, p.Arg), shifted || b.comesLater(function, p.Arg)
		}
	}
	for _, p := range goResults(function) {
		b.assignInGo(&out, b.shapeOf(p), b.convert(p.Type(), 0).Size)
	}
	if shifted || len(signature.Args) > 0 && roundUp(in.stack, word)+roundUp(out.stack, word)+roundUp(spills.stack, word) != roundUp(argumentBytes, word) {
		err = fmt.Errorf("the debug information of %s leaves out some of its parameters, so the others cannot be placed; use arg0, arg1 and so on", function.Name())
	}
	return signature, err
}

// GoResults is GoSignature for the results, as they lie just after the return.
func (b *Binary) GoResults(address uint64, argumentBytes int) (results probe.Signature, err error) {
	function, err := b.function(address)
	if err != nil {
		return results, err
	}
	if producer := function.Unit().Text(dwarf.AttrProducer); strings.Contains(producer, " go1.17") && !strings.Contains(producer, "-N") {
		return results, fmt.Errorf("results cannot be read in %s: when it optimises, Go 1.17 does not describe those in registers; use retval and reg()", function.Name())
	}
	in, out := newSupply(b.abi.Calls.Go), newSupply(b.abi.Calls.Go)
	for _, p := range b.goParameters(function) {
		b.assignInGo(&in, p.shape, p.Type.Size)
	}
	out.firstOnStack += roundUp(in.stack, word) - int(b.abi.Frames.Pushed())
	_, doubt := b.GoSignature(address, argumentBytes)
	for _, p := range goResults(function) {
		result, shape := probe.Arg{Name: resultName(p.Name()), Type: b.convert(p.Type(), 0)}, b.shapeOf(p)
		if result.Location = b.assignInGo(&out, shape, result.Type.Size); result.Storage != probe.InPieces {
			result.Err = doubt
		} else if shape.vectors > 0 {
			result.Err = errInVectors
		}
		results.Args = append(results.Args, result)
	}
	return results, nil
}

func resultName(name string) string {
	if !isNamed(name) {
		return ""
	}
	return name
}

// GoResultDeclarations is Declarations for the results.
func (b *Binary) GoResultDeclarations(address uint64, prefix string) (texts []string) {
	if function, _ := b.function(address); function != nil && inGo(function) {
		for i, p := range goResults(function) {
			texts = append(texts, goDeclaration(p, prefix+cmp.Or(resultName(p.Name()), strconv.Itoa(i))))
		}
	}
	return texts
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

func (b *Binary) assignInGo(s *supply, shape goShape, size int) probe.Location {
	if shape.inMemory || size == 0 || !s.has(len(shape.integers), shape.vectors) {
		return b.fromStackPointer(s.push(size, shape.align))
	}
	location := probe.Location{Storage: probe.InPieces, Pieces: slices.Clone(shape.integers)}
	for i := range location.Pieces {
		location.Pieces[i].Value = probe.Term{Op: probe.Register, Register: b.abi.Calls.Names[s.nextInteger()]}
	}
	s.vectors -= shape.vectors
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
