package python

// This file gives a code object the identity that step.h does.

import (
	"encoding/binary"
	"slices"

	"sonde/bpf/walker"
)

func (c *Code) identity(seed uint64, layout *Layout) uint64 {
	hash := walker.Mix(seed+uint64(layout.Minor), uint64(uint32(c.FirstLine)))
	for _, part := range []uint64{hashString(layout, c.File), hashString(layout, c.Name), hashText(c.Lines, 1, bytesData)} {
		hash = walker.Mix(hash, part)
	}
	return hash
}

// hashString lays a string out as CPython does, with the least width that its characters fit.
func hashString(layout *Layout, text string) uint64 {
	characters := []rune(text)
	width, header := 4, layout.UnicodeSize
	switch widest := slices.Max(append(slices.Clip(characters), 0)); {
	case widest < 1<<7:
		width, header = 1, layout.ASCIISize
	case widest < 1<<8:
		width = 1
	case widest < 1<<16:
		width = 2
	}
	var data []byte
	for _, character := range characters {
		data = binary.LittleEndian.AppendUint32(data, uint32(character))[:len(data)+width]
	}
	return hashText(data, width, int(header))
}

// hashText covers the part of a text that lies within the first bytes of its object.
func hashText(data []byte, width, header int) uint64 {
	const hashedBytes, wordSize = 256, 8
	hash := walker.Mix(uint64(width), uint64(len(data)))
	for piece := range slices.Chunk(data[:min(len(data), hashedBytes-header)], wordSize) {
		var word [wordSize]byte
		copy(word[wordSize-len(piece):], piece)
		hash = walker.Mix(hash, binary.LittleEndian.Uint64(word[:]))
	}
	return hash
}
