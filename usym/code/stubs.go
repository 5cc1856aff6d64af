package code

import (
	"debug/elf"
	"sync"

	"sonde/usym/arch"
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
	processor
	file  *elffile.File
	slots func() slots
}

// NewStubs reads nothing until an address lies in a stub.
func NewStubs(f *elffile.File) *Stubs {
	p := processorOf(f)
	return &Stubs{p, f, sync.OnceValue(func() slots { return readSlots(f, &p.Relocations) })}
}

// Find returns the stub that holds an address. A stub jumps through a slot that a relocation fills.
func (s *Stubs) Find(address uint64) (Stub, bool) {
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		section := s.file.Section(name)
		if section == nil || address-section.Addr >= section.Size {
			continue
		}
		if start, slot, ok := s.stubAt(s.file, section.Addr, address); ok {
			target, ok := s.slots().target(slot)
			return Stub{start, target}, ok
		}
	}
	return Stub{}, false
}

// through returns what the loader puts in the slot that an instruction names, if it names one.
func (s *Stubs) through(in *instruction) (target elffile.Symbol) {
	if in.hasData {
		target, _ = s.slots().target(in.data)
	}
	return target
}

// slots says what the loader puts in each slot of the global offset table.
type slots struct {
	symbols *elffile.SymbolTable
	fills   map[uint64]fill
	kinds   *arch.Relocations
}

// A fill is the index of a symbol, or for other kinds of relocation an address.
type fill struct {
	kind  uint32
	value uint64
}

func readSlots(f *elffile.File, kinds *arch.Relocations) slots {
	const entrySize = 24
	s := slots{fills: map[uint64]fill{}, kinds: kinds}
	s.symbols, _ = f.SparingSymbolTable(elf.SHT_DYNSYM)
	table := f.Section(".got")
	for _, name := range []string{".rela.plt", ".rela.dyn"} {
		section := f.Section(name)
		if section == nil || f.Class != elf.ELFCLASS64 {
			continue
		}
		data, _ := section.Data()
		for ; len(data) >= entrySize; data = data[entrySize:] {
			slot, info, addend := f.Word(data), f.Word(data[8:]), f.Word(data[16:])
			switch kind, i := elf.R_TYPE64(info), elf.R_SYM64(info); {
			case kind == kinds.IndirectRelative, kind == kinds.Relative && table != nil && slot-table.Addr < table.Size:
				s.fills[slot] = fill{kind, addend}
			case (kind == kinds.JumpSlot || kind == kinds.GlobalData) && s.symbols != nil && int(i) < s.symbols.Len():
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
	case f.kind == s.kinds.IndirectRelative:
		return elffile.Symbol{Address: f.value, Type: elf.STT_GNU_IFUNC}, true
	case f.kind == s.kinds.Relative:
		return elffile.Symbol{Address: f.value}, true
	default:
		return s.symbols.Symbol(int(f.value)), true
	}
}
