package python

import (
	"encoding/binary"
	"strings"
)

// A Code is what names the frames of one code object.
type Code struct {
	Name, File string
	Minor      uint8
	FirstLine  int
	// Lines is co_linetable, or the start of it.
	Lines []byte
}

// HasQualifiedName reports whether Name is that, as in Cart.run. If not, Definitions may have it.
func (c *Code) HasQualifiedName() bool { return c.Minor > 10 }

// Text decodes a string whose characters have 1, 2 or 4 bytes each.
func Text(data []byte, width int) string {
	var text strings.Builder
	for ; width > 0 && len(data) >= width; data = data[width:] {
		var character [4]byte
		copy(character[:], data[:width])
		text.WriteRune(rune(binary.LittleEndian.Uint32(character[:])))
	}
	return text.String()
}

// Line returns the line of the instruction with an index, or 0 if it has none.
func (c *Code) Line(instruction int) int {
	switch {
	case instruction < 0:
		return c.FirstLine // the frame has not started
	case c.Minor == 10:
		return c.lineInPairs(instruction)
	}
	return c.lineInLocations(instruction)
}

// lineInPairs reads 3.10's table, whose entries are a length in bytes and a change of line.
func (c *Code) lineInPairs(instruction int) int {
	const noLine, instructionSize = -128, 2
	line, left := c.FirstLine, instruction*instructionSize
	for table := c.Lines; len(table) >= 2; table = table[2:] {
		change := int(int8(table[1]))
		left -= int(table[0])
		switch {
		case change != noLine:
			if line += change; left < 0 {
				return line
			}
		case left < 0:
			return 0
		}
	}
	return 0
}

// lineInLocations reads the later table. Only an entry's first byte has its top bit set. Below
// that are four bits for its form, and three for the number of its instructions less one.
func (c *Code) lineInLocations(instruction int) int {
	const oneLine, noColumns, long, noLocation = 10, 13, 14, 15
	line := c.FirstLine
	for i, first := range c.Lines {
		if first < 0x80 {
			continue
		}
		form := int(first >> 3 & 15)
		switch {
		case form == noColumns || form == long:
			line += signedVarint(c.Lines[i+1:])
		case form >= oneLine && form < noColumns:
			line += form - oneLine
		}
		if instruction -= int(first&7) + 1; instruction < 0 {
			if form == noLocation {
				return 0
			}
			return line
		}
	}
	return 0
}

// signedVarint reads six bits a byte, lowest first, while the seventh is set. The lowest is the sign.
func signedVarint(data []byte) int {
	value := 0
	for i, b := range data[:min(len(data), 6)] {
		if value |= int(b&63) << (6 * i); b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
