package check

import (
	"errors"
	"slices"

	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/lang/types"
)

// withGoroutine is the check of an intrinsic that may need the goroutine. Only a Go function has that in a register.
func withGoroutine(fn checked.Intrinsic) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		if kind := f.group.kind(); fn == checked.GoID && kind == probe.Tasks {
			return f.taskWord(0)
		} else if fn == checked.GoID && kind == probe.Threads {
			return f.fail(f.at, "goid is not known in a threads probe: a tasks probe runs for each goroutine")
		}
		way := f.convention()
		if way != probe.GoRegisters && (way != probe.C || fn == checked.GoID) && !f.options.System.HasKernelTypes() {
			return f.fail(f.at, "Outside a function that Go 1.17 or later has compiled, %s needs the kernel's types, and no BTF was found", f.name)
		}
		if host := processor.Host; host.GoroutineStays && way == probe.C && fn == checked.GoID {
			saved := func(register string) checked.Expr {
				return f.withSavedRegisters(word(0, f.at), func(_ checked.Expr, read savedRegisters) checked.Expr { return read(register, types.Uint64) })
			}
			return f.intrinsic(fn, types.Uint64, saved(host.Goroutine), saved(host.SP))
		}
		return f.intrinsic(fn, types.Uint64)
	}
}

// resultOnStack is retval for a function that leaves its results after its arguments, whose size only debug information gives.
func (f *call) resultOnStack() checked.Expr {
	f.dependOn(bySignature)
	if f.group.missing {
		return invalid
	}
	signature, err := f.options.System.Signature(f.group.first())
	switch {
	case err != nil:
	case signature.Result == nil:
		err = errors.New("its debug information lists none")
	case signature.Result.Err == nil:
		return scalarAs(f.argumentInMemory(signature.Result.Location, signature.Result.Type, f.at), types.Uint64.In(types.User))
	default:
		err = signature.Result.Err
	}
	f.errorf(f.at, "%s leaves its results on the stack, at a place that is not known: %v", f.group.first(), err).
		Hintf("they follow its arguments, so after two words of those the first is *(reg(\"sp\") + 16)")
	return invalid
}

func (f *call) failInUnknownGo() checked.Expr {
	f.errorf(f.at, "%s is Go code whose table of functions cannot be read, so the place of %s is not known", f.group.first(), f.name).
		Hintf("it may be obfuscated, or of a later release; if you know its calling convention, use reg() or sargN")
	return invalid
}

// Where Go's runtime keeps the name of a type, in its itab and its _type.
const (
	goTypeInMethods, goTypeFlags, goTypeName = 8, 20, 40
	// goExtraStar marks a name that the type shares with its pointer's.
	goExtraStar = 2
)

// typeName returns that of the value in a Go interface. A type that was made at run time, or is a plugin's, is a question mark.
func (c *checker) typeName(x checked.Expr, t *types.Type) checked.Expr {
	view, at := x.Type().View(), x.Span()
	table := probe.Term{Op: probe.Constant, N: int64(view.Table.Start)}
	if view.Table.Relocatable {
		if !slices.Contains(userProbes, c.group.kind()) {
			return x
		}
		c.dependOn(byAddress)
		table = probe.Term{Op: probe.NearProbe, N: int64(view.Table.Start - c.group.first().Address)}
	}
	var stmts []checked.Stmt
	number := func(address checked.Expr, offset int, t *types.Type) checked.Expr {
		return asWord(load(address, offset, t, types.User, at))
	}
	with := func(op checked.Op, x, y checked.Expr) checked.Expr { return arithmetic(op, x, y, types.Uint64, at) }
	fixed := func(name string) checked.Expr { return fromBytes(name, t, at) }
	first, start := c.temporary(&stmts, c.pointerIn(x)), c.temporary(&stmts, c.term(table, at))

	var found, read []checked.Stmt
	described := first
	if view.IsIndirect {
		described = c.temporary(&found, number(first, goTypeInMethods, types.Uint64))
	}
	name := c.temporary(&read, with(checked.Add, start, number(described, goTypeName, types.Int32)))
	star := c.temporary(&read, asWord(truth(with(checked.And, number(described, goTypeFlags, types.Uint8), word(goExtraStar, at)))))
	// The length follows a byte of flags: as a varint, or before Go 1.17 as two bytes of which the high one is first.
	one, two := c.temporary(&read, number(name, 1, types.Uint8)), c.temporary(&read, number(name, 2, types.Uint8))
	isOneByte := compare(checked.Lt, with(checked.Sub, one, word(1, at)), word(0x7f, at), at)
	long := with(checked.Or, with(checked.And, one, word(0x7f, at)), with(checked.Shl, two, word(7, at)))
	length := with(checked.Sub, choose(isOneByte, one, choose(truth(one), long, two, at), at), star)
	characters := with(checked.Add, with(checked.Add, name, star), choose(isOneByte, word(2, at), word(3, at), at))
	named := sequence(read, c.textInBuffer(readBuffer(characters, types.User, t.Size, length), t))

	isInTable := compare(checked.Lt, with(checked.Sub, described, start), word(view.Table.End-view.Table.Start, at), at)
	return sequence(stmts, choose(truth(first), sequence(found, choose(isInTable, named, fixed("?"), at)), fixed("nil"), at))
}
