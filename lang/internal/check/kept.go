package check

// A value in a map, or from a call's entry, may outlive the memory that it points to. So it is kept twice:
// as it was, for its own fields, and as it showed then. Whatever lies behind its pointers comes from the second.

import (
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// forMap returns the form in which a map stores a value.
func (c *checker) forMap(x checked.Expr) checked.Expr {
	switch t := x.Type(); {
	case !c.hasViews(t), t.View().Is(types.Kept, types.List):
		return x
	case t.Kind == types.Pointer: // It may be read in another process.
		return scalarAs(x, t.Linked(types.PlainPointer))
	case t.Kind == types.Tuple || t.Kind == types.Record:
		return c.rebuilt(x, func(part checked.Expr, _ types.Field) checked.Expr { return c.forMap(part) })
	}
	return c.onEntry(x, func(x checked.Expr) checked.Expr {
		return c.reuse(x, func(x checked.Expr) checked.Expr { return keptAs(x, c.show(x)) })
	})
}

func keptAs(original, shown checked.Expr) checked.Expr {
	if isInvalid(original, shown) {
		return invalid
	}
	both := composeStruct(original.Type().String(), []string{"original", "shown"}, original, shown)
	view := &types.View{Kind: types.Kept, Original: original.Type(), Contents: both.T.Fields()[1]}
	return &checked.Compose{Typed: typed(both.T.Viewed(func() *types.View { return view }), both.At), Parts: both.Parts}
}

func isKept(x checked.Expr) bool { return x.Type().View().Is(types.Kept) }

// keptFromEntry keeps the parts of a value that are from the entry, for a use that cannot be made there.
func (c *checker) keptFromEntry(x checked.Expr) checked.Expr {
	switch from := x.(type) {
	case *checked.AtEntry:
		if !isPointer(x) {
			return c.forMap(x)
		}
	case *checked.Compose:
		if c.group.needsEntry && c.hasViews(from.T) && from.T.Kind != types.Struct {
			return c.rebuilt(x, func(part checked.Expr, _ types.Field) checked.Expr { return c.keptFromEntry(part) })
		}
	}
	return x
}

// detached is keptFromEntry for a value with a view, or a reference to one.
func (c *checker) detached(x checked.Expr) checked.Expr {
	if from, ok := x.(*checked.AtEntry); ok && isReferenceToView(x.Type()) {
		x = c.atEntry(c.dereference(from.X, x.Span()))
	}
	return c.keptFromEntry(x)
}

// original returns a kept value as it was, and leaves any other alone.
func (c *checker) original(x checked.Expr) checked.Expr {
	if isKept(x) {
		return c.part(x, 0, x.Type().View().Original, x.Span())
	}
	return x
}

// contents returns what a value showed when it was kept, or on entry. It leaves any other alone.
func (c *checker) contents(x checked.Expr) checked.Expr {
	if x = c.detached(x); isKept(x) {
		return c.fieldOf(x, x.Type().View().Contents, x.Span())
	}
	return x
}

// keptMember is member for a kept value. One that has views is kept too.
func (c *checker) keptMember(x checked.Expr, name string, at diag.Span) checked.Expr {
	view := x.Type().View()
	field, isOwn := view.Original.Field(name)
	if !isOwn {
		field, isOwn = view.Original.Field("__" + name)
	}
	switch inner := view.Original.View(); {
	case !isOwn && (inner.Is(types.Choice) || inner.Is(types.Handle) && inner.ShowsTarget):
		return c.member(c.contents(x), name, at)
	case !isOwn || inner != nil || !c.hasViews(field.Type) || isInUnion(field, view.Original):
		return c.member(c.original(x), name, at)
	case field.Type.Kind == types.Pointer:
		return c.forMap(c.member(c.original(x), name, at))
	}
	return c.reuse(x, func(x checked.Expr) checked.Expr {
		return keptAs(c.member(c.original(x), name, at), c.member(c.contents(x), name, at))
	})
}
