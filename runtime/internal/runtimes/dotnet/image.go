package dotnet

// An assembly is a PE file, which ECMA-335 describes in II.25.

import (
	"bytes"
	"encoding/binary"
	"io"

	"sonde/usym/elffile"
)

// maxPartBytes bounds each table or heap that is read.
const maxPartBytes = 64 << 20

// The directories of a PE file.
const (
	debugDirectory = 6
	cliDirectory   = 14
)

// A source is untrusted bytes.
type source struct{ io.ReaderAt }

// read returns nil unless it has all the bytes.
func (s source) read(offset, size uint64) []byte {
	if size == 0 || size > maxPartBytes {
		return nil
	}
	// The last byte shows, before they are allocated, that there are so many.
	if n, _ := s.ReadAt(make([]byte, 1), int64(offset+size-1)); n != 1 {
		return nil
	}
	data, _ := elffile.Allocate(size) // Without room, nothing is read.
	if n, _ := s.ReadAt(data, int64(offset)); uint64(n) != size {
		return nil
	}
	return data
}

// number returns the little-endian one of a size at an offset, or 0 if that is past the end.
func number(data []byte, offset, size uint64) uint64 {
	var word [8]byte
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return 0
	}
	copy(word[:], data[offset:offset+size])
	return binary.LittleEndian.Uint64(word[:])
}

// from returns the bytes at an offset and after it.
func from(data []byte, offset uint64) []byte { return data[min(offset, uint64(len(data))):] }

func textAt(data []byte, offset uint64) string {
	const longest = 1024
	data = from(data, offset)
	text, _, _ := bytes.Cut(data[:min(len(data), longest)], []byte{0})
	return string(text)
}

// An image is a PE file, as it is stored or with its sections mapped at their addresses.
type image struct {
	source
	isMapped              bool
	directories, sections []byte
}

func openImage(s source, isMapped bool) *image {
	const (
		headerPointer, headerBytes, sectionBytes = 0x3c, 24, 40
		magic64                                  = 0x20b
	)
	start := number(s.read(headerPointer, 4), 0, 4)
	header := s.read(start, headerBytes)
	optional := s.read(start+headerBytes, number(header, 20, 2))
	m := &image{source: s, isMapped: isMapped, directories: from(optional, 96)}
	if number(optional, 0, 2) == magic64 {
		m.directories = from(optional, 112)
	}
	m.sections = s.read(start+headerBytes+uint64(len(optional)), number(header, 6, 2)*sectionBytes)
	return m
}

// offset returns where a relative address is in the source.
func (m *image) offset(address uint64) uint64 {
	for section := m.sections; len(section) > 0 && !m.isMapped; section = from(section, 40) {
		if within := address - number(section, 12, 4); within < number(section, 16, 4) {
			return number(section, 20, 4) + within
		}
	}
	return address
}

func (m *image) directory(index uint64) []byte {
	return m.read(m.offset(number(m.directories, 8*index, 4)), number(m.directories, 8*index+4, 4))
}

func (m *image) metadata() *metadata {
	return openMetadata(m.source, m.offset(number(m.directory(cliDirectory), 8, 4)))
}

// debugData returns that of the first entry of a type in the debug directory, or nil.
func (m *image) debugData(kind uint64) []byte {
	for entry := m.directory(debugDirectory); len(entry) > 0; entry = from(entry, 28) {
		if number(entry, 12, 4) == kind {
			return m.read(m.offset(number(entry, 20, 4)), number(entry, 16, 4))
		}
	}
	return nil
}
