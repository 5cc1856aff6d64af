package runtimes

import (
	"debug/elf"

	"sonde/usym/elffile"
)

// Variables returns where a step finds some exported variables, which it passes to variable_address as offsets from the bias.
//
// A program that names a library's variable gets a copy of it, and the library's own is left unused. So
// where the library goes through its GOT, the result is the address of that slot, plus one.
func Variables(file *elffile.File, names ...string) map[string]uint64 {
	variables, byAddress := map[string]uint64{}, map[uint64]string{}
	for _, name := range names {
		if exported, _ := file.Exported(name); exported[name] != 0 {
			variables[name], byAddress[exported[name]] = exported[name], name
		}
	}
	relocations := file.Section(".rela.dyn")
	if file.IsProgram() || relocations == nil {
		return variables
	}
	symbols, _ := file.DynamicSymbolsUnnamed()
	const word, entry = 8, 24
	for table, _ := relocations.Data(); symbols != nil && len(table) >= entry; table = table[entry:] {
		info := file.Word(table[word:])
		if index := int(elf.R_SYM64(info)); elf.R_TYPE64(info) == file.Arch().Relocations.GlobalData && index < symbols.Len() {
			if symbol, _ := symbols.Unnamed(index); byAddress[symbol.Address] != "" {
				variables[byAddress[symbol.Address]] = file.Word(table) + 1
			}
		}
	}
	return variables
}
