package debuginfo

import (
	"debug/dwarf"
	"math"
)

const attrGNUEntryView dwarf.Attr = 0x2138

// An Instance is one copy of a function's code: its own, or a call that was inlined.
type Instance struct {
	// Statement is its entry.
	Statement
	// Function is its declaration.
	Function  *Entry
	IsInlined bool
}

// NoLimit has Instances read every unit.
const NoLimit = math.MaxUint64

// Instances returns those of the functions that are wanted, from the units in the first limit bytes. isAll says that there are no more units.
func (d *Data) Instances(wanted func(function *Entry) bool, limit uint64) (found []Instance, isAll bool) {
	functions := map[Ref]*Entry{}
	for u := range d.allUnits() {
		if uint64(len(u.bytes)) > limit {
			return found, false
		}
		limit -= uint64(len(u.bytes))
		var outer Ref
		for e := range u.root.descendants() {
			if e.Tag != dwarf.TagSubprogram && e.Tag != dwarf.TagInlinedSubroutine || !e.Has(dwarf.AttrLowpc) && !e.Has(dwarf.AttrRanges) {
				continue
			}
			origin := e.Ref()
			if e.Has(dwarf.AttrAbstractOrigin) {
				origin = e.reference(dwarf.AttrAbstractOrigin)
			}
			function, known := functions[origin]
			if !known {
				if function = e.clone().Abstract(); !wanted(function) {
					function = nil
				}
				functions[origin] = function
			}
			if e.Tag == dwarf.TagSubprogram {
				outer = origin
			} else if line, _ := e.Number(dwarf.AttrCallLine); function != nil && outer == origin && line == declaredAt(function) {
				continue // GCC has split the function, and put the parts together again.
			}
			if function != nil {
				if at, ok := e.EntryPoint(); ok {
					found = append(found, Instance{Statement{at, e.Ref()}, function, e.Tag == dwarf.TagInlinedSubroutine})
				}
			}
		}
	}
	return found, true
}

// EntryPoint is that of a function or an inlined call. It fails for code that the linker has discarded.
func (e *Entry) EntryPoint() (Point, bool) {
	start, _ := e.Code()
	if stated, ok := e.address(dwarf.AttrEntrypc); ok {
		start = stated
	} else if distance, ok := e.Number(dwarf.AttrEntrypc); ok && start != 0 {
		start += distance
	}
	view, _ := e.Number(attrGNUEntryView)
	return Point{start, int(uint32(view))}, start > 1
}
