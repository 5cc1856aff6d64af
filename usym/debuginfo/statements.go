package debuginfo

import (
	"debug/dwarf"
	"maps"
	"path"
	"slices"
	"strings"
)

// Statements returns where the statement at a line starts: one address for each
// copy of its function. file is a whole path or its last components, and a
// column of zero matches any. known says whether any code comes from the file.
func (d *Data) Statements(file string, line, column int) (addresses []uint64, known bool) {
	file = path.Clean(file)
	first := map[Ref]uint64{}
	for offset := range d.unitOffsets() {
		u := d.peekUnit(offset)
		if u == nil || u.root.Tag == dwarf.TagPartialUnit {
			continue
		}
		lines := u.lineTable()
		wanted := lines.numbersOf(file)
		if len(wanted) == 0 {
			continue
		}
		known = true
		mayHold := func(function *Entry) bool {
			declared, _ := function.Origin(dwarf.AttrDeclLine).Number(dwarf.AttrDeclLine)
			in, _ := function.Origin(dwarf.AttrDeclFile).Number(dwarf.AttrDeclFile)
			return declared <= uint64(line) && wanted[uint32(in)]
		}
		lines.run()
		for _, s := range lines.index {
			for _, r := range lines.sequences[s.owner] {
				if !r.statement || int(r.line) != line || !wanted[r.file] || column != 0 && int(r.column) != column {
					continue
				}
				scope := d.copyOf(offset, r.address, mayHold)
				if earlier, ok := first[scope]; !ok || r.address < earlier {
					first[scope] = r.address
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(maps.Values(first))), known
}

// copyOf identifies the function or inlined call that a statement at an address of a unit is
// part of. GCC often starts a statement on an instruction of the code around its call, so the
// call that was entered last counts if the address is its entry, or if the innermost one cannot
// hold the statement.
func (d *Data) copyOf(offset, address uint64, mayHold func(*Entry) bool) Ref {
	var scopes []*Entry
	if u := d.unitAt(offset); u != nil {
		scopes = u.full().scopes(address)
	}
	if len(scopes) == 0 {
		return Ref{d, offset}
	}
	innermost := scopes[len(scopes)-1]
	found, earliest := innermost.Ref(), uint64(0)
	if mayHold(innermost) {
		earliest = address
	}
	for call := range scopes[0].descendants() {
		if entry, ok := call.address(dwarf.AttrEntrypc); ok && earliest <= entry && entry <= address && mayHold(call) {
			found, earliest = call.Ref(), entry
		}
	}
	return found
}

func (t *lineTable) numbersOf(file string) map[uint32]bool {
	numbers := map[uint32]bool{}
	for i := range t.files {
		if path.Base(t.unit.text(&t.files[i].name)) != path.Base(file) {
			continue
		}
		if full := t.path(uint64(i)); full == file || strings.HasSuffix(full, "/"+file) {
			numbers[uint32(i)] = true
		}
	}
	return numbers
}
