// Package pclntab reads the table of functions that the runtime of a Go
// program uses for its own tracebacks, and that stripping therefore keeps.
// It knows the 64-bit layouts of Go 1.2 and later.
package pclntab

import (
	"bytes"
	"encoding/binary"
	"math"
	"sort"
	"sync"

	"sonde/usym/elffile"
)

var order = binary.LittleEndian

// Table is one file's table. It is safe for concurrent use, and reads each
// part on first use, so the file must stay open.
type Table struct {
	header
	file *elffile.File
	// list has a pair (entry, offset in records) for each function, and one more entry for the end.
	list, records                []byte
	names, units, files, changes func() []byte
	module                       func() module
	trees                        func() *trees
}

// Fields of a function's record, counted from the end of its entry.
const (
	nameField       = 0
	argsField       = 4
	spField         = 12
	fileField       = 16
	lineField       = 20
	valueCountField = 24
	unitField       = 28
	// These count back from the end of the fixed fields.
	flagsField     = -3
	dataCountField = -1

	// maxRecord is more than any record takes, with the offsets that follow its fixed fields.
	maxRecord = 256
)

// Open returns the file's table, or nil if it has none that can be read.
func Open(f *elffile.File) *Table {
	h, ok := findHeader(f)
	if !ok {
		return nil
	}
	t := &Table{header: h, file: f}
	t.module = sync.OnceValue(func() module { return findModule(f, h) })
	t.trees = sync.OnceValue(t.findTrees)
	if h.layout == go12 {
		t.readWhole()
	} else {
		t.readParts()
	}
	if uint64(len(t.list)) < (2*h.count+1)*uint64(h.addressSize) {
		return nil
	}
	if h.obfuscated && !t.tryLayout(go120) && !t.tryLayout(go118) {
		return nil
	}
	if h.addressSize < wordSize && t.text == 0 { // as from Go 1.26 on
		t.text = t.module().word(textWord)
	}
	if t.Entry(0) == 0 {
		return nil
	}
	return t
}

// tryLayout takes up a layout with entries of four bytes, and reports whether each record then ends where the next starts.
func (t *Table) tryLayout(l *layout) bool {
	t.layout = l
	for i := range t.Len() - 1 {
		f, next := t.Func(i), t.Func(i+1)
		size := l.addressSize + l.recordSize + 4*(int(word(f.record, valueCountField))+int(f.lateField(dataCountField)))
		if padding := len(f.record) - len(next.record) - size; padding < 0 || padding >= wordSize {
			return false
		}
	}
	return t.Len() > 1
}

func (t *Table) readParts() {
	part := func(from, to uint64) func() []byte {
		return sync.OnceValue(func() []byte {
			data, _ := t.file.ReadAddress(t.address+from, to-from)
			return data
		})
	}
	p, size := t.parts, uint64(t.addressSize)
	t.names, t.units, t.files, t.changes = part(p.Names, p.Units), part(p.Units, p.Files), part(p.Files, p.Values), part(p.Values, p.Functions)
	lastRecord, _ := t.file.ReadAddress(t.address+p.Functions+(2*t.count-1)*size, size)
	t.readRecords(t.address+p.Functions, uint64(word(lastRecord, 0))+maxRecord, 0)
}

// readWhole reads the oldest layout. There, the list of functions ends with the offset of the list of files.
func (t *Table) readWhole() {
	t.readRecords(t.address, t.size, go12List)
	whole := func() []byte { return t.records }
	t.names, t.files, t.changes = whole, whole, whole
	t.units = func() []byte { return from(t.records, word(t.list, (2*t.Len()+1)*wordSize)) }
}

func (t *Table) readRecords(address, size uint64, list uint32) {
	t.records, _ = t.file.ReadAddress(address, size)
	if t.list = from(t.records, list); t.addressSize == wordSize && number(t.list, wordSize) == 0 {
		relocate(t.file, t.records, address)
	}
}

// Oldest returns the N of the first release, Go 1.N, that has the table's layout: 2, 16, 18 or 20.
func (t *Table) Oldest() int { return t.since }

// Len returns the number of functions.
func (t *Table) Len() int { return int(t.count) }

// Entry returns the address of function i. Functions are sorted by it.
func (t *Table) Entry(i int) uint64 {
	return t.text + number(t.list[2*i*t.addressSize:], t.addressSize)
}

// Func returns function i.
func (t *Table) Func(i int) Func {
	record := from(t.records, word(t.list, (2*i+1)*t.addressSize))
	return Func{Entry: t.Entry(i), End: t.Entry(i + 1), table: t, record: from(record, uint32(t.addressSize))}
}

// Find returns the function that holds an address.
func (t *Table) Find(address uint64) (Func, bool) {
	i := sort.Search(t.Len(), func(i int) bool { return t.Entry(i) > address }) - 1
	if i < 0 || address >= t.Entry(i+1) {
		return Func{}, false
	}
	return t.Func(i), true
}

// Func is one function. Its range includes the padding after it.
type Func struct {
	Entry, End uint64

	table  *Table
	record []byte
}

