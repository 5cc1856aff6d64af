// Package wire decodes the little-endian and variable-length numbers of DWARF.
package wire

import "encoding/binary"

// Decoder reads Data from Pos on. A read past the end gives zero and sets
// Failed, so that a caller checks once after several reads.
type Decoder struct {
	Data   []byte
	Pos    int
	Failed bool
}

// More reports whether any input is left.
func (d *Decoder) More() bool { return d.Pos < len(d.Data) }

// Fail marks the input as bad, and skips the rest of it.
func (d *Decoder) Fail() { d.Pos, d.Failed = len(d.Data), true }

// Bytes returns the next n bytes.
func (d *Decoder) Bytes(n uint64) []byte {
	if n > uint64(len(d.Data)-d.Pos) {
		d.Fail()
		return nil
	}
	d.Pos += int(n)
	return d.Data[d.Pos-int(n) : d.Pos]
}

// Block returns bytes that follow their length.
func (d *Decoder) Block() []byte { return d.Bytes(d.ULEB()) }

// Byte reads one byte.
func (d *Decoder) Byte() byte {
	if !d.More() {
		d.Failed = true
		return 0
	}
	d.Pos++
	return d.Data[d.Pos-1]
}

// Unsigned reads an integer of up to 8 bytes.
func (d *Decoder) Unsigned(size uint64) uint64 {
	var word [8]byte
	copy(word[:], d.Bytes(size))
	return binary.LittleEndian.Uint64(word[:])
}

// Signed reads a signed integer of 1 to 8 bytes.
func (d *Decoder) Signed(size uint64) int64 {
	unused := 64 - 8*size
	return int64(d.Unsigned(size)<<unused) >> unused
}

// ULEB reads an unsigned LEB128 number.
func (d *Decoder) ULEB() uint64 {
	value, _ := d.leb()
	return value
}

// SLEB reads a signed LEB128 number.
func (d *Decoder) SLEB() int64 {
	value, bits := d.leb()
	unused := 64 - min(bits, 64)
	return int64(value<<unused) >> unused
}

func (d *Decoder) leb() (value uint64, bits uint) {
	for bits < 70 {
		b := d.Byte()
		value |= uint64(b&0x7f) << bits
		bits += 7
		if b < 0x80 {
			return value, bits
		}
	}
	d.Fail()
	return 0, bits
}
