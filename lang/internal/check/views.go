package check

// A struct with a view stands for a string, a list, a smart pointer and so on: see types.View. It stays
// the struct that it is, with its own fields, until something asks for what it stands for. This file has
// those questions, choices.go has them for variants, and show.go asks them all to make a value to print.

import (
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// viewOf returns the view of a struct, or of the one that a pointer leads to.
func viewOf(t *types.Type) *types.View {
	if t.Kind == types.Pointer {
		t = t.Elem
	}
	view := t.View()
	if view.Is(types.Kept) {
		return view.Original.View()
	}
	return view
}

// isReferenceToView holds for a pointer that its language shows as what it points to.
func isReferenceToView(t *types.Type) bool {
	return t.Kind == types.Pointer && t.Link != types.PlainPointer && t.Elem.View() != nil
}

// withView builds an expression from the struct that viewOf has described, which is evaluated once.
func (c *checker) withView(x checked.Expr, build func(x checked.Expr, view *types.View) checked.Expr) checked.Expr {
	if isPointer(x) {
		x = c.dereference(x, x.Span())
	}
	return c.reuse(c.original(x), func(x checked.Expr) checked.Expr { return build(x, x.Type().View()) })
}

// length takes a Text, a Sequence or a List.
func (c *checker) length(x checked.Expr, view *types.View) checked.Expr {
	at := x.Span()
	length := c.fieldOf(x, view.Length, at)
	if isPointer(length) {
		start := c.fieldOf(x, view.Address, at)
		length = division(checked.Div, arithmetic(checked.Sub, length, start, types.Int64, at), word(uint64(max(start.Type().Elem.Size, 1)), at), types.Int64, at)
	}
	if short := view.Short; short != nil {
		return choose(truth(c.fieldOf(x, short.IsLong, at)), length, scalarAs(c.fieldOf(x, short.Length, at), length.Type()), at)
	}
	return length
}

// asText turns a Go string into a string, and leaves anything else alone.
func (c *checker) asText(x checked.Expr) checked.Expr {
	if view := viewOf(x.Type()); view == nil || !view.IsString || isPointer(x) {
		return x
	}
	return c.show(x)
}

// textIn reads the elements of a Text or a Sequence into a string: at most limit bytes, unless that is nil.
// It goes by way of a buffer. Reading a string would touch the byte after it, which need not be mapped.
func (c *checker) textIn(x, limit checked.Expr, t *types.Type) checked.Expr {
	return c.textInBuffer(c.bytesIn(x, limit, t.Size), t)
}

func (c *checker) textInBuffer(buffer checked.Expr, t *types.Type) checked.Expr {
	return reinterpret(c.part(buffer, types.BufferHeader, types.ArrayOf(types.Uint8, t.Size), buffer.Span()), t)
}

// bytesIn is textIn for a buffer.
func (c *checker) bytesIn(x, limit checked.Expr, capacity int) checked.Expr {
	var stmts []checked.Stmt
	at, view := x.Span(), viewOf(x.Type())
	if x = c.detached(x); isPointer(x) {
		x = c.dereference(x, at)
	}
	x = c.temporary(&stmts, x)
	header := c.original(x)
	address := c.fieldOf(header, view.Address, at)
	size := asWord(scaled(c.length(header, view), address.Type()))
	if limit != nil {
		size = c.lesser(asWord(limit), size)
	}
	size = c.temporary(&stmts, size)
	within := func(bytes checked.Expr) checked.Expr {
		return c.throughVariable(bytes, func(address checked.Expr) checked.Expr {
			return readBuffer(address, types.Kernel, capacity, c.lesser(size, word(uint64(bytes.Type().Size), at)))
		})
	}
	read := readBuffer(address, types.User, capacity, size)
	switch shown := c.contents(x); {
	case isKept(x) && view.Kind == types.Text:
		read = within(shown)
	case isKept(x):
		read = within(c.fieldOf(shown, shown.Type().View().Contents, at))
	case view.Short != nil:
		read = choose(truth(c.fieldOf(x, view.Short.IsLong, at)), read, within(c.fieldOf(x, view.Short.Characters, at)), at)
	}
	return sequence(stmts, read)
}

func readBuffer(address checked.Expr, space types.Space, capacity int, size checked.Expr) checked.Expr {
	read := intrinsic(checked.Buf, types.BufferOf(capacity), address.Span(), asWord(address), size)
	read.Space = space
	return read
}

// lesser takes two words. The second is evaluated twice.
func (c *checker) lesser(x, y checked.Expr) checked.Expr {
	return c.reuse(x, func(x checked.Expr) checked.Expr { return choose(compare(checked.Lt, x, y, x.Span()), x, y, x.Span()) })
}

// elementOf takes a Text, a Sequence or a List.
func (c *checker) elementOf(x, index checked.Expr, at diag.Span) checked.Expr {
	switch view := viewOf(x.Type()); {
	case view.Kind == types.List:
		return c.element(c.fieldOf(x, view.Contents, at), index, view.Contents.Type.Elem, view.Contents.Type.Len, at)
	case view.Short != nil:
		return c.element(c.show(x), index, view.Address.Type.Elem, c.config.MaxStrlen, at)
	}
	address := c.withView(x, func(x checked.Expr, view *types.View) checked.Expr {
		return c.elementAddress(c.fieldOf(x, view.Address, at), index, asWord(c.length(x, view)), at)
	})
	return load(address, 0, address.Type().Elem, types.User, at)
}

// pointerIn returns the pointer to the target of a Handle, and the word of an Interface that is zero if it is nil.
// It leaves anything else alone.
func (c *checker) pointerIn(x checked.Expr) checked.Expr {
	view, at := viewOf(x.Type()), x.Span()
	if !view.Is(types.Handle, types.Interface) || isPointer(x) && !isReferenceToView(x.Type()) {
		return x
	}
	return c.onEntry(x, func(x checked.Expr) checked.Expr {
		return c.withView(x, func(x checked.Expr, view *types.View) checked.Expr {
			address := c.fieldOf(x, view.Address, at)
			if view.Kind == types.Interface {
				return asWord(address)
			}
			return arithmetic(checked.Add, address, word(uint64(view.Target.Offset), at), types.PointerTo(view.Target.Type, types.User), at)
		})
	})
}

// held returns what a smart pointer or an optional value holds, or nil if x is neither.
func (c *checker) held(x checked.Expr, at diag.Span) checked.Expr {
	switch view := c.original(x).Type().View(); {
	case view.Is(types.Handle) && view.ShowsTarget && isKept(x):
		return c.contents(x)
	case view.Is(types.Handle):
		return c.onEntry(x, func(x checked.Expr) checked.Expr { return c.dereference(c.pointerIn(x), at) })
	case view.Is(types.Choice) && view.IsOptional:
		return c.payload(x, presentVariant(view), at)
	}
	return nil
}

// viewTruth converts what has no truth value but for its view, and leaves anything else alone.
func (c *checker) viewTruth(x checked.Expr) checked.Expr {
	view := viewOf(x.Type())
	if isPointer(x) && !isReferenceToView(x.Type()) || !view.Is(types.Choice) || !view.IsOptional {
		return c.pointerIn(x)
	}
	return c.isVariant(x, presentVariant(view))
}
