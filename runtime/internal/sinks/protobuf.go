package sinks

// OTLP's generated types would add 1.5 MiB, or 9%, to the memory of every run, by their initialisers
// and the pages of the binary that those touch. sonde only writes a few messages, and does so field by field.

import (
	"encoding/binary"
	"math"
	"strings"
)

// A message is some fields in Protocol Buffers' wire format. Each method adds one.
type message []byte

const varintField, fixedField, bytesField = 0, 1, 2

func (m message) tag(field, wireType uint64) message {
	return binary.AppendUvarint(m, field<<3|wireType)
}

func (m message) varint(field, value uint64) message {
	return binary.AppendUvarint(m.tag(field, varintField), value)
}

func (m message) fixed(field, value uint64) message {
	return binary.LittleEndian.AppendUint64(m.tag(field, fixedField), value)
}

func (m message) double(field uint64, value float64) message {
	return m.fixed(field, math.Float64bits(value))
}

func (m message) nested(field uint64, inner message) message {
	return append(binary.AppendUvarint(m.tag(field, bytesField), uint64(len(inner))), inner...)
}

// text makes its argument UTF-8, without which a receiver refuses the whole message.
func (m message) text(field uint64, text string) message {
	return m.nested(field, message(strings.ToValidUTF8(text, "\uFFFD")))
}

func (m message) varints(field uint64, values []uint64) message {
	var packed []byte
	for _, value := range values {
		packed = binary.AppendUvarint(packed, value)
	}
	return m.nested(field, packed)
}

// fixeds takes a slice of uint64 or of float64.
func (m message) fixeds(field uint64, values any) message {
	packed, _ := binary.Append(nil, binary.LittleEndian, values) // It fails only for a type with no fixed size.
	return m.nested(field, packed)
}

// find returns the number or the bytes in a field. A message that lacks it, or is malformed before it, gives zeros.
func (m message) find(field uint64) (number uint64, inner message) {
	next := func() uint64 {
		word, size := binary.Uvarint(m)
		if size <= 0 {
			size = len(m)
		}
		m = m[size:]
		return word
	}
	for len(m) > 0 {
		tag := next()
		if number, inner = next(), nil; tag&7 == bytesField && number <= uint64(len(m)) {
			inner, m = m[:number], m[number:]
		} else if tag&7 != varintField {
			break
		}
		if tag>>3 == field {
			return number, inner
		}
	}
	return 0, nil
}
