// Package ksyms names the running kernel's addresses, those of modules and BPF
// programs included, from /proc/kallsyms.
package ksyms

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"
)

// rereadInterval limits how often an unknown address has the list read again.
const rereadInterval = 5 * time.Second

// ErrHidden reports that the kernel lists every address as zero.
var ErrHidden = errors.New("kernel addresses are hidden: /proc/kallsyms shows them only with CAP_SYSLOG, and with sysctl kernel.kptr_restrict below 2")

// Symbol is one of the kernel's symbols.
type Symbol struct {
	Name string
	// Module is "" for the kernel proper, and "bpf" for a BPF program.
	Module  string
	Address uint64
	// Kind is nm's letter: 't' or 'T' for code.
	Kind byte
}

// IsFunction reports whether the symbol is code.
func (s Symbol) IsFunction() bool {
	return s.Kind == 't' || s.Kind == 'T' || s.Kind == 'w' || s.Kind == 'W'
}

// Table is the kernel's symbols. The zero value is ready, and reads nothing
// until it is asked. It is safe for concurrent use.
type Table struct {
	mu   sync.Mutex
	list *list
	// loaded is a later reading, without the kernel proper, or nil.
	loaded *list
	reread time.Time
	held   map[uint64]Symbol
}

// Preload starts reading in the background. The kernel takes about 100 ms to
// write the list, so a script that prints kernel names calls this at attach.
func (t *Table) Preload() { go t.current() }

// Err says why names are unavailable, if they are.
func (t *Table) Err() error { return t.current().err }

// Resolve returns the symbol that holds an address.
func (t *Table) Resolve(address uint64) (Symbol, bool) {
	whole := t.current()
	if s, found := whole.resolve(address); found == certain && s.Module == "" || address < kernelStart {
		return s, found == certain
	}
	// Modules and BPF programs come and go, and sonde's own load after the first reading.
	t.mu.Lock()
	defer t.mu.Unlock()
	latest := cmp.Or(t.loaded, whole)
	s, found := latest.resolve(address)
	if found == certain {
		return s, true
	}
	if s, ok := t.held[address]; ok {
		return s, true
	}
	// A host's network may run in BPF programs, and a reading for each new address in them would cost more than a profile.
	if whole.err == nil && time.Since(t.reread) > rereadInterval && (found == absent || !latest.isStillLoaded(s)) {
		t.loaded, t.reread = readList(true), time.Now()
		t.loaded.functions = bpfFunctions()
		s, found = t.loaded.resolve(address)
	}
	return s, found != absent
}

// Hold keeps the name of an address in a module or BPF program, which may be
// unloaded before the name is wanted.
func (t *Table) Hold(address uint64) {
	const maxHeld = 1 << 14
	if address < modulesStart {
		return
	}
	s, ok := t.Resolve(address)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held == nil {
		t.held = map[uint64]Symbol{}
	}
	if ok && s.Module != "" && len(t.held) < maxHeld {
		s.Name = strings.Clone(s.Name) // or it would keep the whole list
		t.held[address] = s
	}
}

// Lookup returns the symbol with a name, the lowest if several share it.
func (t *Table) Lookup(name string) (Symbol, error) {
	l := t.current()
	if l.err != nil {
		return Symbol{}, l.err
	}
	for _, e := range l.entries {
		if l.name(e) == name {
			return l.symbol(e), nil
		}
	}
	return Symbol{}, fmt.Errorf("the kernel has no symbol %q", name)
}

// All lists every symbol in address order. Names are listed even where addresses are hidden.
func (t *Table) All() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		l := t.current()
		for _, e := range l.entries {
			if !yield(l.symbol(e)) {
				return
			}
		}
	}
}

func (t *Table) current() *list {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.list == nil {
		t.list = readList(false)
	}
	return t.list
}

// list is one reading of the symbols, packed: there are some 200,000.
type list struct {
	entries []entry
	names   string
	modules []string
	// functions has the BPF functions by their addresses, if those could be learnt.
	functions map[uint64]bpfFunction
	err       error
}

type entry struct {
	address uint64
	name    uint32
	module  uint16
	length  uint16
}

