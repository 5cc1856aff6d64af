// Package elffile reads untrusted ELF files: their layout, symbols and
// dependencies, and the separate files that hold their debug information.
//
// Opening a file reads its headers and nothing else. All reads are bounded and
// go through pread, so a file that shrinks gives an error and never a fault.
// A File is safe for concurrent use.
package elffile

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"

	"sonde/usym/arch"
	"sonde/usym/guarded"
)

// ErrNotELF reports a file that does not begin as an ELF file does.
var ErrNotELF = errors.New("not an ELF file")

// File is an open ELF file.
type File struct {
	elf.FileHeader
	// Path is the file's name within its view.
	Path string
	// View is the view that the file was opened through.
	View *View
	// Segments are the program headers.
	Segments []elf.ProgHeader
	// Damage says why the section table was ignored. Such a file still runs,
	// and what its segments describe can still be read.
	Damage error
	// Foreign is set if what the kernel maps is not an ELF file: see OpenMember and OpenRaw.
	Foreign bool
	// Start is where this begins in the file that the kernel maps.
	Start uint64

	sections []*elf.Section
	reader   io.ReaderAt
	// stored is the room that the file takes on disk.
	size, stored uint64
	open         *guarded.File
	info         fs.FileInfo
	holders      atomic.Int32

	lastSearch atomic.Pointer[search]
}

// Open opens the file at path in sonde's own view.
func Open(path string) (*File, error) {
	return (*View)(nil).Open(path)
}

// New reads the headers of an open regular file. If it succeeds, the file is
// closed by Close.
func New(file *guarded.File, path string) (*File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	const blockSize = 512
	// Some file systems count no blocks.
	f, err := parse(path, file, info.Size(), cmp.Or(blockSize*info.Sys().(*syscall.Stat_t).Blocks, info.Size()))
	if err != nil {
		return nil, err
	}
	f.open, f.info = file, info
	return f, nil
}

// FromBytes reads an image that is held in memory, such as the vDSO.
func FromBytes(name string, image []byte) (*File, error) {
	return parse(name, bytes.NewReader(image), int64(len(image)), int64(len(image)))
}

func parse(path string, reader io.ReaderAt, size, stored int64) (*File, error) {
	var header [maxHeader]byte
	n, err := reader.ReadAt(header[:], 0)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s: %w", path, err)
	case !bytes.HasPrefix(header[:], []byte(elf.ELFMAG)):
		return nil, fmt.Errorf("%s: %w", path, ErrNotELF)
	case n < len(header):
		return nil, fmt.Errorf("%s: truncated ELF file", path)
	}
	f := &File{Path: path, reader: reader, size: uint64(size), stored: uint64(stored)}
	if err := f.readHeaders(header, true); err != nil {
		f.Damage = fmt.Errorf("%s: truncated or corrupt ELF file: %w", path, err)
		if f.readHeaders(header, false) != nil {
			return nil, f.Damage
		}
	}
	f.holders.Store(1)
	return f, nil
}

// Arch returns the description of the file's processor, or nil if sonde has none.
func (f *File) Arch() *arch.Arch { return arch.Of(f.Machine, f.Class) }

// Hold keeps the file open until one more call of Close, and returns it.
func (f *File) Hold() *File {
	f.holders.Add(1)
	return f
}

// Close releases the file.
func (f *File) Close() error {
	if f.holders.Add(-1) != 0 || f.open == nil {
		return nil
	}
	return f.open.Close()
}

// OS returns the descriptor, which stays the File's. It is nil for an image in memory.
func (f *File) OS() *os.File {
	if f.open == nil {
		return nil
	}
	return f.open.OS()
}

// KernelPath returns a path by which the kernel finds this very file for as
// long as it is open, even in another mount namespace or after its deletion.
func (f *File) KernelPath() string { return f.open.KernelPath() }

// Size returns the length that the file had when it was opened.
func (f *File) Size() uint64 { return f.size }

// Overwritten reports whether the file has been written since it was opened.
func (f *File) Overwritten() bool {
	if f.open == nil {
		return false
	}
	info, err := f.open.Stat()
	return err != nil || info.Size() != f.info.Size() || !info.ModTime().Equal(f.info.ModTime())
}

// ReadAt reads the file's raw bytes.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.reader.ReadAt(p, offset) }

// Read returns size bytes from a file offset.
func (f *File) Read(offset, size uint64) ([]byte, error) {
	if offset > f.size || size > f.size-offset {
		return nil, fmt.Errorf("%s: truncated or corrupt ELF file: %d bytes at offset %#x lie past its end", f.Path, size, offset)
	}
	data, err := f.allocate(size)
	if err != nil {
		return nil, err
	}
	if n, err := f.reader.ReadAt(data, int64(offset)); n < len(data) {
		return nil, fmt.Errorf("%s: reading at offset %#x: %w", f.Path, offset, err)
	}
	return data, nil
}

// ReadAddress returns up to size bytes from a virtual address: fewer if the
// file's part of the segment ends first.
func (f *File) ReadAddress(address, size uint64) ([]byte, error) {
	s := f.segmentAt(address)
	if s == nil {
		return nil, fmt.Errorf("%s: address %#x is in no segment", f.Path, address)
	}
	within := address - s.Vaddr
	return f.Read(s.Off+within, min(size, s.Filesz-within))
}

// Segment returns the first program header of a type, or nil.
func (f *File) Segment(kind elf.ProgType) *elf.ProgHeader {
	for i := range f.Segments {
		if f.Segments[i].Type == kind {
			return &f.Segments[i]
		}
	}
	return nil
}

// Offset returns where in the file a virtual address is stored.
func (f *File) Offset(address uint64) (offset uint64, ok bool) {
	s := f.segmentAt(address)
	if s == nil {
		return 0, false
	}
	return address - s.Vaddr + s.Off, true
}

// Address returns the virtual address at which a file offset is loaded.
func (f *File) Address(offset uint64) (address uint64, ok bool) {
	for _, s := range f.Segments {
		if s.Type == elf.PT_LOAD && offset >= s.Off && offset-s.Off < s.Filesz {
			return offset - s.Off + s.Vaddr, true
		}
	}
	return 0, false
}

func (f *File) segmentAt(address uint64) *elf.ProgHeader {
	for i := range f.Segments {
		if s := &f.Segments[i]; s.Type == elf.PT_LOAD && address >= s.Vaddr && address-s.Vaddr < s.Filesz {
			return s
		}
	}
	return nil
}
