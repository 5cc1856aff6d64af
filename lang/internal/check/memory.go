package check

import (
	"slices"
	"strconv"
	"unicode"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/printf"
	"sonde/lang/processor"
	"sonde/lang/types"
)

// A value in traced memory is a Load. Taking a member of it narrows the Load,
// so that only the bytes finally wanted are read.

// spaceOf returns where to read what an address points to.
func spaceOf(address checked.Expr) types.Space {
	if space := address.Type().Space; space != types.Tracked {
		return space
	}
	return types.Kernel
}

func load(address checked.Expr, offset int, t *types.Type, space types.Space, at diag.Span) checked.Expr {
	if t.Kind == types.Pointer && space == types.User {
		t = t.In(space)
	}
	if address.Type().Size != 8 {
		address = asWord(address)
	}
	return &checked.Load{Typed: typed(t, at), Address: address, Offset: offset, Space: space}
}

func addressOf(l *checked.Load) checked.Expr {
	if l.Offset == 0 {
		return asWord(l.Address)
	}
	return arithmetic(checked.Add, l.Address, word(uint64(l.Offset), l.At), types.Uint64, l.At)
}

// readString reads into a string of capacity bytes; size may be nil.
func readString(address checked.Expr, space types.Space, capacity int, size checked.Expr) *checked.Call {
	read := intrinsic(checked.Str, types.StringOf(capacity), address.Span(), asWord(address))
	read.Space = space
	if size != nil {
		read.Args = append(read.Args, asWord(size))
	}
	return read
}

func (c *checker) dereference(x checked.Expr, at diag.Span) checked.Expr {
	t := types.Integer(8, x.Type().Signed)
	if isPointer(x) {
		t = x.Type().Elem
	}
	if t.Kind == types.Void {
		return c.wrong(at, "Cannot dereference a pointer to void")
	}
	if a, ok := x.(*checked.Address); ok {
		return &checked.VarRef{Typed: typed(a.Var.Type, at), Var: a.Var}
	}
	return c.read(x, 0, t, spaceOf(x), at)
}

// read is load, except that saved registers come straight from the context, which for some probes is all that works.
func (c *checker) read(address checked.Expr, offset int, t *types.Type, space types.Space, at diag.Span) checked.Expr {
	if isContext(address) && c.group.kind().Type().Registers && t.IsScalar() && t.Size == 8 && offset%8 == 0 && offset >= 0 && offset < processor.Host.RegistersSize() {
		return &checked.Context{Typed: typed(t, at), Offset: offset}
	}
	return load(address, offset, t, space, at)
}

func isContext(x checked.Expr) bool {
	if converted, ok := x.(*checked.Convert); ok {
		x = converted.X
	}
	call, ok := x.(*checked.Call)
	return ok && call.Fn == checked.ContextAddress
}

// part returns the value of type t at an offset in x.
func (c *checker) part(x checked.Expr, offset int, t *types.Type, at diag.Span) checked.Expr {
	switch x := x.(type) {
	case *checked.Load:
		return c.read(x.Address, x.Offset+offset, t, x.Space, at)
	case *checked.Bytes:
		return fromBytes(x.Data[min(offset, len(x.Data)):], t, at)
	case *checked.Part:
		return c.part(x.X, x.Offset+offset, t, at)
	case *checked.AtEntry:
		return c.atEntry(c.part(x.X, offset, t, at))
	case *checked.Block:
		return sequence(x.Stmts, c.part(x.Result, offset, t, at))
	}
	return &checked.Part{Typed: typed(t, at), X: x, Offset: offset}
}

func (c *checker) field(f *syntax.Field) checked.Expr {
	if list := c.variableList(f.X); list != "" {
		return c.variableIn(list, f.Name, c.span(f))
	}
	if global := c.qualifiedGlobal(f); global != nil {
		return global
	}
	return c.member(c.requireValue(c.header(f.X)), f.Name, c.span(f))
}

