package elffile

import (
	"debug/elf"
	"fmt"
	"io"
	"strings"
)

// Section is a section that has contents in the file.
type Section struct {
	elf.SectionHeader
	file   *File
	parsed *elf.Section
}

// Section returns the named section, or nil if the file does not hold its
// contents. A ".debug_" name also finds the older compressed ".zdebug_" form.
func (f *File) Section(name string) *Section {
	for i, s := range f.sections {
		if s.Name == name || strings.HasPrefix(s.Name, ".zdebug_") && "."+s.Name[2:] == name {
			return f.sectionAt(i)
		}
	}
	return nil
}

// CodeSection returns the section of code that holds an address, or nil.
func (f *File) CodeSection(address uint64) *elf.SectionHeader {
	for _, s := range f.sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 && address-s.Addr < s.Size {
			return &s.SectionHeader
		}
	}
	return nil
}

// IsCode reports whether an address holds instructions.
func (f *File) IsCode(address uint64) bool {
	if len(f.sections) > 0 {
		return f.CodeSection(address) != nil
	}
	s := f.segmentAt(address)
	return s != nil && s.Flags&elf.PF_X != 0
}

func (f *File) sectionOfType(kind elf.SectionType) *Section {
	for i, s := range f.sections {
		if s.Type == kind {
			return f.sectionAt(i)
		}
	}
	return nil
}

func (f *File) sectionAt(index int) *Section {
	if index >= len(f.sections) {
		return nil
	}
	s := f.sections[index]
	if s.Type == elf.SHT_NOBITS || s.Type == elf.SHT_NULL {
		return nil
	}
	return &Section{SectionHeader: s.SectionHeader, file: f, parsed: s}
}

// Compressed reports whether the contents must be inflated, and so cannot be
// read in place at Offset.
func (s *Section) Compressed() bool {
	return s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug_")
}

// Data reads the section's contents, inflated. Each call reads them anew.
func (s *Section) Data() ([]byte, error) {
	if !s.Compressed() {
		return s.file.Read(s.Offset, s.Size)
	}
	stream, data, err := s.Inflate()
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(stream, data); err != nil {
		return nil, fmt.Errorf("%s: inflating %s: %w", s.file.Path, s.Name, err)
	}
	return data, nil
}

// Part reads up to size bytes from a position in a section that is not compressed.
func (s *Section) Part(position, size uint64) ([]byte, error) {
	position = min(position, s.Size)
	return s.file.Read(s.Offset+position, min(size, s.Size-position))
}

// Inflate returns the contents of a compressed section as a stream, and the room to read them into.
func (s *Section) Inflate() (stream io.Reader, room []byte, err error) {
	// Open records a .zdebug section's true size in its receiver.
	private := *s.parsed
	stream = private.Open()
	room, err = s.file.allocate(private.Size)
	return stream, room, err
}
