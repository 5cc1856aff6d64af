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
		c.group.signature = &signature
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
	c.group.args = c.recordOf(argsName, signature.Args, at)
	return c.group.args
}

// recordOf returns those of a list of variables that can be read, and has the rest reported.
func (c *checker) recordOf(list string, variables []probe.Arg, at diag.Span) *checked.Compose {
	names, parts := []string{}, []checked.Expr{}
	var lacking []string
	c.muted++ // one that cannot be read matters only if it is named
	for _, arg := range variables {
		part := c.argument(withoutEntryValues(arg), list+"."+arg.Name, at)
		if isInvalid(part) || c.group.partial[part].whole != nil {
			lacking = append(lacking, arg.Name)
		}
		if !isInvalid(part) {
			names, parts = append(names, arg.Name), append(parts, c.asText(c.ofThisCall(list, part)))
		}
	}
	c.muted--
	if len(lacking) > 0 && c.unused == 0 {
		c.group.lacks = append(c.group.lacks, diag.Warnf(at, "%s leaves out what cannot be read in %s: all or part of %s", list, c.group.first(), strings.Join(lacking, ", ")))
	}
	return compose(names, parts, at)
}

// withoutEntryValues keeps one variable from costing a whole record its event, in a call whose entry was not seen.
func withoutEntryValues(arg probe.Arg) probe.Arg {
	if arg.Address.Uses(probe.AtEntry) {
		arg.Location = probe.Location{Storage: probe.InPieces}
	}
	arg.Pieces = slices.DeleteFunc(slices.Clone(arg.Pieces), func(p probe.Piece) bool { return p.Value.Uses(probe.AtEntry) })
	return arg
}

// ofThisCall has a return probe take its arguments from the entry.
func (c *checker) ofThisCall(list string, x checked.Expr) checked.Expr {
	if list == argsName && c.group.kind() == probe.Uretprobe {
		return c.atEntry(x)
	}
	return x
}

func (c *checker) namedArgument(name string, at diag.Span) checked.Expr {
	if whole := c.group.args; whole != nil {
		c.group.lacks = slices.DeleteFunc(c.group.lacks, func(d *diag.Diagnostic) bool { return d.Span == whole.At })
	}
	var names []string
	for _, arg := range c.group.signature.Args {
		if names = append(names, arg.Name); arg.Name == name {
			return c.ofThisCall(argsName, c.variableAt(arg, argsName+"."+name, c.group.signature, at))
		}
	}
	return c.unknown(at, c.group.first().String()+" has no argument named '"+name+"'", name, func() []string { return names })
}

// variableAt reads a variable that the script has named by a path. of is the list that has it, or nil.
func (c *checker) variableAt(arg probe.Arg, path string, of *probe.Signature, at diag.Span) checked.Expr {
	if of != nil && of.CallID.Op != probe.Constant {
		c.group.callID = c.term(of.CallID, at)
	}
	return c.argument(arg, path, at)
}

// unreadable reports that a variable, or the field of it that path names, is nowhere.
func (c *checker) unreadable(arg probe.Arg, path string, at diag.Span) checked.Expr {
	target := c.group.first()
	if d := c.errorf(at, "%s cannot be read in %s: %v", path, target, arg.Err); c.kept(d) && target.Kind == probe.Uprobe && !strings.HasPrefix(path, globalsName) {
		d.Hint = c.options.System.Whereabouts(arg.Name, target)
	}
	return invalid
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

func (c *checker) argument(arg probe.Arg, path string, at diag.Span) checked.Expr {
	if arg.Err != nil && arg.Storage != probe.InPieces {
		c.errorf(at, "%v", arg.Err)
		return invalid
	}
	if c.muted == 0 {
		c.group.argsRead = append(c.group.argsRead, arg.Name)
	}
	t, offset, kind := arg.Type, int(arg.Offset), c.group.kind()
	if t.Size == 8 && t.Space == types.AnySpace && (t.Kind == types.Pointer || t.Kind == types.Int && !t.Float) {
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
			c.group.notePartial(x, arg, path, t)
			return x
		}
		return c.unreadable(arg, path, at)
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
