package pclntab

import (
	"bytes"
	"debug/elf"

	"sonde/usym/elffile"
)

const (
	// maxSearched bounds the segments that are read in search of something, and the false finds.
	maxSearched = 8

	wordSize = 8
)

// BuiltByGo reports whether a file has Go code, be its table readable or not.
func BuiltByGo(f *elffile.File) bool {
	if section(f) != nil || f.Section(".go.buildinfo") != nil {
		return true
	}
	const buildIDNote = "\x04\x00\x00\x00Go\x00\x00" // its type and owner
	if startsWithin(f, elf.PT_NOTE, 0, 4<<10, buildIDNote) {
		return true
	}
	// The note can be turned off, and the section table taken away. Go's linker puts this first among the data.
	const buildInfo = "\xff Go buildinf:"
	return f.Section(".text") == nil && startsWithin(f, elf.PT_LOAD, elf.PF_W, 64<<10, buildInfo)
}

func startsWithin(f *elffile.File, kind elf.ProgType, flags elf.ProgFlag, reach uint64, mark string) bool {
	for _, s := range searched(f, kind, flags) {
		if data, _ := f.Read(s.Off, min(s.Filesz, reach)); bytes.Contains(data, []byte(mark)) {
			return true
		}
	}
	return false
}

func searched(f *elffile.File, kind elf.ProgType, flags elf.ProgFlag) (segments []elf.ProgHeader) {
	for _, s := range f.Segments {
		if s.Type == kind && s.Flags&flags == flags && len(segments) < maxSearched {
			segments = append(segments, s)
		}
	}
	return segments
}

func section(f *elffile.File) *elffile.Section {
	if s := f.Section(".gopclntab"); s != nil {
		return s
	}
	return f.Section(".data.rel.ro.gopclntab")
}

func findHeader(f *elffile.File) (header, bool) {
	if s := section(f); s != nil && s.Size > 0 {
		data, _ := f.ReadAddress(s.Addr, headerSize)
		h, ok := parseHeader(data, s.Addr)
		h.size = s.Size
		return h, ok
	}
	if !BuiltByGo(f) {
		return header{}, false
	}
	// The C linker has merged the section into another, or the section table is gone.
	tried := 0
	for _, s := range searched(f, elf.PT_LOAD, 0) {
		data, _ := f.Read(s.Off, s.Filesz)
		for at := 0; at+headerSize <= len(data) && tried < maxSearched; at += wordSize {
			if !hasSignature(data[at:]) {
				continue
			}
			if h, ok := parseHeader(data[at:], s.Vaddr+uint64(at)); ok {
				// A table that the runtime does not point to is that of an embedded program.
				if m := findModule(f, h); m != nil {
					h.size = m.word(go12SizeWord)
					return h, true
				}
				tried++
			}
		}
	}
	return header{}, false
}

// A module is the start of the runtime's moduledata, whose first word points to the table.
type module []byte

const (
	moduleWords  = 64
	go12SizeWord = 1
	go12ListWord = 3
	namesWord    = 1
	textWord     = 22
)

func (m module) word(i int) uint64 { return number(from(m, uint32(i*wordSize)), wordSize) }

// findModule returns nil if there is none.
func findModule(f *elffile.File, h header) module {
	// The table has other referrers, so one more pointer is compared.
	index, want := namesWord, h.address+h.parts.Names
	if h.layout == go12 {
		index, want = go12ListWord, h.address+go12List
	}
	for _, relocated := range []bool{false, true} {
		for _, s := range searched(f, elf.PT_LOAD, elf.PF_W) {
			data, _ := f.Read(s.Off, s.Filesz)
			if relocated {
				relocate(f, data, s.Vaddr)
			}
			for at := int(-s.Vaddr % wordSize); at+wordSize <= len(data); at += wordSize {
				if m := module(data[at:]); order.Uint64(m) == h.address && m.word(index) == want {
					return bytes.Clone(m[:min(len(m), moduleWords*wordSize)])
				}
			}
		}
	}
	return nil
}

// relocate fills in the pointers among the data at an address, for linkers that leave them zero, as lld does.
func relocate(f *elffile.File, data []byte, address uint64) {
	const entrySize, kindField, addendField = 24, 8, 16
	for _, name := range []string{".rela.dyn", ".rela"} { //nolint:misspell // as Go's linker names it
		var entries []byte
		if s := f.Section(name); s != nil {
			entries, _ = s.Data()
		}
		for ; len(entries) >= entrySize; entries = entries[entrySize:] {
			// A relocation without a symbol is relative to the file's own start.
			at, symbol := order.Uint64(entries)-address, elf.R_SYM64(order.Uint64(entries[kindField:]))
			if symbol == 0 && at < uint64(len(data)) {
				copy(data[at:], entries[addendField:entrySize])
			}
		}
	}
}
