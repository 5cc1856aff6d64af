package walker

// This file gives a stack that user space has walked the identity that the kernel would have. It
// follows c/store.h for the stack, c/mapping.h for code with no file, and c/python.h for Python's code.

import (
	"encoding/binary"
	"slices"
)

func mix(state, word uint64) uint64 {
	state = (state ^ word) * 0x9e3779b97f4a7c15
	return state ^ state>>29
}

// GeneratedKey returns what stands for a file's key in a stack's generated code. The offsets there are addresses.
func GeneratedKey(header *StackHeader) uint64 { return mix(header.Space, 0) }

// NativeName returns what a frame of machine code adds to an identity. A key of zero is for code with no file.
func NativeName(header *StackHeader, key, offset, address uint64) uint64 {
	name := key + offset
	if key == 0 {
		name = GeneratedKey(header) + address
	}
	if header.Addresses != 0 {
		name ^= address << 16
	}
	return name
}

// PythonName is NativeName for a frame of Python.
func PythonName(frame Frame) uint64 { return frame.File + uint64(int32(frame.Offset)) }

// Identity returns that of a user stack whose frames have these names. generation is that of its process's
// perf map, if it has generated code.
func (w *Walker) Identity(header *StackHeader, names []uint64, generation uint64, outcome Outcome) uint64 {
	if len(names) == 0 {
		return uint64(outcome)
	}
	var space uint64
	if header.Addresses != 0 {
		space = header.Space
	}
	hash := mix(w.settings.Seed+uint64(KindUser), space)
	for _, name := range names {
		hash = mix(hash, name)
	}
	return uint64(len(names))<<DepthShift | mix(mix(hash+generation, uint64(outcome)), 0)&(1<<DepthShift-1)
}

// PythonCode returns the identity of a code object.
func (w *Walker) PythonCode(build PythonBuild, firstLine int, file, name string, lines []byte) uint64 {
	const bytesHeader = 32
	code := mix(w.settings.Seed+uint64(build.Minor), uint64(uint32(firstLine)))
	return mix(mix(mix(code, hashString(build, file)), hashString(build, name)), hashText(lines, 1, bytesHeader))
}

// hashString lays a string out as CPython does, with the least width that its characters fit.
func hashString(build PythonBuild, text string) uint64 {
	characters := []rune(text)
	width, header := 4, build.UnicodeSize
	switch widest := slices.Max(append(slices.Clip(characters), 0)); {
	case widest < 1<<7:
		width, header = 1, build.AsciiSize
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
	const hashedBytes = 256
	hash := mix(uint64(width), uint64(len(data)))
	for piece := range slices.Chunk(data[:min(len(data), hashedBytes-header)], wordSize) {
		var word [wordSize]byte
		copy(word[wordSize-len(piece):], piece)
		hash = mix(hash, binary.LittleEndian.Uint64(word[:]))
	}
	return hash
}
