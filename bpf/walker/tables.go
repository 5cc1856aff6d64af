package walker

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// MaxTables is the most files whose rules the kernel holds at once.
const MaxTables = 4096

// c/rules.h describes a table's layout.
const (
	blockShift  = 8
	headerWords = 2
	wordSize    = 8

	learntBuckets, learntWays = 4096, 4
)

// A Row is a rule that holds from an offset in a file up to the next row's.
type Row struct{ Offset, Rule uint32 }

// A Table is the rules of one file.
type Table struct {
	// Rows are sorted, and the first has offset zero.
	Rows []Row
	// CodeOffset is the offset of the file's first executable segment.
	CodeOffset uint64
}

// generatedFile is the CodeOffset of a file that holds generated code.
const generatedFile = ^uint64(1)

// GeneratedTable returns the table that makes a file's code count as anonymous.
func GeneratedTable() Table { return Table{Rows: []Row{{}}, CodeOffset: generatedFile} }

// blocks returns the range of blocks that the index covers: from the second row to the last.
func (t Table) blocks() (first, count int) {
	last := int(t.Rows[len(t.Rows)-1].Offset >> blockShift)
	if len(t.Rows) > 1 && t.Rows[0].Rule == 0 {
		first = int(t.Rows[1].Offset >> blockShift)
	}
	return first, last - first + 1
}

// Size returns the bytes of kernel memory that the table takes.
func (t Table) Size() int {
	_, blocks := t.blocks()
	return (headerWords + blocks + len(t.Rows)) * wordSize
}

func (t Table) encode(words []uint64) {
	first, blocks := t.blocks()
	words[0] = uint64(blocks)<<32 | uint64(first)
	words[1] = t.CodeOffset
	rowsAt := headerWords + blocks
	for i, row := range t.Rows {
		words[rowsAt+i] = uint64(row.Rule)<<32 | uint64(row.Offset)
	}
	inForce, end := 0, 0
	for block := range blocks {
		start := uint64(first+block) << blockShift
		for ; end < len(t.Rows) && uint64(t.Rows[end].Offset) < start+1<<blockShift; end++ {
			if uint64(t.Rows[end].Offset) <= start {
				inForce = end
			}
		}
		words[headerWords+block] = uint64(end-inForce)<<32 | uint64(rowsAt+inForce)
		inForce = end - 1
	}
}

func tableSpec(words int) *ebpf.MapSpec {
	return &ebpf.MapSpec{
		Name: "sonde_table", Type: ebpf.Array, KeySize: 4, ValueSize: wordSize, MaxEntries: uint32(words),
		Flags: unix.BPF_F_INNER_MAP | unix.BPF_F_MMAPABLE,
	}
}

// LoadTable gives the kernel the rules of the file that has this key. On older kernels it
// then waits some milliseconds for running programs.
func (w *Walker) LoadTable(key uint64, table Table) error {
	tables, err := w.loader.Map(walkerMapSondeTables)
	if err != nil {
		return err
	}
	size := table.Size()
	array, err := ebpf.NewMap(tableSpec(size / wordSize))
	if err != nil {
		return fmt.Errorf("create a table of %d bytes: %w", size, err)
	}
	defer array.Close()
	// Mapped by hand, since ebpf.Memory would count as sonde's own until the next collection.
	memory, err := unix.Mmap(array.FD(), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("map a table: %w", err)
	}
	table.encode(unsafe.Slice((*uint64)(unsafe.Pointer(&memory[0])), size/wordSize))
	if err := unix.Munmap(memory); err != nil {
		return err
	}
	if table.CodeOffset == generatedFile {
		err = w.changeExchange(func(exchange *walkerExchange) { exchange.HaveGeneratedFiles = 1 })
	}
	return errors.Join(err, tables.Put(key, array))
}

// Learn gives the kernel a rule for one offset at which a file's table has none. The oldest may make room.
func (w *Walker) Learn(key, offset uint64, rule uint32) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.learnt == nil {
		w.learnt = new([learntBuckets][learntWays]uint64)
	}
	code := key + offset
	bucket, entry := &w.learnt[code%learntBuckets], uint64(uint32(code/learntBuckets)^rule)<<32|uint64(rule)
	if slices.Contains(bucket[:], entry) {
		return nil
	}
	copy(bucket[1:], bucket[:])
	bucket[0] = entry
	learnt, err := w.loader.Map(walkerMapSondeLearnt)
	if err != nil {
		return err
	}
	return learnt.Put(uint32(code%learntBuckets), bucket)
}

// DropTable frees a table. Walks through its file take snapshots again.
func (w *Walker) DropTable(key uint64) error {
	return w.loader.Existing(walkerMapSondeTables).Delete(key)
}
