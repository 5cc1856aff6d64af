package code

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"sync"

	"sonde/usym/elffile"
)

// Stub is an entry of the procedure linkage table.
type Stub struct {
	Start uint64
	// Target is the function that the stub calls. For an IFUNC of the same file
	// only its Address is known, that of the resolver.
	Target elffile.Symbol
}

// Stubs finds the stubs of one file.
type Stubs struct {
	file  *elffile.File
	slots func() slots
}

// NewStubs reads nothing until an address lies in a stub.
func NewStubs(f *elffile.File) *Stubs {
	return &Stubs{f, sync.OnceValue(func() slots { return readSlots(f) })}
}

// Find returns the stub that holds an address. A stub takes 8 or 16 bytes, and
// jumps through a slot that a relocation fills.
func (s *Stubs) Find(address uint64) (Stub, bool) {
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		section := s.file.Section(name)
		if section == nil || address-section.Addr >= section.Size {
			continue
		}
		for _, size := range []uint64{8, 16} {
			start := section.Addr + (address-section.Addr)&^(size-1)
			text, _ := s.file.ReadAddress(start, 16)
			if slot, ok := jumpSlot(text, start); ok {
				target, ok := s.slots().target(slot)
				return Stub{start, target}, ok
			}
		}
	}
	return Stub{}, false
}

func jumpSlot(text []byte, address uint64) (uint64, bool) {
	const endbr64, loadR11, bnd, jump = "\xf3\x0f\x1e\xfa", "\x41\xbb", "\xf2", "\xff\x25"
	rest := bytes.TrimPrefix(text, []byte(endbr64))
	if len(rest) > 6 && bytes.HasPrefix(rest, []byte(loadR11)) { // as mold writes them
		rest = rest[6:]
	}
	rest, ok := bytes.CutPrefix(bytes.TrimPrefix(rest, []byte(bnd)), []byte(jump))
	if !ok || len(rest) < 4 {
		return 0, false
	}
	next := address + uint64(len(text)-len(rest)) + 4
	return next + uint64(int32(binary.LittleEndian.Uint32(rest))), true
}

// slots says what the loader puts in each slot of the global offset table.
type slots struct {
	symbols *elffile.SymbolTable
	fills   map[uint64]fill
}

// A fill is the index of a symbol, or for other kinds of relocation an address.
type fill struct {
	kind  elf.R_X86_64
	value uint64
}

func readSlots(f *elffile.File) slots {
	const entrySize = 24
	s := slots{fills: map[uint64]fill{}}
	s.symbols, _ = f.SymbolTable(elf.SHT_DYNSYM)
	table := f.Section(".got")
	for _, name := range []string{".rela.plt", ".rela.dyn"} {
		section := f.Section(name)
		if section == nil || f.Class != elf.ELFCLASS64 {
			continue
		}
		data, _ := section.Data()
		for ; len(data) >= entrySize; data = data[entrySize:] {
			slot, info, addend := f.Word(data), f.Word(data[8:]), f.Word(data[16:])
			switch kind, i := elf.R_X86_64(elf.R_TYPE64(info)), elf.R_SYM64(info); {
			case kind == elf.R_X86_64_IRELATIVE, kind == elf.R_X86_64_RELATIVE && table != nil && slot-table.Addr < table.Size:
				s.fills[slot] = fill{kind, addend}
			case (kind == elf.R_X86_64_JMP_SLOT || kind == elf.R_X86_64_GLOB_DAT) && s.symbols != nil && int(i) < s.symbols.Len():
				s.fills[slot] = fill{kind, uint64(i)}
			}
		}
	}
	return s
}

func (s slots) target(slot uint64) (elffile.Symbol, bool) {
	switch f, filled := s.fills[slot]; {
	case !filled:
		return elffile.Symbol{}, false
	case f.kind == elf.R_X86_64_IRELATIVE:
		return elffile.Symbol{Address: f.value, Type: elf.STT_GNU_IFUNC}, true
	case f.kind == elf.R_X86_64_RELATIVE:
		return elffile.Symbol{Address: f.value}, true
	default:
		return s.symbols.Symbol(int(f.value)), true
	}
}