// member returns a field of x, or of what x points to.
func (c *checker) member(x checked.Expr, name string, at diag.Span) checked.Expr {
	if kept, ok := x.(*checked.AtEntry); ok && ownsTarget(x) && !x.Type().View().Is(types.Choice) {
		return c.atEntry(c.member(kept.X, name, at))
	}
	if isPointer(x) && x.Type().Elem.Kind != types.Void {
		x = c.dereference(x, at)
	}
	if isKept(x) {
		return c.keptMember(x, name, at)
	}
	if x == checked.Expr(c.group.args) {
		return c.namedArgument(name, at)
	}
	t := x.Type()
	switch t.Kind {
	case types.Invalid:
		return invalid
	case types.Tuple:
		i, err := strconv.Atoi(name)
		if err != nil {
			return c.wrong(at, "Can not access field '%s' on a tuple: its members are numbered", name)
		}
		return c.tupleMember(x, i, at)
	case types.Struct, types.Record:
		return c.namedMember(x, name, at)
	}
	d := c.errorf(at, "Can not access field '%s' on expression of type '%s'", name, t)
	if t.Kind == types.Pointer && !c.options.System.HasKernelTypes() {
		d.Hintf(noKernelTypes)
	} else if isAddress(x) {
		d.Hintf("cast it to a pointer to a struct first")
	}
	return invalid
}

// namedMember looks among the fields, and then in what the struct stands for.
func (c *checker) namedMember(x checked.Expr, name string, at diag.Span) checked.Expr {
	t := x.Type()
	isNamed := func(f types.Field) bool {
		return f.Name == name || f.Name == "__"+name && unicode.IsDigit(rune(name[0]))
	} // as Rust numbers them
	if i := slices.IndexFunc(t.Fields(), isNamed); i >= 0 {
		return c.fieldAt(x, i, at)
	}
	if p, ok := c.group.partial[x]; ok && slices.ContainsFunc(p.whole.Fields(), isNamed) {
		return c.unreadable(p.arg, p.path+"."+name, at)
	}
	if view := t.View(); view.Is(types.Choice) && variantNamed(view, name) >= 0 {
		return c.payload(x, variantNamed(view, name), at)
	}
	if held := c.held(x, at); held != nil {
		return c.member(held, name, at)
	}
	if l, inMemory := x.(*checked.Load); inMemory {
		if inherited := c.inVirtualBase(l, name, at); inherited != nil {
			return inherited
		}
	}
	return c.unknownField(t, name, at)
}

// inVirtualBase returns a member of a virtual base class of C++, or nil. The object's table of methods says where that lies.
func (c *checker) inVirtualBase(object *checked.Load, name string, at diag.Span) checked.Expr {
	for _, base := range object.T.VirtualBases() {
		if _, has := base.Type.Field(name); has {
			address := c.reuse(addressOf(object), func(object checked.Expr) checked.Expr {
				part := arithmetic(checked.Add, object, word(uint64(base.Offset), at), types.Uint64, at)
				distance := load(load(part, 0, types.Uint64, types.User, at), base.Slot, types.Int64, types.User, at)
				return arithmetic(checked.Add, part, distance, types.Uint64, at)
			})
			return c.member(load(address, 0, base.Type, object.Space, at), name, at)
		}
	}
	return nil
}

func (c *checker) unknownField(t *types.Type, name string, at diag.Span) checked.Expr {
	message := "'" + t.String() + "' does not contain a field named '" + name + "'"
	if t.Kind == types.Struct && t.Size == 0 && len(t.Fields()) == 0 {
		message = "Cannot access field '" + name + "': '" + t.Name + "' is declared but not defined"
	}
	return c.unknown(at, message, name, func() (names []string) {
		if t.View() != nil {
			names = variantNames(t.View())
		}
		for _, f := range t.Fields() {
			names = append(names, f.Name)
		}
		return names
	})
}

