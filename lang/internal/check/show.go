package check

// show makes a value that stands alone, to be printed, compared or used as a key. Each part that has a view
// is replaced by what it stands for, which is read from the program there and then. All other bytes are zero, so
// values that are equal in their language have equal bytes.
//
// The result has a fixed size. So a list keeps only its first elements, each of which has less room than the
// list had, and a pointer is not followed into a type that is already being shown.

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/types"
)

const (
	// listElements is how many a list keeps of those that must be read one by one. Of others it keeps max_strlen bytes.
	listElements = 16
	maxListBytes = 16 << 10
	// leastRoom is the bytes that a string keeps, however deep it lies.
	leastRoom = 32
	// maxFollowed bounds a chain of pointers.
	maxFollowed = 3
)

// A room bounds one part of a value that is shown.
type room struct {
	bytes, elements, followed int
	around                    []*types.Type
}

func (r room) ofElement() room {
	r.bytes, r.elements = min(r.bytes, max(r.bytes/8, leastRoom)), r.elements/4
	return r
}

func (r room) reaches(t *types.Type) bool {
	return r.followed < maxFollowed && t.Size > 0 && t.Size <= maxListBytes && !slices.Contains(r.around, t)
}

// hasViews reports whether showing changes a value of the type.
func (c *checker) hasViews(t *types.Type) bool {
	switch t.Kind {
	case types.Pointer:
		return t.Link == types.Box || isReferenceToView(t)
	case types.Array:
		return t.Len > 0 && c.hasViews(t.Elem)
	case types.Struct, types.Tuple, types.Record:
		if _, known := c.withViews[t]; !known {
			c.withViews[t] = false // A traced file's struct may contain itself.
			c.withViews[t] = t.View() != nil || slices.ContainsFunc(t.Fields(), func(f types.Field) bool { return c.hasViews(f.Type) && !isInUnion(f, t) })
		}
		return c.withViews[t]
	}
	return false
}

// isInUnion reports whether a field's bytes may be another's.
func isInUnion(f types.Field, t *types.Type) bool {
	return slices.ContainsFunc(t.Fields(), func(g types.Field) bool {
		return g != f && g.Bits == 0 && g.Offset < f.Offset+f.Type.Size && f.Offset < g.Offset+g.Type.Size && !isEmptyStruct(g.Type)
	})
}

// isEmptyStruct holds for a class without data, whose one byte C++ may lay over a neighbour.
func isEmptyStruct(t *types.Type) bool {
	return t.Kind == types.Struct && len(t.Fields()) == 0 && t.View() == nil
}

func (c *checker) show(x checked.Expr) checked.Expr {
	return c.onEntry(x, func(x checked.Expr) checked.Expr {
		if !c.requireViews(x) {
			return invalid
		}
		if !c.hasViews(x.Type()) {
			return x
		}
		return c.showIn(x, room{bytes: c.config.MaxStrlen, elements: listElements})
	})
}

// requireViews refuses a string or the like of which only some fields can be read, alone or in one of the script's tuples.
func (c *checker) requireViews(x checked.Expr) bool {
	if kept, ok := x.(*checked.AtEntry); ok {
		x = kept.X
	}
	if p, isPartial := c.group.partial[x]; isPartial {
		return p.whole.View() == nil || x.Type().View() != nil || !isInvalid(c.unreadable(p.arg, p.path, x.Span()))
	}
	tuple, ok := x.(*checked.Compose)
	return !ok || tuple.T.Kind != types.Tuple || !slices.ContainsFunc(tuple.Parts, func(part checked.Expr) bool { return !c.requireViews(part) })
}

func composeStruct(name string, names []string, parts ...checked.Expr) *checked.Compose {
	fields := make([]types.Field, len(parts))
	for i, part := range parts {
		fields[i] = types.Field{Name: names[i], Type: part.Type()}
	}
	composed := &checked.Compose{Typed: checked.Typed{T: types.LaidOutStruct(name, fields...)}, Parts: parts}
	if len(parts) > 0 {
		composed.At = parts[0].Span()
	}
	return composed
}

func (c *checker) showIn(x checked.Expr, r room) checked.Expr {
	if kept, ok := x.(*checked.AtEntry); ok {
		return c.atEntry(c.showIn(kept.X, r))
	}
	t, at := x.Type(), x.Span()
	if c.spend(1+t.Size/MaxNodes, at); slices.Contains(r.around, t) {
		return x
	}
	r.around = append(slices.Clip(r.around), t)
	switch view := t.View(); {
	case t.Kind == types.Pointer && c.hasViews(t):
		return c.showTarget(x, r)
	case t.Kind == types.Array && c.hasViews(t):
		return c.reuse(x, func(x checked.Expr) checked.Expr {
			return c.listOf(t.String(), word(uint64(t.Len), at), min(t.Len, r.elements), r, func(i int) checked.Expr { return c.part(x, i*t.Elem.Size, t.Elem, at) })
		})
	case view != nil:
		return c.showView(x, view, r)
	case t.Kind == types.Struct && len(t.Fields()) > 0, t.Kind == types.Tuple, t.Kind == types.Record:
		return c.rebuilt(x, func(part checked.Expr, f types.Field) checked.Expr {
			if isInUnion(f, t) {
				return part
			}
			return c.showIn(part, r)
		})
	case t.Kind == types.Struct:
		return zero(t, at)
	}
	return x
}

