package check

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/types"
)

// merge returns the narrowest type that holds values of both a and b, or nil.
// It returns a itself whenever a will do, which is how a change is noticed.
func merge(a, b *types.Type) *types.Type {
	switch {
	case a == b:
		return a
	case a.Float || b.Float:
		return mergeFloats(a, b)
	case a.Kind == types.Int && b.Kind == types.Int:
		return mergeIntegers(a, b)
	case a.Kind == types.Int && b.Kind == types.Bool, a.Kind == types.Pointer && isNatural(b):
		return a
	case a.Kind == types.Bool && b.Kind == types.Int, isNatural(a) && b.Kind == types.Pointer:
		return b
	case a.Kind != b.Kind:
		return nil
	}
	switch a.Kind {
	case types.String, types.Buffer:
		if b.Size > a.Size {
			return b
		}
		return a
	case types.Pointer:
		return mergePointers(a, b)
	case types.Tuple, types.Record:
		return mergeFields(a, b)
	case types.Aggregate:
		if a.Aggregation != b.Aggregation {
			return nil
		}
		if b.Signed && !a.Signed {
			return b
		}
		return a
	}
	if !types.Equal(a, b) {
		return nil
	}
	return a
}

func mergeIntegers(a, b *types.Type) *types.Type {
	if !sameEnum(a.Enum, b.Enum) { // only values of one enum keep their names
		a, b = unnamed(a), unnamed(b)
	}
	size := max(a.Size, b.Size)
	switch {
	case isNatural(a) && isNatural(b) && a.Size == size:
		return a
	case isNatural(a) && isNatural(b):
		return b
	case isNatural(a):
		return resized(b, size, b.Signed)
	case isNatural(b):
		return resized(a, size, a.Signed)
	case a.Signed && !b.Signed:
		size = max(size, min(8, 2*b.Size))
	case b.Signed && !a.Signed:
		size = max(size, min(8, 2*a.Size))
	}
	merged := resized(a, size, a.Signed || b.Signed)
	if a.Space != b.Space {
		return merged.In(types.AnySpace)
	}
	return merged
}

func sameEnum(a, b *types.Enum) bool {
	return a == b || a != nil && b != nil && a.Name == b.Name && slices.Equal(a.Values, b.Values)
}

func unnamed(t *types.Type) *types.Type {
	if t.Enum == nil {
		return t
	}
	return types.Integer(t.Size, t.Signed)
}

// resized keeps the names of an enum's values.
func resized(t *types.Type, size int, signed bool) *types.Type {
	switch {
	case t.Size == size && t.Signed == signed:
		return t
	case t.Enum != nil:
		return types.EnumOf(t.Enum, size, signed)
	}
	return types.Integer(size, signed)
}

// mergePointers keeps the first type that says what is pointed to.
func mergePointers(a, b *types.Type) *types.Type {
	merged := a
	if a.Elem.Kind == types.Void && b.Elem.Kind != types.Void {
		merged = b
	}
	if a.Space != b.Space {
		return merged.In(types.AnySpace)
	}
	return merged
}

// counterpart returns the member of t that corresponds to the i-th of another tuple or record.
func counterpart(t *types.Type, i int, name string) int {
	if t.Kind == types.Tuple || t.Fields()[i].Name == name {
		return i
	}
	return slices.IndexFunc(t.Fields(), func(f types.Field) bool { return f.Name == name })
}

func mergeFields(a, b *types.Type) *types.Type {
	if len(a.Fields()) != len(b.Fields()) {
		return nil
	}
	fields, changed := slices.Clone(a.Fields()), false
	for i, f := range fields {
		j := counterpart(b, i, f.Name)
		if j < 0 {
			return nil
		}
		if fields[i].Type = merge(f.Type, b.Fields()[j].Type); fields[i].Type == nil {
			return nil
		}
		changed = changed || fields[i].Type != f.Type
	}
	if !changed {
		return a
	}
	return withFields(a, fields)
}