// The kind is stored as the byte before the name.
func (l *list) name(e entry) string { return l.names[e.name : e.name+uint32(e.length)] }

func (l *list) symbol(e entry) Symbol {
	return Symbol{Name: l.name(e), Module: l.modules[e.module], Address: e.address, Kind: l.names[e.name-1]}
}

func readList(onlyLoaded bool) *list {
	file, err := os.Open("/proc/kallsyms")
	if err != nil {
		return &list{err: fmt.Errorf("kernel symbols are unavailable: %w", err)}
	}
	defer file.Close()
	return parseList(file, onlyLoaded)
}

// parseList reads lines of the form "ADDRESS KIND NAME[\t[MODULE]]". onlyLoaded leaves out those with no module.
func parseList(text io.Reader, onlyLoaded bool) *list {
	l := &list{modules: []string{""}}
	// Pieces leave no garbage as they grow.
	var names [][]byte
	var entries [][]entry
	var size int
	modules := map[string]uint16{"": 0}
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 32<<10), 32<<10)
	for lines.Scan() {
		digits, rest, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		address, err := strconv.ParseUint(string(digits), 16, 64)
		if err != nil || len(rest) < 3 {
			continue
		}
		name, module, _ := bytes.Cut(rest[2:], []byte("\t"))
		if module = bytes.Trim(module, "[]"); onlyLoaded && len(module) == 0 {
			continue
		}
		index, known := modules[string(module)]
		if !known {
			index = uint16(len(l.modules))
			modules[string(module)], l.modules = index, append(l.modules, string(module))
		}
		names = appendToPieces(appendToPieces(names, rest[0]), name...)
		entries = appendToPieces(entries, entry{address, uint32(size + 1), index, uint16(len(name))})
		size += 1 + len(name)
	}
	var joined strings.Builder
	joined.Grow(size)
	for _, piece := range names {
		joined.Write(piece)
	}
	l.names, l.entries = joined.String(), slices.Concat(entries...)
	slices.SortFunc(l.entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(a.name, b.name))
	})
	if err := lines.Err(); err != nil {
		l.err = fmt.Errorf("reading kernel symbols: %w", err)
	} else if len(l.entries) == 0 || l.entries[len(l.entries)-1].address == 0 {
		l.err = ErrHidden
	}
	return l
}

func appendToPieces[T any](pieces [][]T, more ...T) [][]T {
	const pieceLength = 16 << 10
	if len(pieces) == 0 || len(pieces[len(pieces)-1])+len(more) > pieceLength {
		pieces = append(pieces, make([]T, 0, pieceLength))
	}
	pieces[len(pieces)-1] = append(pieces[len(pieces)-1], more...)
	return pieces
}

// maxSymbolSize stands in for the sizes that the list lacks, after the last
// symbol of the kernel or a module.
const maxSymbolSize = 32 << 10

type confidence uint8

const (
	absent confidence = iota
	// likely holds if nothing has been loaded since the list was read. Other code may lie between and after a module's parts.
	likely
	certain
)

func (l *list) resolve(address uint64) (Symbol, confidence) {
	next := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].address > address })
	if next == 0 || address < kernelStart || l.entries[next-1].address < kernelStart {
		return Symbol{}, absent
	}
	e := l.entries[next-1]
	last := next == len(l.entries) || l.entries[next].module != e.module
	if last && address-e.address >= maxSymbolSize || l.modules[e.module] == bpfModule && address-e.address >= l.bpfSize(e) {
		return Symbol{}, absent
	}
	// Of aliases, the kernel lists its preferred name first.
	first := next - 1
	for first > 0 && l.entries[first-1].address == e.address {
		first--
	}
	s, page := l.symbol(l.entries[first]), uint64(os.Getpagesize())
	switch {
	case s.Module == bpfModule:
		return s, likely
	case s.Module == "", address/page == s.Address/page, !last && address/page == l.entries[next].address/page:
		return s, certain // A module has whole pages.
	case last && !s.IsFunction():
		return Symbol{}, absent
	}
	return s, likely
}
