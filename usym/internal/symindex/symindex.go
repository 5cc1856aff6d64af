// Package symindex finds the symbol that holds an address of an ELF file.
package symindex

import (
	"cmp"
	"debug/elf"
	"errors"
	"math"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"sonde/usym/elffile"
)

const (
	// maxNesting bounds the search for a symbol that encloses later ones.
	maxNesting = 64
	// maxAliases bounds the names that are compared for one address.
	maxAliases = 256
)

// Index is the symbols of one file, from every source, sorted by address.
type Index struct {
	tables  []*elffile.SymbolTable
	entries []entry
}

type entry struct {
	address uint64
	size    uint32
	// symbol counts through all tables.
	symbol uint32
}

// New reads the symbols of a file and of its debug file, which may be nil. It
// returns what it could read along with any error.
func New(file, debug *elffile.File) (*Index, error) {
	x := &Index{}
	err := errors.Join(file.Damage, x.add(file))
	if debug != nil {
		err = errors.Join(err, x.add(debug))
	}
	x.sort()
	return x, err
}

func (x *Index) add(file *elffile.File) error {
	tables, err := file.SymbolTables()
	x.tables = append(x.tables, tables...)
	return err
}

func (x *Index) sort() {
	total := 0
	for _, table := range x.tables {
		total += table.Len()
	}
	x.entries = make([]entry, 0, total)
	first := 0
	for _, table := range x.tables {
		for i := range table.Len() {
			if s, ok := table.Unnamed(i); ok {
				x.entries = append(x.entries, entry{s.Address, uint32(min(s.Size, math.MaxUint32)), uint32(first + i)})
			}
		}
		first += table.Len()
	}
	slices.SortFunc(x.entries, func(a, b entry) int { return cmp.Compare(a.address, b.address) })
}

// Bytes returns the memory that the index holds.
func (x *Index) Bytes() int {
	total := cap(x.entries) * int(unsafe.Sizeof(entry{}))
	for _, table := range x.tables {
		total += table.Bytes()
	}
	return total
}

// Find returns the name and start of the innermost symbol that holds an address.
func (x *Index) Find(address uint64) (name string, start uint64, ok bool) {
	next := sort.Search(len(x.entries), func(i int) bool { return x.entries[i].address > address })
	var best elffile.Symbol
	for i := next - 1; i >= 0 && next-i <= maxNesting+maxAliases; i-- {
		e := x.entries[i]
		if best.Size > 0 && e.address != best.Address {
			break
		}
		if address-e.address >= max(uint64(e.size), 1) {
			continue
		}
		if s := x.symbol(e); s.Name != "" && (best.Name == "" || prefer(s, best)) {
			best = s
		}
	}
	return best.Name, best.Address, best.Name != ""
}

func (x *Index) symbol(e entry) elffile.Symbol {
	i := int(e.symbol)
	for _, table := range x.tables {
		if i < table.Len() {
			return table.Symbol(i)
		}
		i -= table.Len()
	}
	return elffile.Symbol{}
}

// prefer picks among aliases the name that a programmer would have written:
// malloc, not __libc_malloc or __GI___libc_malloc.
func prefer(a, b elffile.Symbol) bool {
	rank := func(s elffile.Symbol) []int {
		flag := func(bad bool) int {
			if bad {
				return 1
			}
			return 0
		}
		underscores := len(s.Name) - len(strings.TrimLeft(s.Name, "_"))
		return []int{flag(s.Size == 0), flag(s.Type == elf.STT_NOTYPE), flag(s.Bind == elf.STB_LOCAL), flag(s.Old), underscores, len(s.Name)}
	}
	return cmp.Or(slices.Compare(rank(a), rank(b)), strings.Compare(a.Name, b.Name)) < 0
}