func (c *checker) showView(x checked.Expr, view *types.View, r room) checked.Expr {
	switch view.Kind {
	case types.Text:
		return c.textIn(x, nil, c.stringIn(r))
	case types.Sequence:
		return c.showSequence(x, r)
	case types.Handle:
		if view.ShowsTarget {
			return c.showTarget(c.pointerIn(x), r)
		}
		return c.pointerIn(x)
	case types.Choice:
		return c.showChoice(x, r)
	case types.Interface:
		return c.typeName(x, c.stringIn(r))
	case types.Kept:
		return c.fieldOf(x, view.Contents, x.Span())
	}
	return x
}

func (c *checker) stringIn(r room) *types.Type {
	t := types.StringOf(r.bytes)
	t.Clipped = r.bytes < c.config.MaxStrlen
	return t
}

func (c *checker) showTarget(pointer checked.Expr, r room) checked.Expr {
	if !r.reaches(pointer.Type().Elem) {
		return scalarAs(pointer, pointer.Type().Linked(types.PlainPointer))
	}
	r.followed++
	return c.showIn(c.dereference(pointer, pointer.Span()), r)
}

// rebuilt returns a struct, a tuple or a record like x, of what becomes of each of its fields.
func (c *checker) rebuilt(x checked.Expr, change func(part checked.Expr, f types.Field) checked.Expr) checked.Expr {
	t, at := x.Type(), x.Span()
	build := func(partOf func(i int) checked.Expr) checked.Expr {
		var names []string
		var parts []checked.Expr
		for i, f := range t.Fields() {
			if f.Offset <= t.Size-f.Type.Size || f.Bits > 0 { // A traced file can place one anywhere.
				names, parts = append(names, f.Name), append(parts, change(partOf(i), f))
			}
		}
		switch {
		case isInvalid(parts...):
			return invalid
		case t.Kind == types.Struct:
			return composeStruct(t.Name, names, parts...)
		case t.Kind == types.Tuple:
			names = nil
		}
		return compose(names, parts, at)
	}
	if composed, ok := x.(*checked.Compose); ok {
		return build(func(i int) checked.Expr { return composed.Parts[i] })
	}
	return c.reuse(x, func(x checked.Expr) checked.Expr {
		return build(func(i int) checked.Expr { return c.fieldAt(x, i, at) })
	})
}

func (c *checker) showSequence(x checked.Expr, r room) checked.Expr {
	at := x.Span()
	return c.withView(x, func(x checked.Expr, view *types.View) checked.Expr {
		address := c.fieldOf(x, view.Address, at)
		elem := address.Type().Elem
		most := maxListBytes / max(elem.Size, 1)
		return c.reuse(asWord(c.length(x, view)), func(length checked.Expr) checked.Expr {
			if !c.hasViews(elem) {
				array := types.ArrayOf(elem, min(max(r.bytes/max(elem.Size, 1), r.elements), most))
				buffer := readBuffer(address, types.User, array.Size, asWord(scaled(c.lesser(length, word(uint64(array.Len), at)), address.Type())))
				return asList(x.Type().Name, length, c.part(buffer, types.BufferHeader, array, at))
			}
			if slices.Contains(r.around, elem) {
				most = 0
			}
			return c.listOf(x.Type().Name, length, min(r.elements, most), r, func(i int) checked.Expr { return load(address, i*elem.Size, elem, types.User, at) })
		})
	})
}

// listOf shows the first count elements, as far as there are so many.
func (c *checker) listOf(name string, length checked.Expr, count int, r room, element func(i int) checked.Expr) checked.Expr {
	at, elem := length.Span(), types.Uint8
	parts := make([]checked.Expr, count)
	for i := range parts {
		shown := c.showIn(element(i), r.ofElement())
		if elem = shown.Type(); isInvalid(shown) {
			return invalid
		}
		parts[i] = choose(compare(checked.Lt, word(uint64(i), at), length, at), shown, zero(elem, at), at)
	}
	return asList(name, length, reinterpret(compose(nil, parts, at), types.ArrayOf(elem, count)))
}

func asList(name string, length, elements checked.Expr) checked.Expr {
	list := composeStruct(name, []string{"len", "elements"}, length, elements)
	view := &types.View{Kind: types.List, Length: list.T.Fields()[0], Contents: list.T.Fields()[1]}
	list.T = list.T.Viewed(func() *types.View { return view })
	return list
}

// showChoice makes a Choice whose tag is the index of its variant, and whose payloads follow that.
func (c *checker) showChoice(x checked.Expr, r room) checked.Expr {
	at := x.Span()
	return c.withView(x, func(x checked.Expr, view *types.View) checked.Expr {
		shown := &types.View{Kind: types.Choice, IsOptional: view.IsOptional, Tag: types.Field{Type: types.Uint64}, Variants: slices.Clone(view.Variants)}
		payloads, size := make([]checked.Expr, len(view.Variants)), 0
		for i := range shown.Variants {
			v := &shown.Variants[i]
			if v.Tag, v.IsDefault = uint64(i), false; v.Payload.Type != nil {
				if payloads[i] = c.showIn(c.fieldOf(x, v.Payload, at), r); isInvalid(payloads[i]) {
					return invalid
				}
				v.Payload = types.Field{Type: payloads[i].Type(), Offset: types.Uint64.Size}
				size = max(size, v.Payload.Type.Size)
			}
		}
		return c.reuse(c.variantIndex(x), func(index checked.Expr) checked.Expr {
			held := zero(types.ArrayOf(types.Uint8, size), at)
			for i, payload := range payloads {
				if payload != nil {
					held = choose(compare(checked.Eq, index, word(uint64(i), at), at), reinterpret(payload, held.Type()), held, at)
				}
			}
			both := compose(nil, []checked.Expr{index, held}, at)
			bare := types.StructOf(x.Type().Name, both.T.Size, func() []types.Field { return nil })
			return reinterpret(both, bare.Viewed(func() *types.View { return shown }))
		})
	})
}
