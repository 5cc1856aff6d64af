package check

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sonde/lang/checked"
	"sonde/lang/internal/syntax"
	"sonde/lang/processor"
	"sonde/lang/types"
)

func stringBuiltins() []Builtin {
	return []Builtin{
		{Form: "str(pointer, [size])", Result: "string", check: checkStr,
			Doc: "Reads a C string, of up to `max_strlen` bytes. `size` counts the final NUL. `str($1)` is a parameter's text."},
		{Form: "strlen(string)", Result: "uint64", check: checkStrlen, Doc: "The number of characters."},
		{Form: "strcap(string)", Result: "int64", Doc: "The bytes that the string's type can hold.",
			check: func(f *call) checked.Expr { return constant(uint64(f.str(0).Type().Size), types.Int64, f.at) }},
		{Form: "strncmp(a, b, n)", Result: "uint64", check: checkStrncmp, Doc: "0 if the first `n` characters agree, else 1."},
		{Form: "strstr(haystack, needle)", Result: "int64", check: checkStrstr, Doc: "Where the needle first occurs, or -1."},
		{Form: "strcontains(haystack, needle)", Result: "bool", Doc: "Whether the needle occurs.",
			check: func(f *call) checked.Expr { return compare(checked.Ge, checkStrstr(f), zero(types.Int64, f.at), f.at) }},
		{Form: "str_concat(a, b)", Result: "string", check: checkConcat, Doc: "One string after the other, cut to `max_strlen` bytes."},
		{Form: "strerror(errno)", Result: "string", check: checkStrerror, Doc: "Describes an error number of either sign."},
		{Form: "signal_name(number, [symbol])", Result: "string", check: checkSignalName, Doc: "Describes a signal. With the word `symbol`, gives a name such as `SIGSEGV`."},
		{Form: "syscall_name(number)", Result: "string", Doc: "Names a system call.",
			check: func(f *call) checked.Expr { return f.describe(f.integer(0), syscallTable(), unknownSyscall) }},
		{Form: "default_str_length", Result: "int", Doc: "The value of `max_strlen`.",
			check: func(f *call) checked.Expr { return integerLiteral(uint64(f.config.MaxStrlen), false, f.at) }},
	}
}

func isCharacters(t *types.Type) bool {
	return (t.Kind == types.Array || t.Kind == types.Pointer) && t.Elem.Kind == types.Int && t.Elem.Size == 1
}

// str returns a string, an array of bytes, or what a pointer to bytes points to.
func (f *call) str(i int) checked.Expr {
	if s, ok := f.parameterText(f.args[i]); ok {
		return text(s, f.span(f.args[i]))
	}
	x := f.any(i)
	switch t := x.Type(); {
	case viewOf(t).Is(types.Text, types.Interface):
		return f.viewAsString(x, nil)
	case isCharacters(t) && t.Kind == types.Pointer:
		return readString(x, spaceOf(x), f.config.MaxStrlen, nil)
	case isCharacters(t) && t.Size > 0:
		return reinterpret(x, types.StringOf(t.Size))
	}
	return f.expect(x, x.Type().Kind == types.String, "a string", text("", f.at))
}

// strSource returns str's first argument, in which $1 and $1 + n are text.
func (f *call) strSource() checked.Expr {
	if s, ok := f.parameterText(f.args[0]); ok {
		return text(s, f.at)
	}
	if sum, ok := f.args[0].(*syntax.Binary); ok && sum.Op == "+" {
		for _, order := range [][2]syntax.Expr{{sum.X, sum.Y}, {sum.Y, sum.X}} {
			if s, ok := f.parameterText(order[0]); ok {
				return f.keep(f.operate(checked.Add, text(s, f.at), f.value(order[1]), f.at))
			}
		}
	}
	return f.keep(f.header(f.args[0]))
}

