// Package values reads the language's values from the bytes that left the kernel. It names
// them for a report, or puts them through a printf format.
//
// A Value is a view, so reading one copies and allocates nothing. Any bytes of the right
// length are a valid value of any type.
package values

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"sonde/lang/types"
)

// A Value is some bytes and their type. It is valid as long as the bytes are.
type Value struct {
	Type  *types.Type
	bytes []byte
	// A bitfield has this many bits, which start at bit shift of bytes.
	bits, shift uint8
	hasSignBit  bool
}

// Of returns the value of type t at the start of data, which holds at least t.Size bytes.
func Of(t *types.Type, data []byte) Value {
	return Value{Type: t, bytes: data[:t.Size]}
}

// Word returns a scalar as 64 bits, extended by its sign if it has one.
func (v Value) Word() uint64 {
	var word uint64
	bits := 8 * len(v.bytes)
	switch {
	case v.bits > 0:
		return Extend(v.bitfield(), int(v.bits), v.hasSignBit)
	case bits == 8:
		word = uint64(v.bytes[0])
	case bits == 16:
		word = uint64(binary.NativeEndian.Uint16(v.bytes))
	case bits == 32:
		word = uint64(binary.NativeEndian.Uint32(v.bytes))
	default:
		return binary.NativeEndian.Uint64(v.bytes)
	}
	return Extend(word, bits, v.Type.Signed)
}

// bitfield returns the bits from the field's lowest upwards.
func (v Value) bitfield() uint64 {
	var window [9]byte
	copy(window[:], v.bytes)
	return binary.LittleEndian.Uint64(window[:])>>v.shift | uint64(window[8])<<(64-v.shift)
}

// Extend returns the low bits of word as a 64-bit number.
func Extend(word uint64, bits int, signed bool) uint64 {
	unused := uint(64-bits) & 63
	if signed {
		return uint64(int64(word<<unused) >> unused)
	}
	return word << unused >> unused
}

// Contents returns the text of a string, or the valid bytes of a buffer.
func (v Value) Contents() []byte {
	if v.Type.Kind == types.Buffer {
		data := v.bytes[types.BufferHeader:]
		return data[:min(int(binary.NativeEndian.Uint32(v.bytes)), len(data))]
	}
	if end := bytes.IndexByte(v.bytes, 0); end >= 0 {
		return v.bytes[:end]
	}
	return v.bytes
}

// Len returns the number of an array's elements, or of any other value's fields.
func (v Value) Len() int {
	if v.Type.Kind == types.Array {
		return v.Type.Len
	}
	return len(v.Type.Fields())
}

// Member returns an array's element, or any other value's field.
func (v Value) Member(i int) Value {
	if elem := v.Type.Elem; v.Type.Kind == types.Array {
		return Of(elem, v.bytes[i*elem.Size:])
	}
	return v.at(v.Type.Fields()[i])
}

func (v Value) at(field types.Field) Value {
	// A struct's layout may come from a traced file, which can place a field anywhere.
	size := field.Type.Size
	if field.Bits > 0 {
		size = (field.BitOffset + field.Bits + 7) / 8
	}
	if field.Offset < 0 || field.Offset > len(v.bytes)-size {
		return Value{Type: types.VoidType}
	}
	return Value{field.Type, v.bytes[field.Offset:][:size], uint8(field.Bits), uint8(field.BitOffset), field.Bits > 0 && field.HasSignBit()}
}

// Compare orders two values of one type: numbers by size, text by its bytes, and the rest
// member by member.
func Compare(a, b Value) int {
	switch t := a.Type; {
	case t.IsScalar():
		return CompareWords(a.Rank(), b.Rank(), t.Signed)
	case t.Kind == types.String || t.Kind == types.Buffer:
		return bytes.Compare(a.Contents(), b.Contents())
	case t.View().Is(types.List):
		return cmp.Or(Compare(a.Member(1), b.Member(1)), Compare(a.Member(0), b.Member(0)))
	case a.Len() == 0:
		return bytes.Compare(a.bytes, b.bytes)
	}
	for i := range a.Len() {
		if order := Compare(a.Member(i), b.Member(i)); order != 0 {
			return order
		}
	}
	return 0
}

// AppendSortKey adds bytes that order values as Compare does, wherever they differ.
// It stops early, and returns false, at a part that has no such bytes.
func AppendSortKey(dst []byte, v Value) (_ []byte, whole bool) {
	switch t := v.Type; {
	case t.IsScalar() && v.bits == 0:
		word := v.Rank() << (64 - 8*t.Size)
		if t.Signed {
			word ^= 1 << 63
		}
		return binary.BigEndian.AppendUint64(dst, word)[:len(dst)+t.Size], true
	case t.Kind == types.String:
		return append(append(dst, v.Contents()...), 0), true
	case t.IsScalar() || t.Kind == types.Buffer || v.Len() == 0 || t.View().Is(types.List):
		return dst, false
	}
	whole = true
	for i := 0; i < v.Len() && whole; i++ {
		dst, whole = AppendSortKey(dst, v.Member(i))
	}
	return dst, whole
}

// CompareWords orders two 64-bit numbers.
func CompareWords(a, b uint64, signed bool) int {
	if signed {
		return cmp.Compare(int64(a), int64(b))
	}
	return cmp.Compare(a, b)
}

// A Symbolic is the place, within a larger value, of a stack or a symbol.
type Symbolic struct {
	Offset int
	Type   *types.Type
}

// Symbolics lists the stacks and symbols in a value of type t, which may be nil.
func Symbolics(t *types.Type) []Symbolic {
	if t == nil {
		return nil
	}
	var found []Symbolic
	switch t.Kind {
	case types.UStack, types.KStack, types.USym, types.KSym:
		found = append(found, Symbolic{Type: t})
	case types.Tuple, types.Record:
		for _, field := range t.Fields() {
			for _, inner := range Symbolics(field.Type) {
				found = append(found, Symbolic{field.Offset + inner.Offset, inner.Type})
			}
		}
	}
	return found
}

// In returns the stack or symbol within the larger value's bytes.
func (s Symbolic) In(data []byte) Value { return Of(s.Type, data[s.Offset:]) }

// IsStack reports whether t is a user or a kernel stack.
func IsStack(t *types.Type) bool { return t.Kind == types.UStack || t.Kind == types.KStack }
