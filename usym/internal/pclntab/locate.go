package pclntab

import (
	"bytes"
	"debug/elf"
	"encoding/binary"

	"sonde/usym/elffile"
)

const (
	magic118 = 0xfffffff0
	magic120 = 0xfffffff1

	// textField is where the runtime's moduledata has the address of the code.
	// Its first field points to the table's header, and its second to the names.
	textField = 22 * 8

	// maxSearched bounds the segments that are read in search of something.
	maxSearched = 8
)

// signature is what follows the header's first byte: the rest of the magic
// number, padding, the size of the shortest instruction and that of a pointer.
var signature = []byte{0xff, 0xff, 0xff, 0, 0, 1, 8}

// layout is the header as stored. The last five fields are offsets from its start.
type layout struct {
	Magic, _                               uint32
	Count, _, Text                         uint64
	Names, Units, Files, Values, Functions uint64
}

type header struct {
	layout
	address uint64
}

func parseHeader(data []byte, address uint64) (h header, ok bool) {
	h.address = address
	if _, err := binary.Decode(data, order, &h.layout); err != nil {
		return h, false
	}
	return h, (h.Magic == magic118 || h.Magic == magic120) && bytes.HasPrefix(data[1:], signature) &&
		h.Count > 0 && h.Count < 1<<28 &&
		h.Names <= h.Units && h.Units <= h.Files && h.Files <= h.Values && h.Values <= h.Functions
}

func findHeader(f *elffile.File) (header, bool) {
	for _, name := range []string{".gopclntab", ".data.rel.ro.gopclntab"} {
		if s := f.Section(name); s != nil {
			data, _ := f.ReadAddress(s.Addr, uint64(binary.Size(layout{})))
			return parseHeader(data, s.Addr)
		}
	}
	if !builtByGo(f) {
		return header{}, false
	}
	// The C linker has merged the section into another, or the section table is gone.
	for _, s := range searched(f, elf.PT_LOAD) {
		data, _ := f.Read(s.Off, s.Filesz)
		for at := 0; at+8 <= len(data); at += 8 {
			if order.Uint32(data[at:])|1 != magic120 {
				continue
			}
			if h, ok := parseHeader(data[at:], s.Vaddr+uint64(at)); ok {
				return h, true
			}
		}
	}
	return header{}, false
}

func builtByGo(f *elffile.File) bool {
	if f.Section(".go.buildinfo") != nil {
		return true
	}
	const buildIDNote = "\x04\x00\x00\x00Go\x00\x00" // its type and owner
	for _, s := range searched(f, elf.PT_NOTE) {
		if data, _ := f.Read(s.Off, min(s.Filesz, 4096)); bytes.Contains(data, []byte(buildIDNote)) {
			return true
		}
	}
	return false
}

func searched(f *elffile.File, kind elf.ProgType) (segments []elf.ProgHeader) {
	for _, s := range f.Segments {
		if s.Type == kind && len(segments) < maxSearched {
			segments = append(segments, s)
		}
	}
	return segments
}

// findText returns the address of the code where the header lacks it, as it
// does from Go 1.26 on, or 0.
func findText(f *elffile.File, h header) uint64 {
	start := order.AppendUint64(order.AppendUint64(nil, h.address), h.address+h.Names)
	for _, s := range searched(f, elf.PT_LOAD) {
		if s.Flags&elf.PF_W == 0 {
			continue
		}
		data, _ := f.Read(s.Off, s.Filesz)
		if at := bytes.Index(data, start); at >= 0 && at+textField+8 <= len(data) {
			return order.Uint64(data[at+textField:])
		}
	}
	return findTextInRelocations(f, h)
}

// findTextInRelocations serves linkers that leave relocated words zero, as lld does.
func findTextInRelocations(f *elffile.File, h header) uint64 {
	const entrySize, placeField, addendField = 24, 0, 16
	section := f.Section(".rela.dyn")
	if section == nil {
		return 0
	}
	data, _ := section.Data()
	lookUp := func(keyField int, key uint64, valueField int) uint64 {
		for rest := data; len(rest) >= entrySize; rest = rest[entrySize:] {
			if order.Uint64(rest[keyField:]) == key {
				return order.Uint64(rest[valueField:])
			}
		}
		return 0
	}
	// Only the moduledata points to the names. The header itself has other referrers.
	namesPointer := lookUp(addendField, h.address+h.Names, placeField)
	return lookUp(placeField, namesPointer-8+textField, addendField)
}
