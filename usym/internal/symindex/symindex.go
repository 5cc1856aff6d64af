// Package symindex finds the symbol that holds an address of an ELF file.
//
// A symbol with a size comes first, from .symtab, .dynsym, the debug file or
// MiniDebugInfo. Then come the table of a language's runtime, and the linker's stubs. A symbol
// without a size, as in hand-written assembly, is the last resort, and reaches
// only as far as nothing shows that another function has begun.
package symindex

import (
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"strings"
	"sync"
	"unsafe"

	"sonde/usym/cfi"
	"sonde/usym/code"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
)

// maxCandidates bounds the aliases and enclosed labels that one search steps over.
const maxCandidates = 256

// Index is the symbols of one file, from every source, sorted by address.
type Index struct {
	names []elffile.Names
	// sparing leaves the many names of the file itself where they are.
	sparing bool
	entries []entry
	// namer gives nil if no runtime has a table in the file.
	namer func() Namer
	// stripped says that there is a namer and no .symtab, so that names come from the namer too.
	stripped bool

	file *elffile.File
	// stubs and rules read the file when they are asked. They are nil once it has changed.
	stubs *code.Stubs
	rules *cfi.Table
}

// A Namer is the table in which a language's runtime keeps the names of a file's functions.
type Namer interface {
	// Function returns the function that holds an address. It must not read the file, which may have been overwritten.
	Function(address uint64) (name string, start uint64, ok bool)
	// Frames returns the functions and lines at an address, innermost first. All but the last were inlined.
	Frames(address uint64) []debuginfo.Frame
}

// Runtime opens what a language's runtime keeps in a file. Either function may be nil, or return nil.
type Runtime struct {
	Names func(*elffile.File) Namer
	// Rules tell where functions start that have no name.
	Rules cfi.OpenSource
}

// Match is the symbol or function that holds an address.
type Match struct {
	// Name is "" for a function that has no symbol.
	Name  string
	Start uint64
}

// New reads the symbols of a file and of its debug file, which may be nil. It
// returns what it could read along with any error. A sparing index may read the file for each name, and so
// loses those names if the file is overwritten.
func New(file, debug *elffile.File, runtime Runtime, sparing bool) (*Index, error) {
	x := &Index{file: file, sparing: sparing, stubs: code.NewStubs(file), rules: cfi.NewSparing(file, runtime.Rules)}
	x.namer = sync.OnceValue(func() Namer {
		if runtime.Names == nil {
			return nil
		}
		return runtime.Names(file)
	})
	problems := []error{file.Damage, x.add(file), x.add(debug)}
	if file.Section(".symtab") == nil && (debug == nil || debug.Section(".symtab") == nil) {
		mini, err := file.MiniDebugInfo()
		problems = append(problems, err, x.add(mini))
		x.stripped = x.namer() != nil
	}
	return x, cmp.Or(problems...)
}

// Detach says that the file has been overwritten, and must not be read again.
func (x *Index) Detach() { x.stubs, x.rules = nil, nil }

func (x *Index) add(file *elffile.File) error {
	if file == nil {
		return nil
	}
	read := file.SymbolTable
	if x.sparing && file == x.file {
		read = file.SparingSymbolTable
	}
	full, err := read(elf.SHT_SYMTAB)
	if full != nil {
		if x.include(full); x.covers(file) {
			return nil
		}
	}
	dynamic, dynamicErr := read(elf.SHT_DYNSYM)
	if dynamic != nil {
		x.include(dynamic)
	}
	return cmp.Or(err, dynamicErr)
}

// covers reports whether .dynsym would add nothing, as is so unless .symtab was partly stripped.
func (x *Index) covers(file *elffile.File) bool {
	dynamic, err := file.DynamicSymbolsUnnamed()
	for i := range dynamic.Len() {
		if s, ok := dynamic.Unnamed(i); ok {
			if next := x.firstAfter(s.Address); next == 0 || x.entries[next-1].address != s.Address {
				return false
			}
		}
	}
	return err == nil
}

