package dotnet

// The JIT says at which offsets of its code each statement of the IL starts. The runtime's docs describe
// the table as the contract DebugInfo.

import "math"

// A bound is where the code for an offset in the IL starts.
type bound struct{ native, il uint32 }

// Offsets in the IL are stored above these.
const (
	epilogue = iota
	prologue
	noMapping
	firstOffset
)

// A bitReader reads the lowest bits of each byte first.
type bitReader struct {
	data []byte
	at   uint64
}

func (r *bitReader) ended() bool { return r.at > 8*uint64(len(r.data)) }

func (r *bitReader) bits(count uint32) (value uint32) {
	for i := range min(count, 32) {
		value |= uint32(number(r.data, r.at/8, 1)) >> (r.at % 8) & 1 << i
		r.at++
	}
	return value
}

// nibbles reads a number that has three bits in each, and a fourth if more follow.
func (r *bitReader) nibbles() (value uint32) {
	for {
		nibble := r.bits(4)
		if value = value<<3 | nibble&7; nibble < 8 {
			return value
		}
	}
}

// decodeBounds reads entries that are numbers in nibbles, or from .NET 10 are packed into fields of equal widths.
func decodeBounds(data []byte, packed bool) (bounds []bound) {
	r := bitReader{data: data}
	count := r.nibbles()
	next := func() (delta, il uint32) {
		delta, il = r.nibbles(), r.nibbles()
		r.nibbles() // the kind of place
		return delta, il
	}
	if packed {
		deltaBits, ilBits := r.nibbles()+1, r.nibbles()+1
		r.at = (r.at + 7) &^ 7
		next = func() (delta, il uint32) {
			r.bits(2) // the kind of place
			return r.bits(deltaBits), r.bits(ilBits)
		}
	}
	for native := uint32(0); count > 0; count-- {
		delta, il := next()
		if native += delta; r.ended() {
			break
		}
		bounds = append(bounds, bound{native, il})
	}
	return bounds
}

// ilOffsetAt returns the last statement to start at or before an offset in the code. As in .NET's own traces,
// an epilogue counts as the method's end, and code that belongs to no statement as its start.
func ilOffsetAt(bounds []bound, native uint32) (il uint32) {
	for _, b := range bounds {
		switch {
		case b.native > native:
			return il
		case b.il == epilogue:
			il = math.MaxUint32
		case b.il == prologue, b.il == noMapping:
			il = 0
		default:
			il = b.il - firstOffset
		}
	}
	return il
}
