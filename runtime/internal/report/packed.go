package report

import (
	"encoding/binary"
	"strings"
)

// A Packed value is still in the bytes that left the kernel, where it takes a fraction of the memory.
// It has only numbers and strings in it, and reads as the Value that its Kind names.
type Packed struct {
	*Layout
	// Bytes has at least Size of them.
	Bytes string
}

// A Layout says how to read the Packed values of one type.
type Layout struct {
	Kind PackedKind
	Size int
	// Len counts the members. Members has one for each, but an array's has only the first.
	Len     int
	Members []Member
	// Trailer follows a string that fills its Size. Literals has the strings that are Literal.
	Trailer  string
	Literals map[string]bool
}

// A Member is a part of a Layout.
type Member struct {
	Name   string
	Offset int
	Layout *Layout
}

// A PackedKind says which Value a Packed stands for.
type PackedKind uint8

// The kinds.
const (
	PackedBool PackedKind = iota
	PackedInt
	PackedUint
	PackedPointer
	PackedString
	PackedArray
	PackedTuple
	PackedRecord
	PackedStruct
)

// Member returns one of the Len members.
func (p Packed) Member(i int) Packed {
	if p.Kind == PackedArray {
		element := p.Members[0].Layout
		return Packed{element, p.Bytes[i*element.Size:]}
	}
	return Packed{p.Members[i].Layout, p.Bytes[p.Members[i].Offset:]}
}

// Word returns a number as 64 bits, extended by its sign if it has one.
func (p Packed) Word() uint64 {
	var word uint64
	switch p.Size {
	case 1:
		word = uint64(p.Bytes[0])
	case 2:
		word = uint64(binary.NativeEndian.Uint16([]byte(p.Bytes[:2])))
	case 4:
		word = uint64(binary.NativeEndian.Uint32([]byte(p.Bytes[:4])))
	default:
		return binary.NativeEndian.Uint64([]byte(p.Bytes[:8]))
	}
	if unused := 64 - 8*p.Size; p.Kind == PackedInt {
		return uint64(int64(word<<unused) >> unused)
	}
	return word
}

// Text returns a PackedString.
func (p Packed) Text() String {
	text, _, ends := strings.Cut(p.Bytes[:p.Size], "\x00")
	s := String{Text: text, Literal: p.Literals[text]}
	if !ends {
		s.Trailer = p.Trailer
	}
	return s
}
