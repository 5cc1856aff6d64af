package check

// This file puts together an argument that is spread over registers and memory. Some of its bytes
// may be nowhere. A struct is then a record of the fields that are there, and anything else is nil.

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// A partial is a record that stands for a struct in an argument.
type partial struct {
	arg   probe.Arg
	path  string
	whole *types.Type
}

// notePartial remembers the records within a gathered value, so that a field that they lack gets its reason.
func (g *group) notePartial(x checked.Expr, arg probe.Arg, path string, whole *types.Type) {
	if x.Type().View() != nil && len(x.Type().Fields()) < len(whole.Fields()) {
		g.partial[x] = partial{arg, path, whole}
	}
	if record, ok := x.(*checked.Compose); ok && record.T.Kind == types.Record {
		g.partial[x] = partial{arg, path, whole}
		for i, f := range record.T.Fields() {
			declared, _ := whole.Field(f.Name)
			g.notePartial(record.Parts[i], arg, path+"."+f.Name, declared.Type)
		}
	}
}

var termOperators = map[probe.Operator]checked.Op{
	probe.Add: checked.Add, probe.Subtract: checked.Sub, probe.Multiply: checked.Mul, probe.And: checked.And, probe.Or: checked.Or,
	probe.Xor: checked.Xor, probe.ShiftLeft: checked.Shl, probe.ShiftRight: checked.Shr, probe.ShiftRightSigned: checked.Shr,
	probe.Divide: checked.Div, probe.DivideSigned: checked.Div, probe.Remainder: checked.Mod, probe.LessSigned: checked.Lt, probe.Equal: checked.Eq,
}

func (c *checker) term(t probe.Term, at diag.Span) checked.Expr {
	switch t.Op {
	case probe.Constant:
		return word(uint64(t.N), at)
	case probe.NearProbe:
		return arithmetic(checked.Add, intrinsic(checked.FuncAddress, types.Uint64, at), word(uint64(t.N), at), types.Uint64, at)
	case probe.ProgramStart:
		return arithmetic(checked.Add, c.member(c.addressSpace(at), "start_code", at), word(uint64(t.N), at), types.Uint64, at)
	case probe.ThreadPointer:
		return intrinsic(checked.ThreadPointer, types.Uint64, at)
	case probe.AtEntry:
		return c.atEntry(c.register(t.Register, at))
	case probe.Register:
		return c.register(t.Register, at)
	case probe.Load:
		return asWord(load(c.term(t.Operands[0], at), 0, types.Integer(int(t.N), false), types.User, at))
	}
	op, in := termOperators[t.Op], types.Integer(8, t.Op == probe.ShiftRightSigned || t.Op == probe.DivideSigned || t.Op == probe.LessSigned)
	x, y := scalarAs(c.term(t.Operands[0], at), in), scalarAs(c.term(t.Operands[1], at), in)
	switch op {
	case checked.Div, checked.Mod:
		return asWord(division(op, x, y, in, at))
	case checked.Lt, checked.Eq:
		return asWord(compare(op, x, y, at))
	}
	return asWord(arithmetic(op, x, y, in, at))
}

// gather builds the value at an offset in the argument.
func (c *checker) gather(pieces []probe.Piece, offset int, t *types.Type, at diag.Span) checked.Expr {
	switch {
	case t.Size == 0, isEmptyStruct(t):
		return zero(t, at)
	case len(pieces) == 0:
		return nil
	case t.View() != nil && c.coversView(pieces, offset, t.View(), at):
		t = withFieldsIn(pieces, offset, t)
	case t.View().Is(types.Choice):
		return nil
	case t.Kind == types.Struct && (hasPlainFields(t) || !isCovered(pieces, offset, t)):
		return c.gatherFields(pieces, offset, t, at)
	case !isCovered(pieces, offset, t):
		return nil
	case t.IsScalar():
		return scalarAs(c.gatherWord(pieces, offset, t.Size, at), t)
	}
	var words []checked.Expr
	for start := 0; start < t.Size; start += 8 {
		words = append(words, c.gatherWord(pieces, offset+start, min(8, t.Size-start), at))
	}
	return reinterpret(compose(nil, words, at), t)
}

func (c *checker) gatherFields(pieces []probe.Piece, offset int, t *types.Type, at diag.Span) checked.Expr {
	c.spend(len(t.Fields()), at) // A traced file's struct may contain itself.
	if c.depth++; c.depth > maxDepth {
		panic(overLimit{diag.Errorf(at, "'%s' is nested deeper than the limit of %d", t, maxDepth)})
	}
	defer func() { c.depth-- }()
	names, parts, isWhole := []string{}, []checked.Expr{}, hasPlainFields(t)
	for _, f := range t.Fields() {
		var part checked.Expr
		if start, size := offset+f.Offset, bytesOfBits(f); f.Bits == 0 {
			part = c.gather(pieces, start, f.Type, at)
		} else if size <= 8 && f.Type.IsScalar() && hasBytes(pieces, start, size) {
			part = bitsOf(c.gatherWord(pieces, start, size, at), f, at)
		}
		if isWhole = isWhole && part != nil && part.Type().Kind == f.Type.Kind && len(part.Type().Fields()) == len(f.Type.Fields()); part != nil {
			names, parts = append(names, f.Name), append(parts, part)
		}
	}
	switch {
	case isWhole:
		return &checked.Compose{Typed: typed(t, at), Parts: parts}
	case len(parts) == 0:
		return nil
	}
	for i, part := range parts {
		parts[i] = c.asText(part)
	}
	return compose(names, parts, at)
}

