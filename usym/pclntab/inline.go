package pclntab

// A function has a tree of the calls that were inlined in it, and a table that gives the innermost
// of them for each address. Their numbers among the function's other data, the size of a call and
// the place of the base that trees are relative to have all changed with no new magic number. So
// each possibility is tried on the file's first functions, and counts only if their trees make sense.

const (
	// maxInlined bounds the frames at one address.
	maxInlined = 256
	// The base, gofunc, is word 38 of the module in Go 1.18 and word 40 from 1.20. Releases add words before it.
	firstBaseWord, lastBaseWord = 38, 48
)

type inlineFormat struct {
	indexTable, treeData, callSize int
	// byAddress says that a call has an address in its caller, and not its caller's index, file and line.
	byAddress bool
}

// trees reads those of a file.
type trees struct {
	inlineFormat
	base uint64
}

// Frame is a function and a line within it. The line is 0 if it is not known.
type Frame struct {
	Function string
	File     string
	Line     int
}

// Frames returns the functions that are active at an address, innermost first. All but the last were inlined.
func (f Func) Frames(address uint64) (frames []Frame) {
	var here Frame
	here.File, here.Line = f.Position(address)
	if t := f.table.trees(); t != nil {
		for index := t.indexAt(f, address); index >= 0; {
			c, ok := t.call(f, index)
			if !ok || len(frames) == maxInlined {
				here, frames = Frame{}, nil
				break
			}
			here.Function = string(c.name)
			frames, here, index = append(frames, here), c.site, c.parent
		}
	} else if own, _ := f.Position(f.Entry); here.File != own {
		here = Frame{} // It is the line of an inlined function.
	}
	here.Function = string(f.Name())
	return append(frames, here)
}

func (t *Table) findTrees() *trees {
	bases := []uint64{0}
	if t.addressSize < wordSize {
		bases = nil
		for m, i := t.module(), firstBaseWord; i <= lastBaseWord; i++ {
			bases = append(bases, m.word(i))
		}
	}
	for _, format := range t.inlineFormats {
		for _, base := range bases {
			if candidate := (&trees{format, base}); candidate.fit(t) {
				return candidate
			}
		}
	}
	return nil
}

func (t *trees) fit(table *Table) bool {
	const enough = 256
	checked := 0
	for i := 0; i < table.Len() && checked < enough; i++ {
		f := table.Func(i)
		for indexes := f.otherValues(t.indexTable); checked < enough && indexes.Next(); checked++ {
			if indexes.Value < 0 {
				continue
			}
			if _, ok := t.call(f, indexes.Value); !ok {
				return false
			}
		}
	}
	return checked > 0
}

// indexAt returns the innermost inlined call at an address, or -1.
func (t *trees) indexAt(f Func, address uint64) int32 {
	if index, ok := f.otherValues(t.indexTable).at(address); ok {
		return index
	}
	return -1
}

type inlinedCall struct {
	name   []byte
	site   Frame
	parent int32 // or -1
}

func (t *trees) call(f Func, index int32) (c inlinedCall, ok bool) {
	tree, ok := f.otherData(t.treeData)
	if !ok {
		return c, false
	}
	data, _ := f.table.file.ReadAddress(t.base+tree+uint64(index)*uint64(t.callSize), uint64(t.callSize))
	var name uint32
	if t.byAddress {
		site := f.Entry + uint64(word(data, 8))
		name, c.parent, ok = word(data, 4), t.indexAt(f, site), site < f.End
		c.site.File, c.site.Line = f.Position(site)
	} else {
		name, c.parent = word(data, 12), int32(int16(word(data, 0)))
		c.site.File, c.site.Line = f.fileName(int32(word(data, 4))), int(word(data, 8))
	}
	names := f.table.names()
	c.name = text(names, name)
	// In the oldest layout, a name may follow anything.
	whole := name == 0 || f.table.layout == go12 || len(text(names, name-1)) == 0
	return c, ok && len(data) == t.callSize && len(c.name) > 0 && whole && c.site.File != "" && c.parent >= -1 && c.parent < index
}