// Flags are the assembler's remarks on a function.
type Flags uint8

// The flags. Before Go 1.18 the table lacks some or all, so that assembly
// is told by the name of its file, all of it has WritesSP, and none TopFrame.
const (
	TopFrame Flags = 1 << iota // the runtime's tracebacks stop here
	WritesSP                   // it may set the stack pointer to an arbitrary value
	Assembly                   // it is written in assembly
)

// Flags returns the function's flags.
func (f Func) Flags() Flags {
	if f.table.addressSize < wordSize {
		return Flags(f.lateField(flagsField))
	}
	if index, ok := f.values(fileField).at(f.Entry); ok && bytes.HasSuffix(f.fileBytes(index), []byte(".s")) {
		return Assembly | WritesSP
	}
	return 0
}

func (f Func) lateField(field int) uint8 {
	return uint8(number(from(f.record, uint32(f.table.recordSize+field)), 1))
}

// Name returns the function's name, in memory that stays the table's.
func (f Func) Name() []byte { return text(f.table.names(), word(f.record, nameField)) }

// ArgumentBytes returns the room that a caller keeps for the function's arguments and results.
func (f Func) ArgumentBytes() int { return int(int32(word(f.record, argsField))) }

// HasArgumentMap reports whether the garbage collector is told where the function's arguments are.
func (f Func) HasArgumentMap() bool {
	_, ok := f.otherData(0)
	return ok
}

// FrameSizes lists how far the stack pointer lies below the return address.
func (f Func) FrameSizes() Values { return f.values(spField) }

// Position returns the source line of an address, that of the innermost
// function where calls are inlined. The line is 0 if it is not known.
func (f Func) Position(address uint64) (file string, line int) {
	index, hasFile := f.values(fileField).at(address)
	number, hasLine := f.values(lineField).at(address)
	if file = f.fileName(index); !hasFile || !hasLine || file == "" {
		return "", 0
	}
	return file, int(number)
}

func (f Func) fileName(index int32) string { return string(f.fileBytes(index)) }

func (f Func) fileBytes(index int32) []byte {
	if f.table.layout != go12 {
		index += int32(word(f.record, unitField))
	}
	slot := from(f.table.units(), 4*uint32(index))
	if len(slot) < 4 {
		return nil
	}
	return text(f.table.files(), word(slot, 0))
}

func (f Func) values(field int) Values {
	v := Values{Value: -1, End: f.Entry, quantum: f.table.quantum}
	if offset := word(f.record, field); offset != 0 {
		v.data = from(f.table.changes(), offset)
	}
	return v
}

// otherValues returns one of the numbered tables that follow the fixed fields, which the runtime calls pcdata.
func (f Func) otherValues(n int) Values {
	if uint32(n) >= word(f.record, valueCountField) {
		return Values{}
	}
	return f.values(f.table.recordSize + 4*n)
}

// otherData returns the place of one of the numbered items after those, which the runtime calls funcdata.
func (f Func) otherData(n int) (place uint64, ok bool) {
	count := f.lateField(dataCountField)
	if count == 0 && f.table.layout == go12 { // Before Go 1.12 the count had all four bytes.
		count = f.lateField(dataCountField - 3)
	}
	size := uint32(f.table.addressSize)
	start := uint32(f.table.recordSize) + 4*word(f.record, valueCountField)
	start += -start % size
	place = number(from(f.record, start+uint32(n)*size), int(size))
	absent := size == wordSize && place == 0 || size < wordSize && place == math.MaxUint32
	return place, n < int(count) && !absent
}

// Values steps through a quantity that changes along a function's code.
// After each call of Next, Value holds from the previous End up to this one.
type Values struct {
	Value int32
	End   uint64

	data    []byte
	quantum uint8
	started bool
}

// Next moves to the next run, and reports whether there is one.
func (v *Values) Next() bool {
	change, n := binary.Varint(v.data)
	if n <= 0 || change == 0 && v.started {
		return false
	}
	length, m := binary.Uvarint(v.data[n:])
	if m <= 0 {
		return false
	}
	v.data, v.started = v.data[n+m:], true
	v.Value += int32(change)
	v.End += uint64(uint32(length)) * uint64(v.quantum)
	return true
}

func (v Values) at(address uint64) (int32, bool) {
	for v.Next() {
		if address < v.End {
			return v.Value, true
		}
	}
	return 0, false
}

func from(data []byte, offset uint32) []byte { return data[min(int(offset), len(data)):] }

// number reads one of 1, 4 or 8 bytes. It is 0 if it is cut off.
func number(data []byte, size int) uint64 {
	switch {
	case len(data) < size:
		return 0
	case size == 1:
		return uint64(data[0])
	case size == 4:
		return uint64(order.Uint32(data))
	}
	return order.Uint64(data)
}

func word(data []byte, offset int) uint32 { return uint32(number(data[min(offset, len(data)):], 4)) }

func text(data []byte, offset uint32) []byte {
	const maxLength = 1 << 14
	data = from(data, offset)
	name, _, _ := bytes.Cut(data[:min(len(data), maxLength)], []byte{0})
	return name
}
