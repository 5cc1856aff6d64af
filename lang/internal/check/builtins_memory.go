package check

import (
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"syscall"

	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// typedProbes are those whose pointer arguments the verifier follows.
var typedProbes = []probe.Kind{probe.Fentry, probe.Fexit, probe.Iter, probe.RawTracepoint}

func memoryBuiltins() []Builtin {
	return []Builtin{
		{Form: "buf(data, [length])", Result: "buffer", check: checkBuf, Doc: "Reads bytes, up to `max_strlen`. An array needs no length."},
		{Form: "memcmp(a, b, n)", Result: "int32", check: checkMemcmp, Doc: "Compares `n` bytes of two values, or of what two pointers point to."},
		{Form: "kptr(pointer)", Result: "pointer", check: inSpace(types.Kernel), Doc: "Marks a pointer as the kernel's."},
		{Form: "uptr(pointer)", Result: "pointer", check: inSpace(types.User), Doc: "Marks a pointer as a program's."},
		{Form: "container_of(pointer, type, field)", Result: "pointer", check: checkContainerOf, Doc: "The struct that holds the field pointed to."},
		{Form: "is_err(pointer)", Result: "bool", check: checkIsErr, Doc: "Whether a kernel pointer encodes an error number."},
		{Form: "path(path, [size])", Result: "string", check: checkPath, Only: []probe.Kind{probe.Fentry, probe.Fexit, probe.Iter},
			Doc: "The full name of a `struct path`, in the functions where the kernel allows it."},
		{Form: "bswap(n)", Result: "integer", check: checkByteSwap, Doc: "Reverses the bytes of an integer."},
		{Form: "ntop([family], address)", Result: "inet", check: checkNtop, Doc: "Prints an integer, or an array of 4 or 16 bytes, as an IP address."},
		{Form: "pton(text)", Result: "uint8[4] or uint8[16]", check: checkPton, Doc: "The bytes of an IP address."},
		{Form: "macaddr(address)", Result: "mac_address", check: checkMAC, Doc: "Prints 6 bytes as a MAC address."},
		{Form: "socket_cookie(sock)", Result: "uint64", Only: typedProbes, Doc: "A number that identifies a `struct sock` for its life.",
			check: func(f *call) checked.Expr {
				return f.intrinsic(checked.SocketCookie, types.Uint64, f.kernelObject(0, "struct sock"))
			}},
		{Form: "skboutput(file, skb, length, offset)", Result: "uint32", check: checkSkbOutput, Only: typedProbes,
			Doc: "Appends a packet to a pcap file; 0 if it worked."},
	}
}

func checkBuf(f *call) checked.Expr {
	x, capacity := f.keep(f.header(f.args[0])), max(1, f.config.MaxStrlen-types.BufferHeader)
	if viewOf(x.Type()).Is(types.Text, types.Sequence) && (!isPointer(x) || !f.has(1)) {
		if f.has(1) {
			return f.bytesIn(x, f.integer(1), capacity)
		}
		return f.onEntry(x, func(x checked.Expr) checked.Expr { return f.bytesIn(x, nil, capacity) })
	}
	if size := x.Type().Size; !x.Type().IsScalar() && size > 0 && !f.has(1) {
		capacity = min(capacity, size)
	} else if !f.has(1) {
		return f.fail(f.at, "buf() expects a length argument for non-array type %s", x.Type())
	}
	length := checked.Expr(word(uint64(capacity), f.at))
	if f.has(1) {
		length = f.integer(1)
	}
	if n, known := constantOf(length); known && length.Type().Signed && int64(n) < 0 {
		return f.fail(length.Span(), "buf() cannot use negative length (%d)", int64(n))
	} else if known {
		capacity = int(min(n, uint64(capacity)))
	}
	if _, inMemory := x.(*checked.Load); !inMemory && isBytes(x.Type()) && x.Type().Size < capacity {
		x = reinterpret(x, types.ArrayOf(types.Uint8, capacity)) // nothing beyond our own value may be read
	}
	return f.throughAddress(x, func(address checked.Expr) checked.Expr {
		read := f.intrinsic(checked.Buf, types.BufferOf(capacity), asWord(address), asWord(length))
		read.Space = spaceOf(address)
		return read
	})
}

// bytes returns the first n bytes of x, or of what it points to.
func (f *call) bytes(x checked.Expr, n int) checked.Expr {
	t := types.ArrayOf(types.Uint8, n)
	if isPointer(x) {
		return load(x, 0, t, spaceOf(x), f.at)
	}
	if x.Type().Size < n {
		f.fail(x.Span(), "%s() needs %d bytes, and '%s' has %d", f.name, n, x.Type(), x.Type().Size)
		return zero(t, f.at)
	}
	return reinterpret(x, t)
}

func checkMemcmp(f *call) checked.Expr {
	x, y, length := f.any(0), f.any(1), f.integer(2)
	size := min(f.extent(x), f.extent(y))
	if n, known := constantOf(length); known && n > 0 && n <= MaxValueBytes {
		return f.intrinsic(checked.MemCmp, types.Int32, f.bytes(x, int(n)), f.bytes(y, int(n)), word(n, f.at))
	} else if size == 0 {
		return zero(types.Int32, f.at)
	}
	var stmts []checked.Stmt
	x, y = f.temporary(&stmts, f.bytes(x, size)), f.temporary(&stmts, f.bytes(y, size))
	length = f.temporary(&stmts, asWord(length))
	return sequence(stmts, f.firstDifference(x, y, length))
}

// extent returns how many bytes x has, or may be read where it points.
func (f *call) extent(x checked.Expr) int {
	if a, ok := x.(*checked.Address); ok {
		return a.T.Elem.Size
	} else if isPointer(x) {
		return f.config.MaxStrlen
	}
	return x.Type().Size
}

// firstDifference is memcmp as a loop, for two arrays of one type and a length that is not a constant.
func (f *call) firstDifference(x, y, length checked.Expr) checked.Expr {
	i, result := f.newVar("", types.Uint64), f.newVar("", types.Int32)
	index := &checked.VarRef{Typed: typed(i.Type, f.at), Var: i}
	difference := &checked.VarRef{Typed: typed(result.Type, f.at), Var: result}
	byteOf := func(array checked.Expr) checked.Expr {
		return &checked.Element{Typed: typed(types.Uint8, f.at), X: array, Index: index}
	}
	leave := []checked.Stmt{&checked.Break{Placed: placed(f.at)}}
	body := slices.Concat(
		ifStmt(compare(checked.Ge, index, length, f.at), leave, nil),
		[]checked.Stmt{assign(result, scalarAs(arithmetic(checked.Sub, byteOf(x), byteOf(y), types.Int64, f.at), types.Int32))},
		ifStmt(truth(difference), leave, nil))
	loop := &checked.ForRange{Placed: placed(f.at), Var: i, Start: word(0, f.at), End: word(uint64(x.Type().Size), f.at), Body: body}
	return sequence([]checked.Stmt{assign(result, zero(types.Int32, f.at)), loop}, difference)
}

func inSpace(space types.Space) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		x := f.pointer(0)
		if !isPointer(x) {
			return scalarAs(x, types.Uint64.In(space))
		}
		return scalarAs(x, x.Type().In(space))
	}
}

