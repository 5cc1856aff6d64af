package debuginfo

// With -gsplit-dwarf the program keeps only a skeleton of each unit: its lines, its addresses, and
// the name and id of the split unit that has its entries. That is in a .dwo file of its own, or with
// all the others in a .dwp file, whose index says which contribution to each section is whose. Both are
// read as a Data of their own. A file is taken only if it has a unit with the id.
//
// A program can have thousands of .dwo files, so only the last few stay open. The others keep
// their Data, to which references point, and are opened again when something is read.

import (
	"debug/dwarf"
	"fmt"
	"path"
	"slices"

	"sonde/usym/elffile"
	"sonde/usym/internal/wire"
)

// The attributes of the form that GNU made for DWARF 4.
const (
	attrGNUDwoName    dwarf.Attr = 0x2130
	attrGNUDwoID      dwarf.Attr = 0x2131
	attrGNURangesBase dwarf.Attr = 0x2132
	attrGNUAddrBase   dwarf.Attr = 0x2133
)

const (
	maxOpenSplitFiles = 32
	// maxSplitFiles bounds the searches that one file can ask for.
	maxSplitFiles = 1 << 16
)

// splitFiles finds the split units of one program or library.
type splitFiles struct {
	main    *Data
	program *elffile.File
	search  elffile.DebugSearch

	// byID has nil for a unit that was not found.
	byID map[uint64]*splitFile
	// bundle is the .dwp file, or nil.
	bundle       *splitFile
	bundleSought bool
	// open has the files that are open, oldest first.
	open []*splitFile
	// listed counts the units that were looked at for their ids. Many skeletons can name one large file.
	listed int
}

// A splitFile is a .dwo or a .dwp file.
type splitFile struct {
	of   *splitFiles
	data *Data
	// units has the offset of each compilation unit, by its id, and skeletons that of its skeleton.
	units, skeletons map[uint64]uint64
	// contributions is the index of a .dwp file, by the offsets of its units.
	contributions map[uint64]contribution

	find           func(accept func(*elffile.File) bool) *elffile.File
	closed, isGone bool
}

// A contribution has where one unit's part of each section starts.
type contribution struct{ abbreviations, strings, locations, ranges uint64 }

// FindSplitFiles lets d read the .dwo and .dwp files of a program or library, which must stay open.
func (d *Data) FindSplitFiles(program *elffile.File, search elffile.DebugSearch) {
	if d != nil {
		d.splits = &splitFiles{main: d, program: program, search: search, byID: map[uint64]*splitFile{}}
	}
}

// splitUnit returns the unit that has a skeleton's entries. Any other unit is its own.
func (u *unit) splitUnit() (*unit, error) {
	attr := u.root.either(dwarf.AttrDwoName, attrGNUDwoName)
	if u.data.split != nil || !u.root.Has(attr) {
		return u, nil
	}
	folder, name := u.root.Text(dwarf.AttrCompDir), u.root.Text(attr)
	if file := u.data.splits.holding(u.id, folder, name); file != nil {
		if _, known := file.skeletons[u.id]; !known {
			file.skeletons[u.id] = u.offset
			delete(file.data.units, file.units[u.id]) // It may have been read for its types, without its bases.
		}
		if split := file.data.unitAt(file.units[u.id]); split != nil {
			return split, nil
		}
	}
	if !path.IsAbs(name) {
		name = path.Join(folder, name)
	}
	return nil, fmt.Errorf("%s has part of its debug information in %s, which is missing, damaged or from another build: put it or a .dwp file beside the program, or use --debuginfo",
		u.data.file.Path, name)
}

// full is splitUnit for a caller that can make do with the skeleton.
func (u *unit) full() *unit {
	split, err := u.splitUnit()
	if err != nil {
		u.data.fail(err)
		return u
	}
	return split
}

// skeleton returns that of a split unit, or nil.
func (u *unit) skeleton() *unit {
	if file := u.data.split; file != nil {
		if offset, ok := file.skeletons[u.id]; ok {
			return file.of.main.unitAt(offset)
		}
	}
	return nil
}

// setSplitBases fills in what a split unit does not state: its tables start after their headers, and its addresses are the skeleton's.
func (u *unit) setSplitBases() {
	u.stringsBase = u.contribution.strings
	if u.version >= 5 {
		lengthSize := 2*u.offsetSize - 4
		u.stringsBase += lengthSize + 4
		u.rangesBase, u.locationsBase = u.contribution.ranges+lengthSize+8, u.contribution.locations+lengthSize+8
	}
	if skeleton := u.skeleton(); skeleton != nil {
		u.addressesBase, u.lowPC = skeleton.addressesBase, skeleton.lowPC
		if u.version < 5 {
			u.rangesBase, _ = skeleton.root.Number(attrGNURangesBase)
		}
	}
}

