package elffile

import (
	"archive/zip"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"

	"sonde/usym/arch"
	"sonde/usym/guarded"
)

// OpenMember opens an ELF file that is stored in a ZIP archive, from where a loader may map it.
func (v *View) OpenMember(archive, name string) (*File, error) {
	return v.openWith(archive, func(file *guarded.File, info fs.FileInfo) (*File, error) {
		index, err := zip.NewReader(file, info.Size())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", archive, err)
		}
		for _, member := range index.File {
			if member.Name != name {
				continue
			}
			if member.Method != zip.Store {
				return nil, fmt.Errorf("%s is compressed in %s, so no process runs it from there", name, archive)
			}
			start, err := member.DataOffset()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", archive, err)
			}
			size := int64(min(member.UncompressedSize64, uint64(max(info.Size()-start, 0))))
			f, err := parse(archive+MemberMark+name, io.NewSectionReader(file, start, size), size, size)
			if err == nil {
				f.Start, f.Foreign = uint64(start), true
			}
			return f, err
		}
		return nil, fmt.Errorf("%s has no %s: %w", archive, name, fs.ErrNotExist)
	})
}

// MemberMark stands between the path of an archive and the name of a file in it.
const MemberMark = "!/"

// OpenRaw takes any file for one segment of code, whose addresses are its offsets.
func (v *View) OpenRaw(path string) (*File, error) {
	return v.openWith(path, func(file *guarded.File, info fs.FileInfo) (*File, error) {
		size := uint64(info.Size())
		f := &File{
			FileHeader: elf.FileHeader{Class: elf.ELFCLASS64, ByteOrder: binary.NativeEndian, Type: elf.ET_DYN, Machine: arch.Host.Machine},
			Segments:   []elf.ProgHeader{{Type: elf.PT_LOAD, Flags: elf.PF_R | elf.PF_X, Filesz: size, Memsz: size}},
			Path:       path, Foreign: true, reader: file, size: size, stored: size,
		}
		f.holders.Store(1)
		return f, nil
	})
}

func (v *View) openWith(path string, read func(*guarded.File, fs.FileInfo) (*File, error)) (*File, error) {
	file, err := v.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	var f *File
	info, err := file.Stat()
	if err == nil {
		f, err = read(file, info)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	f.View, f.open, f.info = v, file, info
	return f, nil
}
