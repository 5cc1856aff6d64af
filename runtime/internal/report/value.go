package report

// A Value is one of the types below, a *Stack, a *Packed, or a map's Stats, Histogram or Series.
// It is nil for void, and for a field that lies outside its struct.
type Value interface{ isValue() }

// The values that have no members.
type (
	Bool    bool
	Int     int64
	Uint    uint64
	Pointer uint64
	Buffer  []byte
	// A Float came as one of 32 or 64 Bits.
	Float struct {
		Value float64
		Bits  int
	}
	// An Enum is an Int or a Uint that has a name.
	Enum struct {
		Name   string
		Number Value
	}
	// A String may hold any bytes.
	String struct {
		Text string
		// Trailer follows a string that was cut short.
		Trailer string
		// Literal is set if the script itself spells the text, whose control characters are then meant.
		Literal bool
	}
	// A Symbol names an address in the kernel or in a program.
	Symbol string
	// A CgroupPath is "hierarchy:path", or several of those.
	CgroupPath string
	// A User has no Name if the machine knows none.
	User struct {
		ID   uint64
		Name string
	}
	// Formatted is a time, a network address, or the mark of a list that goes on. No traced process has chosen its characters.
	Formatted string
)

// The values that have members. A Record is the script's, and a Struct is a traced program's.
type (
	Array  []Value
	Tuple  []Value
	Record []Field
	Struct []Field
)

// A Variant is a value of an enum whose names may hold values. Those are nil, a Tuple or a Struct.
type Variant struct {
	Name   string
	Values Value
}

// A Field is a member of a Record or a Struct.
type Field struct {
	Name  string
	Value Value
}

// Integer returns an Int or a Uint.
func Integer(word uint64, signed bool) Value {
	if signed {
		return Int(word)
	}
	return Uint(word)
}

func (Bool) isValue()       {}
func (Int) isValue()        {}
func (Uint) isValue()       {}
func (Float) isValue()      {}
func (Pointer) isValue()    {}
func (Buffer) isValue()     {}
func (Enum) isValue()       {}
func (String) isValue()     {}
func (Symbol) isValue()     {}
func (CgroupPath) isValue() {}
func (User) isValue()       {}
func (Formatted) isValue()  {}
func (Array) isValue()      {}
func (Tuple) isValue()      {}
func (Record) isValue()     {}
func (Struct) isValue()     {}
func (Variant) isValue()    {}
func (*Stack) isValue()     {}
func (*Packed) isValue()    {}
func (Stats) isValue()      {}
func (Histogram) isValue()  {}
func (Series) isValue()     {}