func (x *Index) include(table *elffile.SymbolTable) {
	first := 0
	for _, earlier := range x.names {
		first += earlier.Len() + 1
	}
	x.names, x.entries = append(x.names, table.Names()), slices.Grow(x.entries, table.Len())
	for i := range table.Len() {
		if s, ok := table.Unnamed(i); ok {
			x.entries = append(x.entries, pack(s, first+table.NameOffset(i)))
		}
	}
	slices.SortFunc(x.entries, func(a, b entry) int { return cmp.Compare(a.address, b.address) })
}

// Bytes returns the memory that the index holds.
func (x *Index) Bytes() int {
	total := cap(x.entries) * int(unsafe.Sizeof(entry{}))
	for _, names := range x.names {
		if !names.InFile() {
			total += names.Len()
		}
	}
	return total
}

// Find returns the symbol that holds an address, or else the function without one.
func (x *Index) Find(address uint64) (Match, bool) {
	if s := x.holding(address); s.Name != "" {
		return Match{s.Name, s.Address}, true
	}
	if x.stripped {
		if name, start, ok := x.namer().Function(address); ok {
			return Match{name, start}, true
		}
	}
	if x.stubs == nil {
		return Match{}, false
	}
	if stub, ok := x.stubs.Find(address); ok {
		if name := cmp.Or(stub.Target.Name, x.holding(stub.Target.Address).Name); name != "" {
			return Match{name + "@plt", stub.Start}, true
		}
		return Match{Start: stub.Start}, true
	}
	start, inFunction := x.functionStart(address)
	if s := x.labelBefore(address); s.Name != "" && (!inFunction || start <= s.Address) {
		// The label ends with its unwind rules or, without any, with its instructions.
		if _, bounded := x.functionStart(s.Address); inFunction || !bounded && code.Reaches(x.file, s.Address, address) {
			return Match{s.Name, s.Address}, true
		}
	}
	return Match{Start: start}, inFunction
}

// StartsLabel returns the name of the symbol without a size that lies exactly at an address, or "".
func (x *Index) StartsLabel(address uint64) string {
	if s := x.holding(address); s.Size == 0 {
		return s.Name
	}
	return ""
}

// RuntimeFrames returns what a runtime's table has of the functions and lines at an address, innermost first.
func (x *Index) RuntimeFrames(address uint64) []debuginfo.Frame {
	if x.stubs == nil || x.namer() == nil {
		return nil
	}
	return x.namer().Frames(address)
}

func (x *Index) functionStart(address uint64) (uint64, bool) {
	offset, ok := x.file.Offset(address)
	if !ok {
		return 0, false
	}
	start, ok := x.rules.Function(offset)
	return address - (offset - start), ok
}

func (x *Index) firstAfter(address uint64) int {
	return sort.Search(len(x.entries), func(i int) bool { return x.entries[i].address > address })
}

// holding returns the innermost symbol with a size that holds an address, or one without that is right there.
func (x *Index) holding(address uint64) (best elffile.Symbol) {
	next := x.firstAfter(address)
	for i := next - 1; i >= 0 && next-i <= maxCandidates; i-- {
		e := x.entries[i]
		if best.Size > 0 && e.address != best.Address {
			break
		}
		if address-e.address >= max(e.size(), 1) {
			continue
		}
		if s := x.symbol(e); s.Name != "" && (best.Name == "" || prefer(s, best)) {
			best = s
		}
	}
	return best
}

// labelBefore returns the nearest symbol below an address if it is code without
// a size, in the same section.
func (x *Index) labelBefore(address uint64) elffile.Symbol {
	next := x.firstAfter(address)
	section := x.file.CodeSection(address)
	if next == 0 || section == nil {
		return elffile.Symbol{}
	}
	if s := x.holding(x.entries[next-1].address); s.Size == 0 && s.Address >= section.Addr && s.Type != elf.STT_OBJECT {
		return s
	}
	return elffile.Symbol{}
}

func (x *Index) symbol(e entry) elffile.Symbol {
	offset := int(e.name)
	for _, names := range x.names {
		if offset <= names.Len() {
			if names.InFile() && x.stubs == nil {
				break
			}
			return names.Name(e.unpack(), offset)
		}
		offset -= names.Len() + 1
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
