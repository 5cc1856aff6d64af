package runtimes

import (
	"sort"

	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// FunctionAt returns the function that holds an address, going by its unwind rules, so it needs no symbol. Without rules it has no code.
func FunctionAt(file *elffile.File, table *cfi.Table, address uint64) (extent Range, code []byte) {
	const longest = 1 << 20
	offset, mapped := file.Offset(address)
	start, covered := table.Function(offset)
	if !mapped || !covered {
		return extent, nil
	}
	size := uint64(sort.Search(longest, func(i int) bool {
		other, covered := table.Function(start + uint64(i))
		return !covered || other != start
	}))
	code, _ = file.Read(start, size)
	return Range{start, start + size}, code
}