func (c *checker) tupleMember(x checked.Expr, i int, at diag.Span) checked.Expr {
	if count := len(x.Type().Fields()); i < 0 || i >= count {
		return c.wrong(at, "Invalid tuple index: %d. Found %d elements in tuple.", i, count)
	}
	return c.fieldAt(x, i, at)
}

func (c *checker) fieldAt(x checked.Expr, i int, at diag.Span) checked.Expr {
	// Only an argument's pieces make up such a struct.
	if composed, ok := x.(*checked.Compose); ok && (isConstant(x) || x.Type().Kind == types.Struct || c.group.partial[x].whole != nil) {
		return composed.Parts[i]
	}
	return c.fieldOf(x, x.Type().Fields()[i], at)
}

// fieldOf returns the value at a place in x.
func (c *checker) fieldOf(x checked.Expr, f types.Field, at diag.Span) checked.Expr {
	if f.Bits == 0 {
		return c.part(x, f.Offset, f.Type, at)
	}
	// Only the bytes that hold the bits are read, as the struct may end there.
	size := bytesOfBits(f)
	if size > 8 || !f.Type.IsScalar() {
		return c.wrong(at, "The bitfield '%s' spans more than 8 bytes", f.Name)
	}
	raw := c.part(x, f.Offset, types.Integer(size, false), at)
	if !raw.Type().IsScalar() {
		raw = &checked.Reinterpret{Typed: typed(types.Uint64, at), X: raw}
	}
	return bitsOf(raw, f, at)
}

func bytesOfBits(f types.Field) int { return (f.BitOffset + f.Bits + 7) / 8 }

// bitsOf takes a bitfield out of the bytes that hold it.
func bitsOf(raw checked.Expr, f types.Field, at diag.Span) checked.Expr {
	wide := types.Integer(8, f.HasSignBit())
	atTop := arithmetic(checked.Shl, raw, word(uint64(64-f.BitOffset-f.Bits), at), wide, at)
	return scalarAs(arithmetic(checked.Shr, atTop, word(uint64(64-f.Bits), at), wide, at), f.Type)
}

func (c *checker) index(e *syntax.Index) checked.Expr {
	at := c.span(e)
	if list := c.variableList(e.X); list != "" {
		name, isName := textOf(c.value(e.Index))
		if !isName {
			return c.wrong(at, "%s takes a name in quotes here, as in %[1]s[\"shop::count\"]", list)
		}
		return c.variableIn(list, name, at)
	}
	x, index := c.header(e.X), c.value(e.Index)
	if isInvalid(x, index) {
		return invalid
	}
	if !isInteger(index) || isFloat(index) {
		return c.wrong(index.Span(), "An index must be an integer, not '%s'", index.Type())
	}
	if isConstant(index) && (ownsTarget(x) || isReferenceToView(x.Type())) {
		return c.onEntry(x, func(x checked.Expr) checked.Expr { return c.indexed(x, index, at) })
	}
	return c.indexed(x, index, at)
}

func (c *checker) indexed(x, index checked.Expr, at diag.Span) checked.Expr {
	if t := c.original(x).Type(); t.Kind == types.Array || viewOf(t).Is(types.Text, types.Sequence) {
		x = c.contents(x)
	}
	x = c.pointerIn(c.original(x))
	n, known := constantOf(index)
	switch t := x.Type(); {
	case viewOf(t).Is(types.Text, types.Sequence, types.List) && (t.Kind != types.Pointer || isReferenceToView(t)):
		return c.elementOf(x, index, at)
	case t.Kind == types.Tuple && known:
		return c.tupleMember(x, int(n), at)
	case t.Kind == types.Tuple:
		return c.wrong(index.Span(), "A tuple's index must be a constant")
	case t.Kind == types.Pointer:
		return c.dereference(c.operate(checked.Add, x, index, at), at)
	case t.Kind == types.Array:
		return c.element(x, index, t.Elem, t.Len, at)
	case t.Kind == types.String:
		return c.element(x, index, types.Int8, t.Size, at)
	}
	return c.wrong(at, "The array index operator [] can only be used on arrays and pointers, found %s", x.Type())
}

