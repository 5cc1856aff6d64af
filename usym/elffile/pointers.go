package elffile

import "debug/elf"

// Pointers returns the addresses within a 64-bit file that some of its words point to once it is loaded.
// It returns nil if they are not in the file. One that the loader takes from a symbol is zero.
func (f *File) Pointers(address uint64, count int) []uint64 {
	const word, entry = 8, 24
	data, err := f.ReadAddress(address, uint64(count)*word)
	if err != nil || len(data) < count*word || f.Class != elf.ELFCLASS64 {
		return nil
	}
	// A packed relocation leaves its addend in place.
	pointers := make([]uint64, count)
	for i := range pointers {
		pointers[i] = f.Word(data[i*word:])
	}
	if section := f.Section(".rela.dyn"); section != nil {
		for table, _ := section.Data(); len(table) >= entry; table = table[entry:] {
			if i := (f.Word(table) - address) / word; i < uint64(count) {
				pointers[i] = f.Word(table[2*word:])
			}
		}
	}
	return pointers
}
