package check

import (
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/lang/types"
)

// This file reads what a probe is given: registers and typed arguments.

// commonFields is the size of the header of a tracepoint's record, which the verifier does not let a program load.
const commonFields = 8

func (c *checker) signature(at diag.Span) *probe.Signature {
	c.dependOn(bySignature)
	if c.group.missing {
		return nil
	}
	if c.group.signature == nil {
		signature, err := c.options.System.Signature(c.group.first())
		if err != nil {
			c.errorf(at, "%v", err)
			return nil
		}
		c.group.signature, c.group.partial = &signature, map[checked.Expr]partial{}
	}
	return c.group.signature
}

func (c *checker) convention() probe.Convention {
	c.dependOn(byConvention)
	return c.group.first().Convention
}

// allArguments returns the record of those of a probe's arguments that can be read. Taking a field of it reads that one alone.
func (c *checker) allArguments(at diag.Span) checked.Expr {
	signature := c.signature(at)
	if signature == nil {
		return invalid
	}
	names, parts := []string{}, []checked.Expr{}
	var lacking []string
	c.muted++ // an argument that cannot be read matters only if it is named
	for _, arg := range signature.Args {
		part := c.argument(arg, at)
		if isInvalid(part) || c.group.partial[part].whole != nil {
			lacking = append(lacking, arg.Name)
		}
		if !isInvalid(part) {
			names, parts = append(names, arg.Name), append(parts, c.asText(part))
		}
	}
	c.muted--
	c.group.args = compose(names, parts, at)
	if len(lacking) > 0 && c.unused == 0 {
		c.group.lacks = append(c.group.lacks, diag.Warnf(at, "args leaves out what cannot be read in %s: all or part of %s", c.group.first(), strings.Join(lacking, ", ")))
	}
	return c.group.args
}

func (c *checker) namedArgument(name string, at diag.Span) checked.Expr {
	c.group.lacks = slices.DeleteFunc(c.group.lacks, func(d *diag.Diagnostic) bool { return d.Span == c.group.args.At })
	var names []string
	for _, arg := range c.group.signature.Args {
		if names = append(names, arg.Name); arg.Name == name {
			return c.argument(arg, at)
		}
	}
	return c.unknown(at, c.group.first().String()+" has no argument named '"+name+"'", name, func() []string { return names })
}

// unreadable reports that an argument, or the field of it that path names, is nowhere.
func (c *checker) unreadable(arg probe.Arg, path string, at diag.Span) checked.Expr {
	return c.wrong(at, "args.%s cannot be read in %s: %v", path, c.group.first(), arg.Err)
}

func contextAddress(at diag.Span) checked.Expr {
	return intrinsic(checked.ContextAddress, types.Uint64.In(types.Kernel), at)
}

func contextWord(offset int, t *types.Type, at diag.Span) checked.Expr {
	if t.IsScalar() && t.Size == 8 {
		return &checked.Context{Typed: typed(t, at), Offset: offset}
	}
	return reinterpret(&checked.Context{Typed: typed(types.Uint64, at), Offset: offset}, t)
}

func (c *checker) argument(arg probe.Arg, at diag.Span) checked.Expr {
	if arg.Err != nil && arg.Storage != probe.InPieces {
		c.errorf(at, "%v", arg.Err)
		return invalid
	}
	if c.muted == 0 {
		c.group.argsRead = append(c.group.argsRead, arg.Name)
	}
	t, offset, kind := arg.Type, int(arg.Offset), c.group.kind()
	if t.Size == 8 && t.Space == types.AnySpace && (t.Kind == types.Pointer || t.Kind == types.Int) {
		t = t.In(kind.Type().Space)
	}
	switch arg.Storage {
	case probe.InContext, probe.InSlot:
		if kind == probe.Iter && t.Kind == types.Pointer {
			return c.unlessNull(contextWord(offset, t, at))
		}
		return contextField(arg.Storage, offset, t, kind, at)
	case probe.InDataLoc:
		where := &checked.Context{Typed: typed(types.Uint32, at), Offset: offset}
		start := arithmetic(checked.And, where, word(0xffff, at), types.Uint64, at)
		if t.Kind != types.Pointer {
			t = types.Uint64
		}
		return scalarAs(arithmetic(checked.Add, contextAddress(at), start, types.Uint64, at), t.In(types.Kernel))
	case probe.InRegister:
		x := c.register(arg.Register, at)
		if offset != 0 && !isInvalid(x) {
			x = arithmetic(checked.Shr, x, word(uint64(offset), at), types.Uint64, at)
		}
		if isInvalid(x) {
			return invalid
		}
		return reinterpret(x, t)
	case probe.AtAddress:
		return load(c.term(arg.Address, at), 0, t, types.User, at)
	case probe.InPieces:
		if c.unused > 0 && c.muted == 0 { // Only its type is wanted.
			return load(word(0, at), 0, t, types.User, at)
		}
		if x := c.gather(arg.Pieces, 0, t, at); x != nil {
			c.group.notePartial(x, arg, arg.Name, t)
			return x
		}
		return c.unreadable(arg, arg.Name, at)
	case probe.InMemory:
		return c.argumentInMemory(arg.Location, t, at)
	}
	return reinterpret(word(uint64(arg.Offset), at), t)
}

func contextField(storage probe.Storage, offset int, t *types.Type, kind probe.Kind, at diag.Span) checked.Expr {
	switch {
	case storage == probe.InSlot && t.Size <= 8:
		return contextWord(offset, t, at)
	case t.IsScalar() && offset%t.Size == 0 && (kind != probe.Tracepoint || offset >= commonFields):
		return &checked.Context{Typed: typed(t, at), Offset: offset}
	}
	return load(contextAddress(at), offset, t, types.Kernel, at)
}

// unlessNull ends an iterator's run on a null pointer, which is how the kernel marks the last call.
func (c *checker) unlessNull(pointer checked.Expr) checked.Expr {
	at := pointer.Span()
	var stmts []checked.Stmt
	pointer = c.temporary(&stmts, pointer)
	leave := []checked.Stmt{&checked.Return{Placed: placed(at)}}
	return sequence(append(stmts, ifStmt(compare(checked.Eq, pointer, zero(pointer.Type(), at), at), leave, nil)...), pointer)
}

func (c *checker) argumentInMemory(where probe.Location, t *types.Type, at diag.Span) checked.Expr {
	address := checked.Expr(word(0, at))
	if where.BaseInTask != 0 {
		address = load(intrinsic(checked.Task, types.Uint64, at), where.BaseInTask, types.Uint64, types.Kernel, at)
	}
	add := func(register string, scale int) {
		if register != "" {
			term := arithmetic(checked.Mul, c.register(register, at), word(uint64(scale), at), types.Uint64, at)
			address = arithmetic(checked.Add, address, term, types.Uint64, at)
		}
	}
	add(where.Register, 1)
	add(where.Index, where.Scale)
	return load(address, int(where.Offset), t, types.User, at)
}

func (c *checker) register(name string, at diag.Span) checked.Expr {
	offset := processor.Host.Offset(name)
	if offset < 0 {
		return c.unknown(at, "'"+name+"' is not a valid register on this architecture", name, func() []string { return processor.Host.Registers })
	}
	return contextWord(offset, types.Uint64.In(c.group.kind().Type().Space), at)
}

// hasBits tests x, which is the word that bits names.
func hasBits(x checked.Expr, bits processor.Bits, at diag.Span) checked.Expr {
	return compare(checked.Eq, arithmetic(checked.And, x, word(bits.Mask, at), types.Uint64, at), word(bits.Value, at), at)
}
