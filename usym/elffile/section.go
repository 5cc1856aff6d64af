package elffile

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
)

// maxInflation bounds how much larger a compressed section may claim to be.
// It is what zlib can reach; debug information compresses about fivefold.
const maxInflation = 1032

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
	stream, size, err := s.Inflate()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(stream, data); err != nil {
		return nil, fmt.Errorf("%s: inflating %s: %w", s.file.Path, s.Name, err)
	}
	return data, nil
}

// Inflate returns the contents of a compressed section as a stream, and their length.
func (s *Section) Inflate() (io.Reader, uint64, error) {
	// Open records a .zdebug section's true size in its receiver.
	private := *s.parsed
	stream := private.Open()
	if private.Size > MaxRead || private.Size/maxInflation > min(s.FileSize, s.file.size) {
		return nil, 0, fmt.Errorf("%s: %s claims to inflate to %d bytes", s.file.Path, s.Name, private.Size)
	}
	return stream, private.Size, nil
}

// parseHeaders guards debug/elf, which is documented as not hardened against
// hostile input.
func parseHeaders(reader io.ReaderAt) (parsed *elf.File, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return elf.NewFile(reader)
}

// withoutSections shows a 64-bit file as if it had no section table.
type withoutSections struct{ io.ReaderAt }

func (r withoutSections) ReadAt(p []byte, offset int64) (int, error) {
	const shoff, shnum = 40, 60
	n, err := r.ReaderAt.ReadAt(p, offset)
	if offset == 0 && n >= binary.Size(elf.Header64{}) && elf.Class(p[elf.EI_CLASS]) == elf.ELFCLASS64 {
		clear(p[shoff : shoff+8])
		clear(p[shnum : shnum+4]) // and shstrndx
	}
	return n, err
}