// coversView reports whether the pieces have all that a view looks at. That leaves out a capacity, and the variants that a constant tag does not pick.
func (c *checker) coversView(pieces []probe.Piece, offset int, view *types.View, at diag.Span) bool {
	needed, variants := []types.Field{view.Address, view.Length, view.Tag}, view.Variants
	if view.Short != nil {
		needed = append(needed, view.Short.Characters)
	}
	if tag := view.Tag; tag.Type != nil && hasBytes(pieces, offset+tag.Offset, tag.Type.Size) {
		if value, known := constantOf(scalarAs(c.gatherWord(pieces, offset+tag.Offset, tag.Type.Size, at), tag.Type)); known {
			variants = variants[view.Variant(value):min(view.Variant(value)+1, len(variants))]
		}
	}
	for _, v := range variants {
		needed = append(needed, v.Payload)
	}
	return !slices.ContainsFunc(needed, func(f types.Field) bool {
		if f.Type == nil {
			return false
		}
		if c.spend(1, at); f.Type.View() != nil && f.Type.View() != view {
			return !c.coversView(pieces, offset+f.Offset, f.Type.View(), at)
		}
		return !isCovered(pieces, offset+f.Offset, f.Type)
	})
}

// withFieldsIn returns a struct like t, with only the fields that the pieces have.
func withFieldsIn(pieces []probe.Piece, offset int, t *types.Type) *types.Type {
	fields := slices.DeleteFunc(slices.Clone(t.Fields()), func(f types.Field) bool { return !isCovered(pieces, offset+f.Offset, f.Type) })
	if len(fields) == len(t.Fields()) {
		return t
	}
	return types.StructOf(t.Name, t.Size, func() []types.Field { return fields }).Viewed(t.View)
}

// gatherWord returns a word whose lowest size bytes are those at an offset.
func (c *checker) gatherWord(pieces []probe.Piece, offset, size int, at diag.Span) checked.Expr {
	apply := func(op checked.Op, x checked.Expr, n uint64) checked.Expr {
		if n == 0 {
			return x
		}
		return arithmetic(op, x, word(n, at), types.Uint64, at)
	}
	var sum checked.Expr
	for _, piece := range pieces {
		start, end := max(offset, piece.Offset), min(offset+size, piece.Offset+piece.Size)
		if start >= end {
			continue
		}
		x := apply(checked.Shr, c.term(piece.Value, at), uint64(8*(start-piece.Offset)))
		if end < offset+size {
			x = apply(checked.And, x, 1<<(8*(end-start))-1)
		}
		if x = apply(checked.Shl, x, uint64(8*(start-offset))); sum != nil {
			x = arithmetic(checked.Or, sum, x, types.Uint64, at)
		}
		sum = x
	}
	if sum == nil {
		return word(0, at)
	}
	return asWord(sum)
}

// hasPlainFields is false for a struct with bitfields, or with fields that overlap.
func hasPlainFields(t *types.Type) bool {
	end := 0
	for _, f := range t.Fields() {
		if f.Bits != 0 || f.Offset < end {
			return false
		}
		end = f.Offset + f.Type.Size
	}
	return end <= t.Size
}

// isCovered reports whether the pieces have all of a value but its padding.
func isCovered(pieces []probe.Piece, offset int, t *types.Type) bool {
	steps := 4096
	var covered func(offset int, t *types.Type) bool
	covered = func(offset int, t *types.Type) bool {
		if steps--; steps < 0 {
			return false
		}
		switch t.Kind {
		case types.Array:
			for i := range t.Len {
				if !covered(offset+i*t.Elem.Size, t.Elem) {
					return false
				}
			}
			return true
		case types.Struct:
			if view := t.View(); view.Is(types.Choice) {
				return (view.Tag.Type == nil || covered(offset+view.Tag.Offset, view.Tag.Type)) && !slices.ContainsFunc(view.Variants, func(v types.Variant) bool {
					return v.Payload.Type != nil && !covered(offset+v.Payload.Offset, v.Payload.Type)
				})
			}
			return !slices.ContainsFunc(t.Fields(), func(f types.Field) bool {
				return f.Bits == 0 && !covered(offset+f.Offset, f.Type) || f.Bits != 0 && !hasBytes(pieces, offset+f.Offset, bytesOfBits(f))
			})
		}
		return hasBytes(pieces, offset, t.Size)
	}
	return t.Size <= steps && covered(offset, t)
}

func hasBytes(pieces []probe.Piece, offset, size int) bool {
	for at := offset; at < offset+size; at++ {
		if !slices.ContainsFunc(pieces, func(p probe.Piece) bool { return p.Offset <= at && at < p.Offset+p.Size }) {
			return false
		}
	}
	return true
}
