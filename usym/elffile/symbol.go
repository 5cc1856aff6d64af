package elffile

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

const (
	// maxName bounds a symbol's name, so that a table without NULs stays cheap to scan.
	maxName = 1 << 16
	// maxListed bounds the memory of the symbols that one search finds.
	maxListed = 512 << 20
)

// Symbol is a function, variable or label that a file defines.
type Symbol struct {
	// Name is as the linker spells it, less any "@VERSION".
	Name    string
	Address uint64
	Size    uint64
	Type    elf.SymType
	Bind    elf.SymBind
	// Old marks a version that is kept only for programs linked long ago.
	Old bool
}

// IsFunction reports whether the symbol is code. An IFUNC's address is that of its resolver.
func (s Symbol) IsFunction() bool { return s.Type == elf.STT_FUNC || s.Type == elf.STT_GNU_IFUNC }

// SymbolTable is a symbol table as the file stores it. Entries are decoded on
// demand, because debug/elf's string for each of them costs a large program
// hundreds of milliseconds.
type SymbolTable struct {
	file              *File
	entries, versions []byte
	names             stringTable
	// unread stands in for names that are left in the file.
	unread *Section
}

// symbolTables reads .symtab and .dynsym, those that the file has, in that order.
func (f *File) symbolTables(prefix string) ([]*SymbolTable, error) {
	var tables []*SymbolTable
	for _, kind := range []elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM} {
		table, err := f.symbolTable(kind, prefix, math.MaxUint64)
		if err != nil {
			return tables, err
		}
		if table != nil {
			tables = append(tables, table)
		}
	}
	return tables, nil
}

// SymbolTable reads the table of a type, SHT_SYMTAB or SHT_DYNSYM, or returns nil.
func (f *File) SymbolTable(kind elf.SectionType) (*SymbolTable, error) {
	return f.symbolTable(kind, "", math.MaxUint64)
}

// SparingSymbolTable is SymbolTable for a caller that wants few names. If the table has many, each is read from the file.
func (f *File) SparingSymbolTable(kind elf.SectionType) (*SymbolTable, error) {
	const maxNames = 16 << 10
	return f.symbolTable(kind, "", maxNames)
}

// DynamicSymbolsUnnamed reads .dynsym's entries without their names, which are most of its size.
func (f *File) DynamicSymbolsUnnamed() (*SymbolTable, error) {
	entries := f.sectionOfType(elf.SHT_DYNSYM)
	if entries == nil {
		return &SymbolTable{file: f}, nil
	}
	data, err := entries.Data()
	return &SymbolTable{file: f, entries: data}, err
}

// symbolTable may leave out the symbols whose names do not start with prefix. It leaves more than maxNames bytes of names in the file.
func (f *File) symbolTable(kind elf.SectionType, prefix string, maxNames uint64) (*SymbolTable, error) {
	entries := f.sectionOfType(kind)
	if entries == nil {
		if kind == elf.SHT_DYNSYM && len(f.sections) == 0 {
			return f.dynamicSymbols()
		}
		return nil, nil
	}
	names := f.sectionAt(int(entries.Link))
	if names == nil || names.Type != elf.SHT_STRTAB {
		return nil, fmt.Errorf("%s: corrupt ELF file: %s has no string table", f.Path, entries.Name)
	}
	t := &SymbolTable{file: f}
	var err error
	if versions := f.sectionOfType(elf.SHT_GNU_VERSYM); versions != nil && kind == elf.SHT_DYNSYM {
		if t.versions, err = versions.Data(); err != nil {
			return nil, err
		}
	}
	if part := t.excerpt(entries, names, prefix); part != nil {
		return part, nil
	}
	if t.entries, err = entries.Data(); err != nil {
		return nil, err
	}
	if names.Size > maxNames && names.Size <= f.maxPart() && !names.Compressed() {
		t.unread = names
	} else if t.names, err = names.Data(); err != nil {
		return nil, err
	}
	return t, nil
}

// Len returns the number of entries.
func (t *SymbolTable) Len() int { return len(t.entries) / t.entrySize() }

func (t *SymbolTable) entrySize() int {
	if t.file.Class == elf.ELFCLASS32 {
		return elf.Sym32Size
	}
	return elf.Sym64Size
}

// Unnamed decodes entry i without its name. It reports false for what has no
// address in this file: imports, constants, thread-local data, file names.
func (t *SymbolTable) Unnamed(i int) (Symbol, bool) {
	entry, order := t.entries[i*t.entrySize():], t.file.ByteOrder
	var s Symbol
	if t.file.Class == elf.ELFCLASS32 {
		s.Address, s.Size = uint64(order.Uint32(entry[4:])), uint64(order.Uint32(entry[8:]))
		entry = entry[12:]
	} else {
		s.Address, s.Size = order.Uint64(entry[8:]), order.Uint64(entry[16:])
		entry = entry[4:]
	}
	s.Type, s.Bind = elf.ST_TYPE(entry[0]), elf.ST_BIND(entry[0])
	s.Old = 2*i+2 <= len(t.versions) && elf.VersionIndex(order.Uint16(t.versions[2*i:])).IsHidden()
	section := elf.SectionIndex(order.Uint16(entry[2:]))
	defined := section != elf.SHN_UNDEF && (section < elf.SHN_LORESERVE || section == elf.SHN_XINDEX)
	return s, defined && (s.IsFunction() || s.Type == elf.STT_OBJECT || s.Type == elf.STT_NOTYPE && !t.isMapping(s, i))
}

