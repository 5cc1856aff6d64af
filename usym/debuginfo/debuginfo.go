// Package debuginfo reads DWARF 2 to 5: source lines, inlined calls, the entries
// that describe functions and types, and the places of variables.
//
// It reads one compilation unit at a time, when an address in it is asked for.
// debug/dwarf supplies the constants but not the reader: it needs every section
// whole in memory and decodes every unit's abbreviations up front, and it cannot
// follow references into the shared file that dwz makes, or into split DWARF.
//
// The input is untrusted. What cannot be decoded is treated as absent, and the
// first cause is kept for Err. A Data is not safe for concurrent use.
package debuginfo

import (
	"fmt"
	"time"

	"sonde/usym/elffile"
)

// Data is the debug information of one file.
type Data struct {
	file *elffile.File

	// info has each section that holds units. An offset has the section's index above partShift.
	info []section

	abbrev, aranges, line, lineStr, loc, loclists section
	str, strOffsets, addr, ranges, rnglists       section

	// shared opens the file into which dwz has moved what several files have in common.
	shared     func() *elffile.File
	sharedData *Data
	// splits finds this file's .dwo and .dwp files, and split is set if it is one of those.
	splits *splitFiles
	split  *splitFile

	// starts lists the offsets of the units found so far, and then of the next one.
	starts []uint64
	units  map[uint64]*unit
	// unitBytes estimates the memory of units.
	unitBytes int
	// listed maps addresses to units by .debug_aranges, and unlisted covers the units that it omits.
	listed, unlisted *spans
	names            *names
	// statics has the variables that are not on a stack, by the last parts of their names.
	statics map[string][]Ref
	// signatures has the types that are in units of their own.
	signatures map[uint64]Ref
	// deadline is when the call of Frames that is under way gives up, or zero.
	deadline  time.Time
	abandoned bool
	err       error
}

// New returns a file's debug information, or nil if it has none. It reads
// nothing yet, so the file must stay open. shared, which may be nil, is called
// at most once, for the file that .gnu_debugaltlink names.
func New(file *elffile.File, shared func() *elffile.File) *Data {
	if file == nil || file.Section(".debug_info") == nil {
		return nil
	}
	return newData(file, shared)
}

func newData(file *elffile.File, shared func() *elffile.File) *Data {
	d := &Data{shared: shared, starts: []uint64{0}}
	d.use(file, "")
	return d
}

// use starts afresh on a file, whose sections' names end with suffix.
func (d *Data) use(file *elffile.File, suffix string) {
	d.file, d.info, d.units, d.unitBytes = file, nil, map[uint64]*unit{}, 0
	for name, s := range d.sections() {
		*s = section{data: d, header: file.Section(name + suffix)}
	}
	for _, name := range []string{".debug_info", ".debug_types"} {
		for _, header := range file.Sections(name + suffix) {
			d.info = append(d.info, section{data: d, header: header, onlyTypes: name == ".debug_types"})
		}
	}
}

func (d *Data) sections() map[string]*section {
	return map[string]*section{
		".debug_abbrev": &d.abbrev, ".debug_aranges": &d.aranges,
		".debug_line": &d.line, ".debug_line_str": &d.lineStr, ".debug_str": &d.str,
		".debug_str_offsets": &d.strOffsets, ".debug_addr": &d.addr,
		".debug_ranges": &d.ranges, ".debug_rnglists": &d.rnglists,
		".debug_loc": &d.loc, ".debug_loclists": &d.loclists,
	}
}

// Close closes the other files that were opened.
func (d *Data) Close() {
	if d == nil {
		return
	}
	if d.sharedData != nil {
		d.sharedData.file.Close()
	}
	d.splits.closeAllBut(0)
}

// Overwritten reports whether a file has been written since it was opened, so that nothing more may be asked.
func (d *Data) Overwritten() bool {
	return d != nil && (d.file.Overwritten() || d.sharedData.Overwritten() || d.splits.overwritten())
}

// Err returns the first thing that could not be read.
func (d *Data) Err() error { return d.err }

// Bytes estimates the memory that is held.
func (d *Data) Bytes() int {
	if d == nil {
		return 0
	}
	total := d.unitBytes + d.sharedData.Bytes() + d.splits.bytes()
	for i := range d.info {
		total += len(d.info[i].inflated)
	}
	for _, s := range d.sections() {
		total += len(s.inflated)
	}
	return total
}

// main returns the data of the program or library itself.
func (d *Data) main() *Data {
	if d.split != nil {
		return d.split.of.main
	}
	return d
}

func (d *Data) fail(err error) {
	if d = d.main(); d.err == nil {
		d.err = err
	}
}

func (d *Data) corrupt(what string, offset uint64) {
	if d.main().err == nil {
		d.fail(fmt.Errorf("%s: corrupt debug information: %s at offset %#x", d.file.Path, what, offset&(1<<partShift-1)))
	}
}

// outOfTime gives up on the file for good once the deadline has passed.
func (d *Data) outOfTime() bool {
	if d = d.main(); !d.abandoned && !d.deadline.IsZero() && time.Now().After(d.deadline) {
		d.abandoned = true
		d.fail(fmt.Errorf("%s: its debug information takes too long to read", d.file.Path))
	}
	return d.abandoned
}

func (d *Data) setDeadline(deadline time.Time) {
	for ; d != nil; d = d.sharedData {
		d.deadline = deadline
	}
}

// other returns the shared file's data, or nil.
func (d *Data) other() *Data {
	if open := d.shared; open != nil {
		d.shared = nil
		if file := open(); file != nil {
			d.sharedData = newData(file, nil)
			d.sharedData.deadline = d.deadline
		}
	}
	return d.sharedData
}
