package usertypes

import (
	"debug/elf"
	"slices"
	"strings"

	"sonde/usym/elffile"
)

// IsCopy recognises the name of a specialised copy of a function, which callers use in its place.
func IsCopy(name string) bool {
	return slices.ContainsFunc([]string{".constprop.", ".isra.", ".part."}, func(mark string) bool { return strings.Contains(name, mark) })
}

// symbolsAt goes by the name, if there is one, for the first few functions. That is far quicker than listing all.
func (b *Binary) symbolsAt(address uint64, name string) []elffile.Symbol {
	files := slices.DeleteFunc([]*elffile.File{b.file, b.debug}, func(f *elffile.File) bool { return f == nil })
	const few = 8
	b.sought++
	for _, file := range files {
		if name == "" || b.sought > few {
			break
		}
		named, _ := file.Lookup(name) // Without symbols, less is believed.
		if named = slices.DeleteFunc(named, func(s elffile.Symbol) bool { return s.Address != address }); len(named) > 0 {
			return named
		}
	}
	if b.functions == nil {
		b.functions = map[uint64][]elffile.Symbol{}
		for _, file := range files {
			all, _ := file.Symbols("")
			for _, s := range all {
				if s.IsFunction() {
					b.functions[s.Address] = append(b.functions[s.Address], s)
				}
			}
		}
	}
	return b.functions[address]
}

func (b *Binary) isRelocatable() bool { return b.file.Type != elf.ET_EXEC }

// IsPart reports whether the function at an address is the rest of another, from which GCC has split it off.
func (b *Binary) IsPart(address uint64) bool {
	return slices.ContainsFunc(b.symbolsAt(address, ""), func(s elffile.Symbol) bool { return strings.Contains(s.Name, ".part.") })
}

// symbolsNamed looks in the file, and then in its debug file.
func (b *Binary) symbolsNamed(lookup func(*elffile.File, string) ([]elffile.Symbol, error), name string) []elffile.Symbol {
	for _, file := range []*elffile.File{b.file, b.debug} {
		if file != nil {
			if found, _ := lookup(file, name); len(found) > 0 { // Without symbols, less is shown.
				return found
			}
		}
	}
	return nil
}
