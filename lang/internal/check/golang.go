package check

import (
	"errors"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/lang/types"
)

// This file reads Go's strings and slices. Each is a header: a struct with an address and a length.
// A string's header turns into its text, unless an operator or a builtin asks for the header.

const addressField, lengthField = 0, 1

// isHeader does not take the mark on trust, since it comes from a traced file.
func isHeader(x checked.Expr) bool {
	if x.Type().Sequence == types.NoSequence {
		return false
	}
	fields := x.Type().Fields()
	return len(fields) > lengthField && fields[addressField].Type.Kind == types.Pointer && fields[lengthField].Type.Kind == types.Int
}

// withHeader builds an expression from the two fields of a header, which is evaluated once.
func (c *checker) withHeader(x checked.Expr, build func(address, length checked.Expr) checked.Expr) checked.Expr {
	return c.reuse(x, func(x checked.Expr) checked.Expr {
		return build(c.fieldAt(x, addressField, x.Span()), asWord(c.fieldAt(x, lengthField, x.Span())))
	})
}

// asText turns a Go string into a string, and leaves anything else alone.
func (c *checker) asText(x checked.Expr) checked.Expr {
	if x.Type().Sequence != types.GoString || !isHeader(x) {
		return x
	}
	return c.sequenceText(x, nil)
}

// sequenceText goes by way of a buffer. Reading a string would touch the byte after it, which need not be mapped.
func (c *checker) sequenceText(x, limit checked.Expr) checked.Expr {
	size := c.config.MaxStrlen
	buffer := c.sequenceBytes(x, limit, size)
	return reinterpret(c.part(buffer, types.BufferHeader, types.ArrayOf(types.Uint8, size), x.Span()), types.StringOf(size))
}

// sequenceBytes reads the elements into a buffer: at most limit bytes, unless that is nil.
func (c *checker) sequenceBytes(x, limit checked.Expr, capacity int) checked.Expr {
	at := x.Span()
	return c.withHeader(x, func(address, length checked.Expr) checked.Expr {
		size := asWord(scaled(length, address.Type()))
		if limit != nil {
			size = c.reuse(asWord(limit), func(limit checked.Expr) checked.Expr {
				return choose(compare(checked.Lt, limit, size, at), limit, size, at)
			})
		}
		read := intrinsic(checked.Buf, types.BufferOf(capacity), at, asWord(address), size)
		read.Space = types.User
		return read
	})
}

// optionalLength returns the second argument of str or buf, or nil.
func (f *call) optionalLength() checked.Expr {
	if !f.has(1) {
		return nil
	}
	return f.integer(1)
}

func (c *checker) sequenceElement(x, index checked.Expr, at diag.Span) checked.Expr {
	address := c.withHeader(x, func(start, length checked.Expr) checked.Expr { return c.elementAddress(start, index, length, at) })
	return load(address, 0, address.Type().Elem, types.User, at)
}

// withGoroutine is the check of an intrinsic that may need the goroutine. Only a Go function has that in a register.
func withGoroutine(fn checked.Intrinsic) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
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
