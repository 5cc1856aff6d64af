package types

import (
	"slices"
	"sync"
)

// Field is a member of a struct, tuple or record.
type Field struct {
	Name   string // empty in a tuple
	Type   *Type
	Offset int // in bytes

	// A bitfield is Bits wide, and starts BitOffset (0 to 7) bits above the
	// lowest bit of the byte at Offset. Bits is 0 for any other field.
	Bits, BitOffset int
}

type members struct {
	align        int
	fields       func() []Field
	view         func() *View
	virtualBases func() []VirtualBase
}

// TupleOf returns the type of tuples of elems.
func TupleOf(elems ...*Type) *Type {
	fields := make([]Field, len(elems))
	for i, elem := range elems {
		fields[i].Type = elem
	}
	return laidOut(Tuple, fields)
}

// RecordOf returns the type of records with the names and types of fields.
func RecordOf(fields ...Field) *Type { return laidOut(Record, slices.Clone(fields)) }

// laidOut gives the fields their offsets as a C compiler would.
func laidOut(kind Kind, fields []Field) *Type {
	size, align := 0, 1
	for i, f := range fields {
		fields[i].Offset = roundUp(size, f.Type.Align())
		size = fields[i].Offset + f.Type.Size
		align = max(align, f.Type.Align())
	}
	return &Type{Kind: kind, Size: roundUp(size, align), members: &members{align: align, fields: func() []Field { return fields }}}
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// StructOf returns a C struct or union. Its name includes the keyword, as in
// "struct file". resolve is called once, when the fields are first needed, which
// lets types refer to themselves and keeps unused ones undecoded. The members of
// a nameless struct or union among its results are lifted into this one.
func StructOf(name string, size int, resolve func() []Field) *Type {
	fields := sync.OnceValue(func() []Field { return flatten(resolve()) })
	return &Type{Kind: Struct, Size: size, Name: name, members: &members{fields: fields}}
}

// LaidOutStruct returns a struct whose fields lie as those of a record.
func LaidOutStruct(name string, fields ...Field) *Type {
	record := RecordOf(fields...)
	return StructOf(name, record.Size, record.Fields)
}

func flatten(fields []Field) []Field {
	var flat []Field
	for _, f := range fields {
		if f.Name != "" {
			flat = append(flat, f)
			continue
		}
		for _, inner := range f.Type.Fields() {
			inner.Offset += f.Offset
			flat = append(flat, inner)
		}
	}
	return flat
}

// Fields returns the members of t in order, or nil if it has none.
func (t *Type) Fields() []Field {
	if t.members == nil {
		return nil
	}
	return t.members.fields()
}

// Field returns the member of t called name.
func (t *Type) Field(name string) (Field, bool) {
	for _, f := range t.Fields() {
		if f.Name == name {
			return f, true
		}
	}
	return Field{}, false
}

func sameFields(a, b []Field) bool {
	return slices.EqualFunc(a, b, func(x, y Field) bool { return x.Name == y.Name && Equal(x.Type, y.Type) })
}

// HasSignBit reports whether a bitfield can be negative. That of an enum is taken to be only if
// the enum has such a value, since BTF before Linux 6.0 calls every enum signed.
func (f *Field) HasSignBit() bool {
	return f.Type.Signed && (f.Type.Enum == nil || slices.ContainsFunc(f.Type.Enum.Values, func(e Enumerator) bool { return int64(e.Value) < 0 }))
}

// A VirtualBase is a base class of C++ whose place differs from object to object. The part at Offset starts with a pointer
// to a table, which has the base's distance from that part at Slot.
type VirtualBase struct {
	Type         *Type
	Offset, Slot int
}

// WithVirtualBases returns a struct like t that has those. resolve is called once, when they are first needed.
func (t *Type) WithVirtualBases(resolve func() []VirtualBase) *Type {
	derived, members := *t, *t.members
	derived.members, members.virtualBases = &members, sync.OnceValue(resolve)
	return &derived
}

// VirtualBases returns those of a struct.
func (t *Type) VirtualBases() []VirtualBase {
	if t.members == nil || t.members.virtualBases == nil {
		return nil
	}
	return t.members.virtualBases()
}
