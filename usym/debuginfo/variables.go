package debuginfo

import (
	"debug/dwarf"
	"iter"
	"maps"
	"slices"
)

// maxBlocks bounds how deep the blocks of a function nest.
const maxBlocks = 256

// Locals lists the variables of a function or an inlined call that are in scope at an address, outermost first.
// Those that the optimiser has left no trace of are there too, without a location.
func (e *Entry) Locals(address uint64) (locals []*Entry) {
	for block, depth := e, 0; block != nil && depth < maxBlocks; depth++ {
		var inner *Entry
		instances := map[Ref]bool{}
		for child := range block.blockContents() {
			if child.Tag == dwarf.TagVariable && !child.Has(dwarf.AttrDeclaration) {
				locals, instances[child.Abstract().Ref()] = append(locals, child), true
			} else if child.Tag == dwarf.TagLexDwarfBlock && child.Holds(address) {
				inner = child
			}
		}
		if abstract := block.Abstract(); abstract != block {
			for child := range abstract.Children() {
				if child.Tag == dwarf.TagVariable && !child.Has(dwarf.AttrDeclaration) && !instances[child.Ref()] {
					locals = append(locals, child)
				}
			}
		}
		block = inner
	}
	return locals
}

// blockContents is Children, with those of a block that has no range of its own in its place.
func (e *Entry) blockContents() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		open := 0 // the depth to which such blocks lead
		for below := range e.descendants() {
			if open = min(open, below.depth-1); below.depth > open+1 {
				continue
			}
			if below.Tag == dwarf.TagLexDwarfBlock && !below.Has(dwarf.AttrLowpc) && !below.Has(dwarf.AttrRanges) && !below.Has(dwarf.AttrAbstractOrigin) {
				open++
			} else if !yield(below.clone()) {
				return
			}
		}
	}
}

// Holds reports whether an address is in the entry's code.
func (e *Entry) Holds(address uint64) bool {
	var ranges spans
	ranges.addRanges(e, 0)
	return slices.ContainsFunc(ranges, func(s span) bool { return s.start <= address && address < s.end })
}

// Statics returns the variables with a last name that are not on a stack. Its first call reads every unit.
func (d *Data) Statics(lastName string) (found []*Entry) {
	for _, ref := range d.allStatics()[lastName] {
		if e := ref.Entry(); e != nil {
			found = append(found, e)
		}
	}
	return found
}

// StaticNames lists the last names for which Statics finds any.
func (d *Data) StaticNames() []string { return slices.Sorted(maps.Keys(d.allStatics())) }

func (d *Data) allStatics() map[string][]Ref {
	if d.statics == nil {
		d.statics = map[string][]Ref{}
		for u := range d.allUnits() {
			for e := range u.root.Statics() {
				name := LastName(e.Name())
				d.statics[name] = append(d.statics[name], e.Ref())
			}
		}
	}
	return d.statics
}

// Statics lists the variables of the entry's unit that are not on a stack. The same Entry is reused each time.
func (e *Entry) Statics() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		function := 0 // the depth of the outermost one around
		for below := range e.unit.root.descendants() {
			if below.depth <= function {
				function = 0
			}
			if below.Tag == dwarf.TagSubprogram && function == 0 {
				function = below.depth
			}
			if below.Tag != dwarf.TagVariable {
				continue
			}
			place := below.field(dwarf.AttrLocation)
			isStatic := function == 0 && !below.Has(dwarf.AttrDeclaration) || function == 0 && below.Has(dwarf.AttrConstValue) ||
				place != nil && len(place.bytes) > 0 && slices.Contains([]byte{opAddr, opAddrx, opGNUAddrIndex}, place.bytes[0]) && place.bytes[len(place.bytes)-1] != opStackValue
			if isStatic && below.Name() != "" && !yield(below) {
				return
			}
		}
	}
}

// A Line is where a statement starts.
type Line struct {
	Point
	File   string
	Number int
}

// Lines returns the first statement of each line in a function or an inlined call, from the file of its declaration.
func (e *Entry) Lines() (found []Line) {
	var ranges spans
	ranges.addRanges(e, 0)
	skeleton := e.unit
	if len(ranges) > 0 {
		skeleton = e.unit.data.main().unitOf(ranges[0].start)
	}
	if skeleton == nil {
		return nil
	}
	table, seen := skeleton.lineTable(), map[uint32]bool{}
	table.run()
	file, _ := e.Origin(dwarf.AttrDeclFile).Number(dwarf.AttrDeclFile)
	for _, s := range ranges {
		sequence, ok := table.index.find(s.start)
		if !ok {
			continue
		}
		for _, r := range table.sequences[sequence] {
			isOwn := table.path(uint64(r.file)) == table.path(file) && uint64(r.line) >= declaredAt(e)
			if r.statement && s.start <= r.address && r.address < s.end && isOwn && r.line != 0 && !seen[r.line] {
				seen[r.line], found = true, append(found, Line{Point{r.address, int(r.view)}, table.path(file), int(r.line)})
			}
		}
	}
	slices.SortFunc(found, func(a, b Line) int { return a.Number - b.Number })
	return found
}
