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
	file   *elffile.File
	slots  func() slots
	tables func() []*elffile.Section
}

// NewStubs reads nothing until an address lies in a stub.
func NewStubs(f *elffile.File) *Stubs {
	p := processorOf(f)
	return &Stubs{p, f, sync.OnceValue(func() slots { return readSlots(f, &p.Relocations) }), sync.OnceValue(func() []*elffile.Section {
		return []*elffile.Section{f.Section(".plt"), f.Section(".plt.sec"), f.Section(".plt.got"), f.Section(".iplt")}
	})}
}

// Find returns the stub that holds an address. A stub jumps through a slot that a relocation fills.
func (s *Stubs) Find(address uint64) (Stub, bool) {
	for _, section := range s.tables() {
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

// SlotOf returns the slot through which the file reaches its exported variable at an address, or 0.
func (s *Stubs) SlotOf(variable uint64) uint64 {
	for slot, f := range s.slots().fills {
		if f.named && f.Address == variable {
			return slot
		}
	}
	return 0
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
	names elffile.Names
	fills map[uint64]fill
}

// A fill is a symbol, which has its name at an offset in names if the relocation gives one.
type fill struct {
	elffile.Symbol
	named bool
	name  int
}

func readSlots(f *elffile.File, kinds *arch.Relocations) slots {
	const entrySize = 24
	s := slots{fills: map[uint64]fill{}}
	symbols, _ := f.SparingSymbolTable(elf.SHT_DYNSYM)
	if symbols != nil {
		s.names = symbols.Names()
	}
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
			case kind == kinds.IndirectRelative:
				s.fills[slot] = fill{Symbol: elffile.Symbol{Address: addend, Type: elf.STT_GNU_IFUNC}}
			case kind == kinds.Relative && table != nil && slot-table.Addr < table.Size:
				s.fills[slot] = fill{Symbol: elffile.Symbol{Address: addend}}
			case (kind == kinds.JumpSlot || kind == kinds.GlobalData) && symbols != nil && int(i) < symbols.Len():
				symbol, _ := symbols.Unnamed(int(i))
				s.fills[slot] = fill{symbol, true, symbols.NameOffset(int(i))}
			}
		}
	}
	return s
}

func (s slots) target(slot uint64) (elffile.Symbol, bool) {
	f, filled := s.fills[slot]
	if f.named {
		return s.names.Name(f.Symbol, f.name), true
	}
	return f.Symbol, filled
}