// holding returns the file that has the unit with an id, or nil.
func (s *splitFiles) holding(id uint64, folder, name string) *splitFile {
	if s == nil || s.main.outOfTime() {
		return nil
	}
	if !s.bundleSought {
		s.bundleSought = true
		s.bundle = s.openFile(func(accept func(*elffile.File) bool) *elffile.File { return s.program.DebugPackage(s.search, accept) },
			func(f *splitFile) bool { return len(f.units) > 0 })
	}
	has := func(f *splitFile) bool { _, ok := f.units[id]; return ok }
	if s.bundle != nil && has(s.bundle) {
		return s.bundle
	}
	if _, sought := s.byID[id]; !sought && len(s.byID) < maxSplitFiles {
		s.byID[id] = s.openFile(func(accept func(*elffile.File) bool) *elffile.File {
			return s.program.SplitDebugFile(s.search, folder, name, accept)
		}, has)
	}
	return s.byID[id]
}

func (s *splitFiles) openFile(find func(func(*elffile.File) bool) *elffile.File, wanted func(*splitFile) bool) (found *splitFile) {
	file := find(func(candidate *elffile.File) bool {
		found = &splitFile{of: s, find: find, units: map[uint64]uint64{}, skeletons: map[uint64]uint64{}, contributions: map[uint64]contribution{}}
		found.data = &Data{split: found, starts: []uint64{0}}
		found.data.use(candidate, ".dwo")
		found.listUnits()
		return wanted(found)
	})
	if file == nil {
		return nil
	}
	s.keepOpen(found)
	return found
}

func (f *splitFile) listUnits() {
	d := f.data
	if index := d.file.Section(".debug_cu_index"); index != nil {
		f.readIndex(index, f.units)
		f.readIndex(d.file.Section(".debug_tu_index"), map[uint64]uint64{})
		return
	}
	for offset := range d.unitOffsets() {
		if f.of.listed++; f.of.listed > 4*maxUnits {
			return
		}
		if h, ok := d.readHeader(offset); !ok || h.typeAt != 0 {
			continue
		}
		if u := d.peekUnit(offset); u != nil {
			f.units[u.id] = offset
		}
	}
}

// The columns of an index, in version 2 and in version 5.
const (
	columnInfo          = 1
	columnOldTypes      = 2
	columnAbbreviations = 3
	columnLocations     = 5
	columnStrings       = 6
	columnRanges        = 8 // in version 5 alone
)

// readIndex reads a hash table of ids, whose values number the rows of a table of offsets: DWARF 5, section 7.3.5.3.
func (f *splitFile) readIndex(index *elffile.Section, units map[uint64]uint64) {
	if index == nil {
		return
	}
	data, err := index.Data()
	if err != nil {
		f.data.fail(err)
	}
	in := wire.Decoder{Data: data}
	version, columns, rows, slots := in.Unsigned(4)&0xffff, in.Unsigned(4), in.Unsigned(4), in.Unsigned(4)
	if columns > columnRanges || rows > maxUnits || slots > 4*maxUnits {
		return
	}
	ids, numbers := wire.Decoder{Data: in.Bytes(8 * slots)}, wire.Decoder{Data: in.Bytes(4 * slots)}
	titles, table := in.Bytes(4*columns), in.Bytes(4*columns*rows)
	typesPart := uint64(max(0, slices.IndexFunc(f.data.info, func(s section) bool { return s.onlyTypes })))
	for !in.Failed && ids.More() {
		id, row := ids.Unsigned(8), numbers.Unsigned(4)
		if row == 0 || row > rows {
			continue
		}
		var starts [columnRanges + 1]uint64
		for title, cell := (wire.Decoder{Data: titles}), (wire.Decoder{Data: table[4*columns*(row-1):]}); title.More(); {
			switch column, start := title.Unsigned(4), cell.Unsigned(4); {
			case column == columnOldTypes:
				starts[columnInfo] = typesPart<<partShift | start
			case column < columnRanges, column == columnRanges && version >= 5:
				starts[column] = start
			}
		}
		units[id] = starts[columnInfo]
		f.contributions[starts[columnInfo]] = contribution{starts[columnAbbreviations], starts[columnStrings], starts[columnLocations], starts[columnRanges]}
	}
}

// reopen reports whether the file is open, or could be opened again as it was.
func (f *splitFile) reopen() bool {
	if f.closed && !f.isGone {
		file := f.find(f.data.file.Reopened)
		if f.isGone = file == nil; f.isGone {
			f.data.fail(fmt.Errorf("%s was changed or removed while it was in use", f.data.file.Path))
			return false
		}
		f.closed = false
		f.data.use(file, ".dwo")
		f.of.keepOpen(f)
	}
	return !f.closed
}

func (s *splitFiles) keepOpen(f *splitFile) {
	s.closeAllBut(maxOpenSplitFiles - 1)
	s.open = append(s.open, f)
}

func (s *splitFiles) closeAllBut(count int) {
	for s != nil && len(s.open) > count {
		f := s.open[0]
		s.open, f.closed = s.open[1:], true
		f.data.use(f.data.file, ".dwo") // drops what was read
		f.data.file.Close()
	}
}

func (s *splitFiles) overwritten() bool {
	return s != nil && slices.ContainsFunc(s.open, func(f *splitFile) bool { return f.data.Overwritten() })
}

func (s *splitFiles) bytes() (total int) {
	if s != nil {
		for _, f := range s.open {
			total += f.data.Bytes()
		}
	}
	return total
}
