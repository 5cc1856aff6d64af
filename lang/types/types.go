// Package types describes every type of the language and how its values lie in memory.
//
// A Type is immutable once built. Values are in the machine's byte order, and
// padding is zero, so that equal values have equal bytes.
package types

// Kind is the family of a type.
type Kind uint8

// The kinds, with the layout of those that have no constructor to explain it.
const (
	Invalid Kind = iota // the result of a mistake; never in a checked program
	Void
	Bool // one byte, 0 or 1
	Int  // also enums, and the bits of floats: see Type.Enum and Type.Float
	Pointer
	String // text, then NULs up to Size; a C struct's char array may lack them
	Buffer // a uint32 length, then the bytes
	Array
	Struct // a C struct or union
	Tuple
	Record
	UStack     // an opaque 8-byte identity
	KStack     // an opaque 8-byte identity
	USym       // an opaque 8-byte identity
	KSym       // an 8-byte address
	Inet       // a uint64 address family, then 16 bytes of address
	MAC        // 6 bytes
	Timestamp  // a uint32 index of the format in Program.Texts, a uint32 Clock, then uint64 nanoseconds
	CgroupPath // a uint64 cgroup id, then a uint64 index of the filter in Program.Texts
	Username   // a uint64 user id
	Aggregate  // a map's value, laid out by whoever stores it: see Type.Aggregation
)

// BufferHeader is the size of the length that precedes a buffer's bytes.
const BufferHeader = 4

// Space says whose memory an address refers to.
type Space uint8

// The address spaces.
const (
	AnySpace Space = iota // the address itself tells: negative ones are the kernel's
	Kernel
	User
	Tracked // a kernel pointer whose type the verifier knows, read by a plain load
)

// Clock is a source of nanoseconds.
type Clock uint32

// The clocks of nsecs.
const (
	BootClock Clock = iota
	MonotonicClock
	TAIClock
	SoftTAIClock // the boot clock plus TAI's offset from it at start-up
)

// Type is one type. Fields that do not concern its Kind are zero.
type Type struct {
	Kind   Kind
	Size   int   // in bytes
	Signed bool  // Int; for an Aggregate, whether its inputs are signed
	Space  Space // Pointer, and an Int that is known to hold an address
	Elem   *Type // Pointer, Array
	Len    int   // Array; 0 for a flexible member
	Name   string

	Enum        *Enum       // Int
	Float       bool        // Int: it holds an IEEE 754 number
	Link        Link        // Pointer
	Clipped     bool        // String: text that fills it was cut short, although max_strlen is more
	Stack       Stack       // UStack, KStack
	Aggregation Aggregation // Aggregate

	members *members
}

// Enum holds the names of an enumeration's values.
type Enum struct {
	Name   string // without the keyword; empty if anonymous
	Values []Enumerator
}

// Enumerator is one name of an Enum. Negative values are sign-extended.
type Enumerator struct {
	Name  string
	Value uint64
}

// The types that take no parameter.
var (
	InvalidType    = &Type{Kind: Invalid}
	VoidType       = &Type{Kind: Void}
	BoolType       = &Type{Kind: Bool, Size: 1}
	Int8           = &Type{Kind: Int, Size: 1, Signed: true}
	Int16          = &Type{Kind: Int, Size: 2, Signed: true}
	Int32          = &Type{Kind: Int, Size: 4, Signed: true}
	Int64          = &Type{Kind: Int, Size: 8, Signed: true}
	Uint8          = &Type{Kind: Int, Size: 1}
	Uint16         = &Type{Kind: Int, Size: 2}
	Uint32         = &Type{Kind: Int, Size: 4}
	Uint64         = &Type{Kind: Int, Size: 8}
	Float32        = &Type{Kind: Int, Size: 4, Float: true}
	Float64        = &Type{Kind: Int, Size: 8, Float: true}
	USymType       = &Type{Kind: USym, Size: 8}
	KSymType       = &Type{Kind: KSym, Size: 8}
	MACType        = &Type{Kind: MAC, Size: 6}
	UsernameType   = &Type{Kind: Username, Size: 8}
	InetType       = laidOut(Inet, []Field{{Type: Uint64}, {Type: ArrayOf(Uint8, 16)}})
	TimestampType  = laidOut(Timestamp, []Field{{Type: Uint32}, {Type: Uint32}, {Type: Uint64}})
	CgroupPathType = laidOut(CgroupPath, []Field{{Type: Uint64}, {Type: Uint64}})
)

// Integer returns the integer type of size bytes. Any size but 1, 2, 4 and 8,
// such as that of __int128, gives an array of bytes.
func Integer(size int, signed bool) *Type {
	for _, t := range [...]*Type{Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64} {
		if t.Size == size && t.Signed == signed {
			return t
		}
	}
	return ArrayOf(Uint8, size)
}

// FloatOf returns the type of binary floating-point numbers of size bytes. Any size but 4 and 8 gives what Integer does.
func FloatOf(size int) *Type {
	switch size {
	case Float32.Size:
		return Float32
	case Float64.Size:
		return Float64
	}
	return Integer(size, false)
}

// EnumOf returns an integer type whose values have names.
func EnumOf(enum *Enum, size int, signed bool) *Type {
	return &Type{Kind: Int, Size: size, Signed: signed, Enum: enum}
}

// StringOf returns the type of strings that take size bytes, the final NUL included.
// It also stands for C's char[size].
func StringOf(size int) *Type { return &Type{Kind: String, Size: size} }

// BufferOf returns the type of buffers of up to capacity bytes.
func BufferOf(capacity int) *Type { return &Type{Kind: Buffer, Size: BufferHeader + capacity} }

// PointerTo returns the type of pointers to elem.
func PointerTo(elem *Type, space Space) *Type {
	return &Type{Kind: Pointer, Size: 8, Elem: elem, Space: space}
}

// ArrayOf returns the type of arrays of n elements.
func ArrayOf(elem *Type, n int) *Type {
	return &Type{Kind: Array, Size: elem.Size * n, Elem: elem, Len: n}
}

// In returns t as an address in space.
func (t *Type) In(space Space) *Type {
	if t.Space == space {
		return t
	}
	moved := *t
	moved.Space = space
	return &moved
}

// Align returns the alignment of t in a tuple or record. As in bpftrace, a C struct there is only bytes.
func (t *Type) Align() int {
	switch t.Kind {
	case Invalid, Void, String, Buffer, MAC, Struct, Inet, Timestamp:
		return 1
	case Array:
		return t.Elem.Align()
	case Aggregate:
		return 8
	case Tuple, Record, CgroupPath:
		return t.members.align
	}
	return t.Size
}

// IsScalar reports whether a value of t is one machine word or less, held in a register.
func (t *Type) IsScalar() bool {
	switch t.Kind {
	case Bool, Int, Pointer, UStack, KStack, USym, KSym, Username:
		return true
	}
	return false
}

// Equal reports whether values of a and b have the same layout and meaning.
// Address spaces and the names of enums do not count.
func Equal(a, b *Type) bool {
	if a == b {
		return true
	}
	if a == nil || b == nil || a.Kind != b.Kind || a.Size != b.Size || a.Signed != b.Signed || a.Float != b.Float {
		return false
	}
	switch a.Kind {
	case Pointer, Array:
		return Equal(a.Elem, b.Elem)
	case Struct:
		return a.Name == b.Name
	case Tuple, Record:
		return sameFields(a.Fields(), b.Fields())
	}
	return a.Stack == b.Stack && a.Aggregation == b.Aggregation
}