func checkContainerOf(f *call) checked.Expr {
	pointer, t := f.pointer(0), f.typeArgument(1)
	return arithmetic(checked.Sub, pointer, word(f.offsetIn(t, f.args[2]), f.at), types.PointerTo(t, pointer.Type().Space), f.at)
}

func checkIsErr(f *call) checked.Expr {
	const mostErrno = 4095
	return compare(checked.Gt, asWord(f.pointer(0)), word(math.MaxUint64-mostErrno, f.at), f.at)
}

// kernelObject returns a pointer to a struct, in a form that a kernel helper accepts.
func (f *call) kernelObject(i int, name string) checked.Expr {
	x := f.pointer(i)
	return f.tracked(f.expect(x, isPointer(x) && x.Type().Elem.Name == name, "a "+name+" *", x))
}

func checkPath(f *call) checked.Expr {
	path, size := f.kernelObject(0, "struct path"), f.config.MaxStrlen
	if f.has(1) {
		size = min(size, int(f.number(1, 1, math.MaxInt32)))
	}
	return f.intrinsic(checked.Path, types.StringOf(size), path)
}

func checkByteSwap(f *call) checked.Expr {
	x := f.integer(0)
	t := types.Integer(x.Type().Size, false)
	if value, known := constantOf(x); known {
		return constant(bits.ReverseBytes64(value)>>(64-8*t.Size), t, f.at)
	}
	if t.Size == 1 {
		return scalarAs(x, t)
	}
	return f.intrinsic(checked.ByteSwap, t, scalarAs(x, t))
}

func checkNtop(f *call) checked.Expr {
	family := checked.Expr(word(syscall.AF_INET, f.at))
	if f.has(1) {
		family = asWord(f.integer(0))
	}
	x := f.any(len(f.args) - 1)
	switch size := x.Type().Size; {
	case isInteger(x):
		x = scalarAs(x, types.Uint32)
	case !isBytes(x.Type()) || size != 4 && size != 16:
		return f.expect(x, false, "an integer, or an array of 4 or 16 bytes", invalid)
	case size == 16 && !f.has(1):
		family = word(syscall.AF_INET6, f.at)
	}
	return &checked.Compose{Typed: typed(types.InetType, f.at), Parts: []checked.Expr{family, reinterpret(x, types.InetType.Fields()[1].Type)}}
}

func checkPton(f *call) checked.Expr {
	written := f.literal(0)
	address, err := netip.ParseAddr(written)
	if err != nil {
		return f.fail(f.at, "pton() expects a valid IPv4 or IPv6 address, got %s", written)
	}
	return fromBytes(string(address.AsSlice()), types.ArrayOf(types.Uint8, address.BitLen()/8), f.at)
}

func checkMAC(f *call) checked.Expr {
	x := f.any(0)
	if isAddress(x) {
		return load(x, 0, types.MACType, spaceOf(x), f.at)
	}
	return reinterpret(f.expect(x, isBytes(x.Type()) && x.Type().Size >= types.MACType.Size, "an array of 6 bytes, or a pointer", x), types.MACType)
}

func checkSkbOutput(f *call) checked.Expr {
	file := f.literal(0)
	result := f.intrinsic(checked.SkbOutput, types.Uint32, f.kernelObject(1, "struct sk_buff"), asWord(f.integer(2)), asWord(f.integer(3)))
	result.Text = file
	return result
}
