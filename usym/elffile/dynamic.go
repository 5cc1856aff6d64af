package elffile

import (
	"cmp"
	"debug/elf"
	"math"
	"path"
	"strings"
)

const (
	maxPath         = 4096
	maxDynamicBytes = 1 << 16
	maxRunPath      = 256
)

// Interpreter returns the path of the dynamic loader, or "" for a static file.
func (f *File) Interpreter() string {
	s := f.Segment(elf.PT_INTERP)
	if s == nil {
		return ""
	}
	data, _ := f.Read(s.Off, min(s.Filesz, maxPath))
	return string(cString(data))
}

// IsProgram reports whether the file was linked as a program, and not as a library.
func (f *File) IsProgram() bool { return f.Type == elf.ET_EXEC || f.dynamic()[elf.DT_DEBUG] != nil }

// FirstCode returns the address at which the file's code first runs once it is loaded, or 0.
func (f *File) FirstCode() uint64 {
	if f.IsProgram() {
		return f.Entry
	}
	return f.dynamic().first(elf.DT_INIT)
}

// Needed returns the sonames of the libraries that the file links to directly.
func (f *File) Needed() []string { return f.dynamicStrings(elf.DT_NEEDED) }

// Soname returns the name by which other files ask for a library, or "".
func (f *File) Soname() string {
	if names := f.dynamicStrings(elf.DT_SONAME); names != nil {
		return names[0]
	}
	return ""
}

// RunPath returns the folders that the file names for finding its libraries. Those of a RUNPATH
// are not inheritable: they do not hold for what the libraries need in turn.
func (f *File) RunPath() (folders []string, inheritable bool) {
	lists := f.dynamicStrings(elf.DT_RUNPATH)
	if inheritable = lists == nil; inheritable {
		lists = f.dynamicStrings(elf.DT_RPATH)
	}
	if lists == nil {
		return nil, true
	}
	return f.folders(lists[len(lists)-1]), inheritable // The loader too heeds only the last.
}

// folders splits a search path that is the file's. An empty part is the working folder.
func (f *File) folders(list string) (folders []string) {
	origin := path.Dir(f.Path)
	expand := strings.NewReplacer("$ORIGIN", origin, "${ORIGIN}", origin)
	for folder := range strings.SplitSeq(list, ":") {
		if list != "" && len(folders) < maxRunPath {
			folders = append(folders, cmp.Or(expand.Replace(folder), "."))
		}
	}
	return folders
}

func (f *File) dynamicStrings(tag elf.DynTag) []string {
	tags := f.dynamic()
	var texts []string
	for _, offset := range tags[tag] {
		if data, err := f.ReadAddress(tags.first(elf.DT_STRTAB)+offset, maxPath); err == nil {
			texts = append(texts, string(cString(data)))
		}
	}
	return texts
}

// dynamicTags holds the values of the dynamic segment's entries.
type dynamicTags map[elf.DynTag][]uint64

func (d dynamicTags) first(tag elf.DynTag) uint64 {
	if len(d[tag]) == 0 {
		return 0
	}
	return d[tag][0]
}

// dynamic reads the segment, not the section, so that it needs no section table.
func (f *File) dynamic() dynamicTags {
	s := f.Segment(elf.PT_DYNAMIC)
	if s == nil {
		return nil
	}
	data, _ := f.Read(s.Off, min(s.Filesz, maxDynamicBytes))
	tags := dynamicTags{}
	for word := f.WordSize(); len(data) >= 2*word; data = data[2*word:] {
		tag := elf.DynTag(f.Word(data))
		if tag == elf.DT_NULL {
			break
		}
		tags[tag] = append(tags[tag], f.Word(data[word:]))
	}
	return tags
}

// dynamicSymbols finds .dynsym in a file without a section table. Nothing states
// its size, but linkers put one of the other dynamic tables right after it.
func (f *File) dynamicSymbols() (*SymbolTable, error) {
	tags := f.dynamic()
	start, end := tags.first(elf.DT_SYMTAB), uint64(math.MaxUint64)
	for _, tag := range []elf.DynTag{elf.DT_STRTAB, elf.DT_VERSYM, elf.DT_VERDEF, elf.DT_VERNEED, elf.DT_HASH, elf.DT_GNU_HASH} {
		if address := tags.first(tag); address > start {
			end = min(end, address)
		}
	}
	if start == 0 || end == math.MaxUint64 {
		return nil, nil
	}
	entries, err := f.ReadAddress(start, end-start)
	if err != nil {
		return nil, err
	}
	names, err := f.ReadAddress(tags.first(elf.DT_STRTAB), tags.first(elf.DT_STRSZ))
	if err != nil {
		return nil, err
	}
	t := &SymbolTable{file: f, entries: entries, names: names}
	if versions := tags.first(elf.DT_VERSYM); versions != 0 {
		t.versions, err = f.ReadAddress(versions, 2*uint64(t.Len()))
	}
	return t, err
}

// WordSize returns the size of an address in the file.
func (f *File) WordSize() int {
	if f.Class == elf.ELFCLASS32 {
		return 4
	}
	return 8
}

// Word decodes the address at the start of data.
func (f *File) Word(data []byte) uint64 {
	if f.Class == elf.ELFCLASS32 {
		return uint64(f.ByteOrder.Uint32(data))
	}
	return f.ByteOrder.Uint64(data)
}
