package debuginfo

import (
	"debug/dwarf"
	"sort"
)

// The forerunners of DWARF 5's description of calls.
const (
	tagGNUCallSite      dwarf.Tag  = 0x4109
	attrGNUAllCallSites dwarf.Attr = 0x2117
)

// Code returns the range of a function's code that starts at its entry. A cold part lies elsewhere.
func (e *Entry) Code() (start, end uint64) {
	var ranges spans
	if ranges.addRanges(e, 0); len(ranges) == 0 {
		return 0, 0
	}
	return ranges[0].start, ranges[0].end
}

// Body returns the address at which a function's prologue ends. GCC marks that only by the function's second row.
func (e *Entry) Body() uint64 {
	start, end := e.Code()
	lines := e.unit.lineTable()
	lines.run()
	sequence, ok := lines.index.find(start)
	if !ok {
		return start
	}
	rows := lines.sequences[sequence]
	rows = rows[sort.Search(len(rows), func(i int) bool { return rows[i].address >= start }):]
	rows = rows[:sort.Search(len(rows), func(i int) bool { return rows[i].address >= end })]
	for _, r := range rows {
		if r.endsPrologue {
			return r.address
		}
	}
	if len(rows) < 2 {
		return start
	}
	return rows[1].address
}

// ListsCalls reports whether the calls that a function makes are all described. Clang does that only when it optimises.
func (e *Entry) ListsCalls() bool {
	return e.Has(e.either(dwarf.AttrCallAllCalls, attrGNUAllCallSites))
}

// IsCalledInItsUnit reports whether a function's own unit describes a call of it.
func (e *Entry) IsCalledInItsUnit() bool {
	u := e.unit
	if u.callees == nil {
		u.callees = map[Ref]bool{}
		for call := range u.root.descendants() {
			if call.Tag != dwarf.TagCallSite && call.Tag != tagGNUCallSite {
				continue
			}
			if callee := call.Follow(call.either(dwarf.AttrCallOrigin, dwarf.AttrAbstractOrigin)); callee != nil {
				u.callees[callee.Abstract().Ref()] = true
			}
		}
	}
	return u.callees[e.Abstract().Ref()]
}

// Abstract returns what the source declared, of which the entry may be one instance.
func (e *Entry) Abstract() *Entry {
	for range maxOrigins {
		origin := e.Follow(dwarf.AttrAbstractOrigin)
		if origin == nil {
			break
		}
		e = origin
	}
	return e
}
