package check

// This file reads a struct that holds one of several variants, such as an enum of Rust or a std::optional.

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

func variantNamed(view *types.View, name string) int {
	return slices.IndexFunc(view.Variants, func(v types.Variant) bool { return v.Name == name && name != "" })
}

func variantNames(view *types.View) (names []string) {
	for _, v := range view.Variants {
		names = append(names, v.Name)
	}
	return names
}

// presentVariant returns the one in which an optional value is there.
func presentVariant(view *types.View) int {
	return slices.IndexFunc(view.Variants, func(v types.Variant) bool { return v.Payload.Type != nil })
}

// variantIndex is View.Variant at run time.
func (c *checker) variantIndex(x checked.Expr) checked.Expr {
	at := x.Span()
	return c.withView(x, func(x checked.Expr, view *types.View) checked.Expr {
		index := checked.Expr(word(uint64(view.DefaultVariant()), at))
		if view.Tag.Type == nil {
			return index
		}
		c.spend(len(view.Variants), at)
		return c.reuse(asWord(c.fieldOf(x, view.Tag, at)), func(tag checked.Expr) checked.Expr {
			for i, v := range view.Variants {
				if !v.IsDefault {
					index = choose(compare(checked.Eq, tag, word(v.Tag, at), at), word(uint64(i), at), index, at)
				}
			}
			return index
		})
	})
}

func (c *checker) isVariant(x checked.Expr, i int) checked.Expr {
	return c.onEntry(x, func(x checked.Expr) checked.Expr {
		return compare(checked.Eq, c.variantIndex(x), word(uint64(i), x.Span()), x.Span())
	})
}

func (c *checker) variantName(x checked.Expr) checked.Expr {
	names, longest := variantNames(viewOf(x.Type())), 0
	for _, name := range names {
		longest = max(longest, len(name))
	}
	return &checked.Lookup{Typed: typed(types.StringOf(longest+1), x.Span()), Index: c.onEntry(x, c.variantIndex), Table: names}
}

// payload returns what one variant holds. If the value is another, that is zero, with a warning.
func (c *checker) payload(x checked.Expr, i int, at diag.Span) checked.Expr {
	if v := viewOf(x.Type()).Variants[i]; v.Payload.Type == nil {
		c.errorf(at, "The variant %s holds no value", v.Name).Hintf("test for it with == %q", v.Name)
		return invalid
	}
	// The test is not made on entry, where it would warn of calls that the script turns away later.
	return c.withView(c.contents(x), func(x checked.Expr, view *types.View) checked.Expr {
		field := view.Variants[i].Payload
		other := sequence(effects(runtimeWarning("The value is another variant, or is empty. Zero is being used in its place.", at)), zero(field.Type, at))
		return choose(c.isVariant(x, i), c.fieldOf(x, field, at), other, at)
	})
}

// compareChoice compares with the name of a variant, or an optional value with one that it may hold. It returns nil for anything else.
func (c *checker) compareChoice(op checked.Op, x, other checked.Expr, at diag.Span) (equal checked.Expr) {
	view := viewOf(x.Type())
	name, isName := textOf(other)
	switch i := variantNamed(view, name); {
	case op != checked.Eq && op != checked.Ne, isPointer(x) && isAddress(other) && (!view.IsOptional || !isReferenceToView(x.Type())):
		return nil
	case i >= 0:
		equal = c.isVariant(x, i)
	case view.IsOptional:
		equal = c.withView(c.contents(x), func(x checked.Expr, view *types.View) checked.Expr {
			i := presentVariant(view)
			held := c.fieldOf(x, view.Variants[i].Payload, at)
			if same := c.compareValues(checked.Eq, held, other, at); same != nil {
				return choose(c.isVariant(x, i), same, boolean(false, at), at)
			}
			return c.wrong(at, "Type mismatch for '%s': comparing an optional %s with %s", op, held.Type(), other.Type())
		})
	case isName:
		return c.unknown(at, "'"+x.Type().String()+"' has no variant named '"+name+"'", name, func() []string { return variantNames(view) })
	default:
		return nil
	}
	if op == checked.Ne && !isInvalid(equal) {
		return negate(equal, at)
	}
	return equal
}

// enumeratorNamed turns a name that is compared with an enum into its value, and leaves anything else alone.
func (c *checker) enumeratorNamed(x checked.Expr, of *types.Type) checked.Expr {
	name, isName := textOf(x)
	if !isName || of.Enum == nil {
		return x
	}
	var names []string
	for _, e := range of.Enum.Values {
		if names = append(names, e.Name); e.Name == name {
			return constant(e.Value, of, x.Span())
		}
	}
	return c.unknown(x.Span(), "'"+of.String()+"' has no variant named '"+name+"'", name, func() []string { return names })
}

// enumeratorName is variantName for an enum that is only a number.
func (c *checker) enumeratorName(x checked.Expr) checked.Expr {
	at, values := x.Span(), x.Type().Enum.Values
	c.spend(len(values), at)
	names, longest := make([]string, len(values)), 0
	index := c.reuse(x, func(x checked.Expr) checked.Expr {
		index := checked.Expr(word(uint64(len(values)), at))
		for i, e := range slices.Backward(values) {
			names[i], longest = e.Name, max(longest, len(e.Name))
			index = choose(compare(checked.Eq, asWord(x), asWord(constant(e.Value, x.Type(), at)), at), word(uint64(i), at), index, at)
		}
		return index
	})
	return &checked.Lookup{Typed: typed(types.StringOf(longest+1), at), Index: index, Table: names}
}
