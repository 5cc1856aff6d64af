package hotspot

// HotSpot publishes its structures for debuggers, in tables of members, types and constants. They are meant to be
// read from a process. In the file, their pointers await relocation, and most builds leave the offsets of members to an initialiser.

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// The entries of the three tables. Each starts with a name, and one with none ends its table.
type (
	memberEntry struct{ Type, Member, _, IsStatic, Offset, Address uint64 }
	typeEntry   struct{ Name, _, _, _, Size uint64 }
	numberEntry struct {
		Name     uint64
		Value, _ int32
	}
)

const wordSize = 8

// vmStructs has what a build publishes. Members and variables go by names such as "Method::_code".
type vmStructs struct {
	image                     *image
	offsets, variables, sizes map[string]uint64
	numbers                   map[string]int32
}

// An image is the data of a file as it would be loaded at address zero.
type image struct {
	file *elffile.File
	// data is the writable segment that has the tables.
	data  []byte
	start uint64
	// pages are those of constant text that have been read.
	pages map[uint64][]byte
}

func (m *image) from(address uint64) []byte {
	return m.data[min(address-m.start, uint64(len(m.data))):]
}

func (m *image) word(address uint64) uint64 {
	if data := m.from(address); len(data) >= wordSize {
		return binary.LittleEndian.Uint64(data)
	}
	return 0
}

func (m *image) setWord(address, value uint64) {
	if data := m.from(address); len(data) >= wordSize {
		binary.LittleEndian.PutUint64(data, value)
	}
}

func (m *image) text(address uint64) string {
	const pageSize, longest = 1 << 14, 128
	page, read := m.pages[address/pageSize]
	if !read {
		page, _ = m.file.ReadAddress(address/pageSize*pageSize, pageSize+longest) // A name that is missing is reported if it is needed.
		m.pages[address/pageSize] = page
	}
	if address%pageSize >= uint64(len(page)) {
		page, _ = m.file.ReadAddress(address, longest)
		address = 0
	}
	text, _, _ := bytes.Cut(page[address%pageSize:], []byte{0})
	return string(text)
}

// loadImage relocates the segment that holds an address. It also returns the file's initialisers.
func loadImage(file *elffile.File, address uint64) (m *image, initialisers []uint64, err error) {
	at := slices.IndexFunc(file.Segments, func(s elf.ProgHeader) bool { return s.Type == elf.PT_LOAD && address-s.Vaddr < s.Filesz })
	relocations, array := file.Section(".rela.dyn"), file.Section(".init_array")
	if at < 0 || relocations == nil || array == nil {
		return nil, nil, errors.New("it lacks the sections that lead to its table of structures")
	}
	m = &image{file: file, start: file.Segments[at].Vaddr, pages: map[uint64][]byte{}}
	if m.data, err = file.ReadAddress(m.start, file.Segments[at].Filesz); err != nil {
		return nil, nil, err
	}
	functions := &image{start: array.Addr}
	if functions.data, err = array.Data(); err != nil {
		return nil, nil, err
	}
	entries, err := relocations.Data()
	// Packed relocations have their values in place already.
	for ; len(entries) >= 3*wordSize; entries = entries[3*wordSize:] {
		if binary.LittleEndian.Uint64(entries[wordSize:]) == uint64(file.Arch().Relocations.Relative) {
			place, value := binary.LittleEndian.Uint64(entries), binary.LittleEndian.Uint64(entries[2*wordSize:])
			m.setWord(place, value)
			functions.setWord(place, value)
		}
	}
	for i := range uint64(len(functions.data) / wordSize) {
		initialisers = append(initialisers, functions.word(array.Addr+i*wordSize))
	}
	return m, initialisers, err
}

// initialise makes the stores of constants that the file's initialisers would.
func (m *image) initialise(initialisers []uint64, into func(address uint64) bool) {
	const longest, most = 1 << 15, 1 << 24
	constantStores := x86Stores
	if m.file.Arch() == arch.ARM64 {
		constantStores = arm64Stores
	}
	slices.Sort(initialisers)
	for total := uint64(0); len(initialisers) > 0 && total < most; {
		from, to := initialisers[0], initialisers[0]
		for ; len(initialisers) > 0 && initialisers[0] <= to; initialisers = initialisers[1:] {
			to = initialisers[0] + longest
		}
		code, _ := m.file.ReadAddress(from, min(to-from, most)) // Without it, the offsets fail their checks.
		for address, value := range constantStores(code, from) {
			if into(address) {
				m.setWord(address, value)
			}
		}
		total += uint64(len(code))
	}
}

// table returns the entries that a variable points to.
func table[Entry any](m *image, variable uint64) []Entry {
	address, size, count := m.word(variable), uint64(binary.Size(new(Entry))), uint64(0)
	for m.word(address+count*size) != 0 {
		count++
	}
	entries := make([]Entry, count)
	if _, err := binary.Decode(m.from(address), binary.LittleEndian, entries); err != nil {
		return nil
	}
	return entries
}

func readVMStructs(file *elffile.File, exported map[string]uint64) (*vmStructs, error) {
	members := exported["gHotSpotVMStructs"]
	m, initialisers, err := loadImage(file, members)
	if err != nil {
		return nil, err
	}
	first, size := m.word(members), uint64(len(table[memberEntry](m, members))*binary.Size(memberEntry{}))
	m.initialise(initialisers, func(address uint64) bool { return address-first < size })

	s := &vmStructs{m, map[string]uint64{}, map[string]uint64{}, map[string]uint64{}, map[string]int32{}}
	for _, entry := range table[memberEntry](m, members) {
		if name := m.text(entry.Type) + "::" + m.text(entry.Member); uint32(entry.IsStatic) != 0 {
			s.variables[name] = entry.Address
		} else {
			s.offsets[name] = entry.Offset
		}
	}
	for _, entry := range table[typeEntry](m, exported["gHotSpotVMTypes"]) {
		s.sizes[m.text(entry.Name)] = entry.Size
	}
	for _, entry := range table[numberEntry](m, exported["gHotSpotVMIntConstants"]) {
		s.numbers[m.text(entry.Name)] = entry.Value
	}
	return s, nil
}