// withFields returns a tuple or record like t.
func withFields(t *types.Type, fields []types.Field) *types.Type {
	if t.Kind == types.Record {
		return types.RecordOf(fields...)
	}
	elems := make([]*types.Type, len(fields))
	for i, f := range fields {
		elems[i] = f.Type
	}
	return types.TupleOf(elems...)
}

// fitsFixed reports whether a value of type t may be stored where the type cannot widen. Integers may be cut.
func fitsFixed(fixed, t *types.Type) bool {
	switch {
	case merge(fixed, t) == nil:
		return false
	case fixed.Kind == types.Tuple || fixed.Kind == types.Record:
		for i, f := range fixed.Fields() {
			if !fitsFixed(f.Type, t.Fields()[counterpart(t, i, f.Name)].Type) {
				return false
			}
		}
		return true
	}
	return fixed.Kind == types.Int && t.Kind != types.Pointer || fixed.Kind == merge(fixed, t).Kind && t.Size <= fixed.Size
}

// convert makes an implicit conversion explicit. t must have come from merging with the type of x.
func (c *checker) convert(x checked.Expr, t *types.Type) checked.Expr {
	switch {
	case isInvalid(x) || x.Type() == t:
		return x
	case t.Float:
		if converted := asFloat(x, t); converted != nil {
			return converted
		}
		return c.wrong(x.Span(), "Type mismatch: only a constant can be converted from %s to %s", x.Type(), t)
	case t.IsScalar():
		return scalarAs(x, t)
	case t.Kind == types.Tuple || t.Kind == types.Record:
		return c.convertFields(x, t)
	case types.Equal(x.Type(), t):
		return x
	}
	return reinterpret(x, t)
}

func (c *checker) convertFields(x checked.Expr, t *types.Type) checked.Expr {
	from := x.Type()
	if types.Equal(from, t) {
		return x
	}
	compose := func(member func(j int) checked.Expr) checked.Expr {
		composed := &checked.Compose{Typed: typed(t, x.Span())}
		for i, f := range t.Fields() {
			composed.Parts = append(composed.Parts, c.convert(member(counterpart(from, i, f.Name)), f.Type))
		}
		return composed
	}
	inOrder := slices.EqualFunc(from.Fields(), t.Fields(), func(a, b types.Field) bool { return a.Name == b.Name })
	if literal, ok := x.(*checked.Compose); ok && inOrder {
		return compose(func(j int) checked.Expr { return literal.Parts[j] })
	}
	return c.reuse(x, func(x checked.Expr) checked.Expr {
		return compose(func(j int) checked.Expr { return c.part(x, from.Fields()[j].Offset, from.Fields()[j].Type, x.Span()) })
	})
}

// truth converts x to a bool, or returns nil if it has no truth value.
func truth(x checked.Expr) checked.Expr {
	switch t := x.Type(); t.Kind {
	case types.Bool, types.Invalid:
		return x
	case types.Int, types.Pointer:
		if t.Float {
			return truth(magnitude(x))
		}
		return compare(checked.Ne, x, zero(t, x.Span()), x.Span())
	case types.String:
		return truth(reinterpret(x, types.Uint8))
	}
	return nil
}

// terminated drops whatever follows the text in the C strings of a key, so that equal keys have equal bytes.
func terminated(x checked.Expr) checked.Expr {
	switch x := x.(type) {
	case *checked.Load:
		if x.T.Kind == types.String {
			return readString(addressOf(x), x.Space, x.T.Size, nil)
		}
	case *checked.Bytes:
		if s, ok := textOf(x); ok {
			return &checked.Bytes{Typed: x.Typed, Data: s}
		}
	case *checked.Compose:
		clean := &checked.Compose{Typed: x.Typed}
		for _, part := range x.Parts {
			clean.Parts = append(clean.Parts, terminated(part))
		}
		return clean
	}
	return x
}