// isMapping recognises $x and $d, by which arm64's assemblers mark where code and data start.
func (t *SymbolTable) isMapping(s Symbol, i int) bool {
	return t.file.Machine == elf.EM_AARCH64 && s.Bind == elf.STB_LOCAL && strings.HasPrefix(t.Names().Name(s, t.NameOffset(i)).Name, "$")
}

// Symbol decodes entry i with its name.
func (t *SymbolTable) Symbol(i int) Symbol {
	s, _ := t.Unnamed(i)
	return t.Names().Name(s, t.NameOffset(i))
}

// NameOffset returns where in Names entry i's name starts.
func (t *SymbolTable) NameOffset(i int) int {
	return min(int(t.file.ByteOrder.Uint32(t.entries[i*t.entrySize():])), t.Names().Len())
}

// Names returns the table's names, for a caller that keeps the entries in a form of its own.
func (t *SymbolTable) Names() Names { return Names{t.names, t.unread} }

// Names is a string table, in memory or in its file.
type Names struct {
	memory stringTable
	unread *Section
}

// Len returns its size.
func (n Names) Len() int {
	if n.unread != nil {
		return int(n.unread.Size)
	}
	return len(n.memory)
}

// InFile reports whether Name reads the file.
func (n Names) InFile() bool { return n.unread != nil }

// Name gives a symbol the name at an offset.
func (n Names) Name(s Symbol, offset int) Symbol {
	var text []byte
	if n.unread != nil {
		buffer := nameBuffers.Get().(*[maxName]byte)
		defer nameBuffers.Put(buffer)
		text = n.unread.textAt(uint64(offset), buffer[:])
	} else {
		text = cString(n.memory.from(offset))
	}
	name, version, versioned := bytes.Cut(text, []byte("@"))
	s.Name, s.Old = string(name), s.Old || versioned && !bytes.HasPrefix(version, []byte("@"))
	return s
}

var nameBuffers = sync.Pool{New: func() any { return new([maxName]byte) }}

type stringTable []byte

func (n stringTable) from(offset int) []byte { return n[offset:min(offset+maxName, len(n))] }

// eachWithPrefix passes on the defined symbols whose names start with prefix.
func (t *SymbolTable) eachWithPrefix(prefix string, use func(Symbol)) error {
	// Entries can share their names' bytes, and the copies do not.
	left := min(maxListed, t.file.maxPart())
	wanted := []byte(prefix)
	for i := range t.Len() {
		if !bytes.HasPrefix(t.names.from(t.NameOffset(i)), wanted) {
			continue
		}
		if _, ok := t.Unnamed(i); !ok {
			continue
		}
		s := t.Symbol(i)
		cost := uint64(len(s.Name)) + uint64(unsafe.Sizeof(s))
		if cost > left {
			return fmt.Errorf("%s: too many symbols start with %q", t.file.Path, prefix)
		}
		if left -= cost; s.Name != "" {
			use(s)
		}
	}
	return nil
}

// Symbols returns the symbols of all the file's tables whose names start with
// prefix, each name once for each of its addresses.
func (f *File) Symbols(prefix string) ([]Symbol, error) {
	// A probe asks for its function, and then for the compiler's copies of it.
	if last := f.lastSearch.Load(); last != nil && strings.HasPrefix(prefix, last.prefix) {
		return slices.DeleteFunc(slices.Clone(last.found), func(s Symbol) bool { return !strings.HasPrefix(s.Name, prefix) }), nil
	}
	found, err := f.search(prefix)
	if err == nil && len(found) <= maxExcerpt {
		f.lastSearch.Store(&search{prefix, slices.Clone(found)})
	}
	return found, err
}

type search struct {
	prefix string
	found  []Symbol
}

func (f *File) search(prefix string) ([]Symbol, error) {
	type identity struct {
		name    string
		address uint64
	}
	tables, err := f.symbolTables(prefix)
	var found []Symbol
	seen := map[identity]int{}
	for _, table := range tables {
		err = cmp.Or(err, table.eachWithPrefix(prefix, func(s Symbol) {
			if at, again := seen[identity{s.Name, s.Address}]; again {
				found[at].Old = found[at].Old && s.Old
				return
			}
			seen[identity{s.Name, s.Address}] = len(found)
			found = append(found, s)
		}))
	}
	return found, err
}

// Exported returns the addresses of the dynamic symbols whose names start with prefix.
func (f *File) Exported(prefix string) (map[string]uint64, error) {
	table, err := f.symbolTable(elf.SHT_DYNSYM, prefix, math.MaxUint64)
	if table == nil {
		return nil, err
	}
	addresses := map[string]uint64{}
	err = table.eachWithPrefix(prefix, func(s Symbol) { addresses[s.Name] = s.Address })
	return addresses, err
}

// Lookup returns the symbols with exactly this name, current versions first.
// Static functions and symbol versions can give one name several addresses.
func (f *File) Lookup(name string) ([]Symbol, error) {
	candidates, err := f.Symbols(name)
	var current, old []Symbol
	for _, s := range candidates {
		switch {
		case s.Name != name:
		case s.Old:
			old = append(old, s)
		default:
			current = append(current, s)
		}
	}
	return append(current, old...), err
}

// ThreadLocals returns the thread-local variables with this name. The address of one is its
// offset in the file's block of them.
func (f *File) ThreadLocals(name string) ([]Symbol, error) {
	tables, err := f.symbolTables(name)
	var found []Symbol
	for _, table := range tables {
		for i := range table.Len() {
			if s, _ := table.Unnamed(i); s.Type == elf.STT_TLS && s.Size > 0 && table.Symbol(i).Name == name {
				found = append(found, table.Symbol(i))
			}
		}
		if found != nil { // The first table has all that the second has.
			break
		}
	}
	return found, err
}