func checkStr(f *call) checked.Expr {
	x, capacity := f.strSource(), f.config.MaxStrlen
	if x.Type().Enum != nil {
		return f.enumeratorName(x)
	}
	if viewOf(x.Type()).Is(types.Text, types.Sequence, types.Interface, types.Choice) {
		return f.viewAsString(x, f.optionalLength())
	}
	if size := x.Type().Size; isBytes(x.Type()) && size > 0 {
		capacity = min(capacity, size)
	}
	var size checked.Expr
	if f.has(1) {
		size = f.integer(1)
		if n, known := constantOf(size); known && size.Type().Signed && int64(n) < 0 {
			return f.fail(size.Span(), "str() cannot use negative length (%d)", int64(n))
		} else if known && n < uint64(capacity) {
			capacity = int(n) + 1
		}
	}
	s, isText := textOf(x)
	n, sized := constantOf(size)
	switch _, inMemory := x.(*checked.Load); {
	case isText && size == nil:
		return text(s, f.at)
	case isText && sized:
		return text(s[:min(uint64(len(s)), n)], f.at)
	case x.Type().Kind == types.String && !inMemory && size == nil:
		return x
	}
	return f.throughAddress(x, func(address checked.Expr) checked.Expr {
		read := readString(address, spaceOf(address), capacity, size)
		read.At = f.at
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

// viewAsString gives the bytes of a text or a list, the type in an interface, and the name of a variant.
func (f *call) viewAsString(x, limit checked.Expr) checked.Expr {
	read := func(x checked.Expr) checked.Expr {
		switch view := viewOf(x.Type()); {
		case view.Kind == types.Interface, view.Kind == types.Text && limit == nil && !isPointer(x):
			return f.show(x)
		case view.Kind == types.Choice:
			return f.variantName(x)
		}
		return f.textIn(x, limit, types.StringOf(f.config.MaxStrlen))
	}
	if isPointer(x) && !isReferenceToView(x.Type()) {
		x = f.dereference(x, f.at)
	}
	if limit == nil || isConstant(limit) {
		return f.keep(f.onEntry(x, read))
	}
	return f.keep(read(x))
}

// throughAddress reads from what x points to, or from x itself if it is a string or array.
func (f *call) throughAddress(x checked.Expr, read func(address checked.Expr) checked.Expr) checked.Expr {
	if _, inMemory := x.(*checked.Load); inMemory || !isBytes(x.Type()) {
		return read(f.asPointer(x))
	}
	return f.throughVariable(x, read)
}

// throughVariable gives x an address.
func (c *checker) throughVariable(x checked.Expr, read func(address checked.Expr) checked.Expr) checked.Expr {
	v := c.newVar("", x.Type())
	v.Addressed = true
	address := &checked.Address{Typed: typed(types.PointerTo(v.Type, types.Kernel), x.Span()), Var: v}
	return sequence([]checked.Stmt{assign(v, x)}, read(address))
}

func checkStrlen(f *call) checked.Expr {
	x := f.str(0)
	if s, known := textOf(x); known {
		return word(uint64(len(s)), f.at)
	}
	return f.intrinsic(checked.StrLen, types.Uint64, x)
}

func checkStrncmp(f *call) checked.Expr {
	x, y, n := f.str(0), f.str(1), int(f.number(2, 0, math.MaxInt64))
	a, aKnown := textOf(x)
	b, bKnown := textOf(y)
	if aKnown && bKnown {
		return asWord(boolean(a[:min(n, len(a))] != b[:min(n, len(b))], f.at))
	}
	return f.intrinsic(checked.StrNCmp, types.Uint64, x, y, word(uint64(n), f.at))
}

func checkStrstr(f *call) checked.Expr {
	x, y := f.str(0), f.str(1)
	haystack, haystackKnown := textOf(x)
	needle, needleKnown := textOf(y)
	if haystackKnown && needleKnown {
		return constant(uint64(strings.Index(haystack, needle)), types.Int64, f.at)
	}
	return f.intrinsic(checked.StrStr, types.Int64, x, y)
}

func checkConcat(f *call) checked.Expr {
	x, y := f.str(0), f.str(1)
	a, aKnown := textOf(x)
	b, bKnown := textOf(y)
	if aKnown && bKnown {
		return f.joinTexts(a, b, f.at)
	}
	// The size is one of few, so that $s = str_concat($s, x) converges.
	size := max(x.Type().Size, y.Type().Size, f.config.MaxStrlen)
	return f.intrinsic(checked.StrConcat, types.StringOf(size), x, y)
}

// describe looks a number up in a table of texts.
func (f *call) describe(number checked.Expr, table []string, otherwise string) checked.Expr {
	const size = 64
	t := types.StringOf(size)
	if n, known := constantOf(number); known && n < uint64(len(table)) {
		return fromBytes(table[n], t, f.at)
	} else if known {
		return fromBytes(otherwise, t, f.at)
	}
	return &checked.Lookup{Typed: typed(t, f.at), Index: asWord(number), Table: table, Default: otherwise}
}

// asInC undoes the lowering of the first letter that Go applies to the C library's messages.
func asInC(message string) string { return strings.ToUpper(message[:1]) + message[1:] }

const unknownError = "Unknown error"

var errorDescriptions = sync.OnceValue(func() []string {
	const lastErrno = 133
	table := []string{"Success"}
	for errno := syscall.Errno(1); errno <= lastErrno; errno++ {
		if message := errno.Error(); errno == syscall.Errno(lastErrno) {
			table = append(table, "Memory page has hardware error") // newer than Go's table
		} else if strings.HasPrefix(message, "errno ") {
			table = append(table, unknownError)
		} else {
			table = append(table, asInC(message))
		}
	}
	return table
})

func checkStrerror(f *call) checked.Expr {
	magnitude := f.reuse(scalarAs(scalarAs(f.integer(0), types.Int32), types.Int64), func(n checked.Expr) checked.Expr {
		origin := zero(types.Int64, f.at)
		return choose(compare(checked.Lt, n, origin, f.at), arithmetic(checked.Sub, origin, n, types.Int64, f.at), n, f.at)
	})
	return f.describe(magnitude, errorDescriptions(), unknownError)
}

const (
	lastStandardSignal  = 31
	firstRealTimeSignal = 34
	lastSignal          = 64
)

var signalDescriptions = sync.OnceValue(func() []string {
	table := make([]string, lastSignal+1)
	for n := range table {
		switch {
		case n >= firstRealTimeSignal:
			table[n] = fmt.Sprint("Real-time signal ", n-firstRealTimeSignal)
		case n == 0 || n > lastStandardSignal:
			table[n] = fmt.Sprint("Unknown signal ", n)
		default:
			table[n] = asInC(syscall.Signal(n).String())
		}
	}
	return table
})

const unknownSyscall = "Unknown syscall"

var syscallTable = sync.OnceValue(func() []string {
	var table []string
	for first, names := range processor.Host.Syscalls.Names {
		for i, name := range strings.Fields(names) {
			for len(table) <= first+i {
				table = append(table, unknownSyscall)
			}
			table[first+i] = name
		}
	}
	return table
})

func checkSignalName(f *call) checked.Expr {
	if !f.has(1) {
		return f.describe(f.integer(0), signalDescriptions(), "N/A")
	}
	const lastSignal = 64
	f.keyword(1, "symbol")
	names := make([]string, lastSignal+1)
	for n := range names {
		names[n] = cmp.Or(unix.SignalName(unix.Signal(n)), fmt.Sprint("SIG", n))
	}
	return f.describe(f.integer(0), names, "N/A")
}
