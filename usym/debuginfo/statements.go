package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"maps"
	"path"
	"slices"
	"strings"
)

// A Statement is where a line starts in one copy of its function.
type Statement struct {
	Point
	// Scope is the function or the inlined call whose line it is. Its Entry is nil if that is not known.
	Scope Ref
}

// Statements returns where the statement at a line starts: one address for each
// copy of its function. file is a whole path or its last components, and a
// column of zero matches any. known says whether any code comes from the file.
func (d *Data) Statements(file string, line, column int) (statements []Statement, known bool) {
	file = path.Clean(file)
	first := map[Ref]Statement{}
	for offset := range d.unitOffsets() {
		u := d.peekUnit(offset)
		if u == nil || u.root.Tag == dwarf.TagPartialUnit || u.root.Tag == dwarf.TagTypeUnit {
			continue
		}
		lines := u.lineTable()
		wanted := lines.numbersOf(file)
		if len(wanted) == 0 {
			continue
		}
		known = true
		mayHold := func(function *Entry) bool {
			in, _ := function.Origin(dwarf.AttrDeclFile).Number(dwarf.AttrDeclFile)
			return declaredAt(function) <= uint64(line) && wanted[uint32(in)]
		}
		lines.run()
		for _, s := range lines.index {
			for _, r := range lines.sequences[s.owner] {
				if !r.statement || int(r.line) != line || !wanted[r.file] || column != 0 && int(r.column) != column {
					continue
				}
				identity, scope := d.copyOf(offset, r.address, mayHold)
				if earlier, ok := first[identity]; !ok || r.address < earlier.Address {
					first[identity] = Statement{Point{r.address, int(r.view)}, scope}
				}
			}
		}
	}
	statements = slices.SortedFunc(maps.Values(first), func(a, b Statement) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.View, b.View))
	})
	return slices.CompactFunc(statements, func(a, b Statement) bool { return a.Address == b.Address }), known
}

func declaredAt(function *Entry) uint64 {
	line, _ := function.Origin(dwarf.AttrDeclLine).Number(dwarf.AttrDeclLine)
	return line
}

// copyOf identifies the function or inlined call that a statement at an address of a unit is
// part of. GCC often starts a statement on an instruction of the code around its call, so the
// call that was entered last counts if the address is its entry, or if the innermost one cannot
// hold the statement. Of that and the scopes around the address, the statement's own is the one
// that is declared closest above it.
func (d *Data) copyOf(offset, address uint64, mayHold func(*Entry) bool) (identity, scope Ref) {
	var scopes []*Entry
	if u := d.unitAt(offset); u != nil {
		scopes = u.full().scopes(address)
	}
	if len(scopes) == 0 {
		return Ref{d, offset}, Ref{}
	}
	innermost := scopes[len(scopes)-1]
	found, earliest := innermost, uint64(0)
	if mayHold(innermost) {
		earliest = address
	}
	for call := range scopes[0].descendants() {
		if entry, ok := call.address(dwarf.AttrEntrypc); ok && earliest <= entry && entry <= address && mayHold(call) {
			found, earliest = call.clone(), entry
		}
	}
	if len(scopes) == 1 {
		scope = scopes[0].Ref()
	}
	var closest uint64
	for _, candidate := range append(scopes, found) {
		if line := declaredAt(candidate); line >= closest && mayHold(candidate) {
			scope, closest = candidate.Ref(), line
		}
	}
	return found.Ref(), scope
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