func (c *checker) element(x, index checked.Expr, elem *types.Type, length int, at diag.Span) checked.Expr {
	l, inMemory := x.(*checked.Load)
	flexible := inMemory && length == 0
	n, known := constantOf(index)
	switch {
	case known && n < uint64(length):
		return c.part(x, int(n)*elem.Size, elem, at)
	case known && !flexible:
		return c.wrong(at, "the index %d is out of bounds for array of size %d", int64(n), length)
	case !inMemory:
		return &checked.Element{Typed: typed(elem, at), X: x, Index: asWord(index)}
	}
	start := scalarAs(addressOf(l), types.PointerTo(elem, l.Space))
	if flexible {
		return load(advance(start, index, at), 0, elem, l.Space, at)
	}
	return load(c.elementAddress(start, index, word(uint64(length), at), at), 0, elem, l.Space, at)
}

// elementAddress gives null for an index past the end, and reading that gives zeros.
func (c *checker) elementAddress(start, index, length checked.Expr, at diag.Span) checked.Expr {
	outside := sequence(effects(runtimeWarning("Array access out of bounds. This can lead to unexpected results.", at)), zero(start.Type(), at))
	return c.reuse(asWord(index), func(i checked.Expr) checked.Expr {
		return choose(compare(checked.Lt, i, length, at), advance(start, i, at), outside, at)
	})
}

func advance(pointer, elements checked.Expr, at diag.Span) checked.Expr {
	return arithmetic(checked.Add, pointer, scaled(elements, pointer.Type()), pointer.Type(), at)
}

func runtimeWarning(message string, at diag.Span) checked.Expr {
	warning := intrinsic(checked.Warnf, void, at)
	warning.Format = &printf.Format{Source: message, Texts: []string{message}}
	return warning
}

// address checks &x. Traced memory has its own address; a map's value is copied to get one.
func (c *checker) address(u *syntax.Unary) checked.Expr {
	at := c.span(u)
	x := c.header(u.X)
	var stmts []checked.Stmt
	if _, isMap := x.(*checked.MapGet); isMap {
		x = c.temporary(&stmts, x)
	}
	switch x := x.(type) {
	case *checked.VarRef:
		x.Var.Addressed = true
		return sequence(stmts, &checked.Address{Typed: typed(types.PointerTo(plain(x.T), types.Kernel), at), Var: x.Var})
	case *checked.Load:
		return scalarAs(addressOf(x), types.PointerTo(x.T, x.Space))
	}
	if isInvalid(x) {
		return invalid
	}
	return c.wrong(at, "The & operator needs a variable, a map or a field in memory")
}

// plain forgets that an integer came from a literal.
func plain(t *types.Type) *types.Type {
	if isNatural(t) || isNegative(t) || t == huge {
		return types.Integer(t.Size, t.Signed)
	} else if t == floatLiteral {
		return types.Float64
	}
	return t
}

// tracked rebuilds a pointer so that the verifier can follow it from the probe's
// arguments, as kernel helpers demand: by plain loads, also through variables.
func (c *checker) tracked(x checked.Expr) checked.Expr {
	switch x := x.(type) {
	case *checked.Load:
		return &checked.Load{Typed: x.Typed, Address: c.tracked(x.Address), Offset: x.Offset, Space: types.Tracked}
	case *checked.Convert:
		return scalarAs(c.tracked(x.X), x.T)
	case *checked.Binary:
		return &checked.Binary{Typed: x.Typed, Op: x.Op, X: c.tracked(x.X), Y: x.Y}
	case *checked.Block:
		return sequence(x.Stmts, c.tracked(x.Result))
	case *checked.VarRef:
		if v := c.findVariable(x.Var.Name); v != nil && !v.slot.tracked {
			v.slot.tracked = true
			c.markStale(x.At)
		}
	}
	return x
}
