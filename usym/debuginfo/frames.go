package debuginfo

import (
	"debug/dwarf"
	"slices"
	"time"
)

// maxInlined bounds the frames at one address.
const maxInlined = 256

// patience bounds one call of Frames. Entries can share tables, so a small file can ask for any amount of work.
var patience = 20 * time.Second

// Frame is a function and a line within it. Either may be unknown.
type Frame struct {
	// Function is mangled, if the language does that.
	Function string
	File     string
	Line     int
}

// Frames returns the functions that are active at an address, innermost first.
// All but the last were inlined.
func (d *Data) Frames(address uint64) []Frame {
	d.setDeadline(time.Now().Add(patience))
	defer d.setDeadline(time.Time{})
	u := d.unitOf(address)
	if u == nil {
		return nil
	}
	lines := u.lineTable()
	var here Frame
	if r, ok := lines.find(address); ok {
		here = Frame{File: lines.path(uint64(r.file)), Line: int(r.line)}
	}
	scopes := u.full().scopes(address)
	if len(scopes) == 0 {
		return []Frame{here}
	}
	frames := make([]Frame, 0, len(scopes))
	for _, scope := range slices.Backward(scopes) {
		here.Function = scope.Symbol()
		frames = append(frames, here)
		line, _ := scope.Number(dwarf.AttrCallLine)
		here = Frame{Line: int(uint32(line))}
		if file, ok := scope.Number(dwarf.AttrCallFile); ok {
			here.File = lines.path(file)
		}
	}
	return frames
}

// Function returns the entry of the function whose code holds an address. Without one, there may be an error.
func (d *Data) Function(address uint64) (*Entry, error) {
	u := d.unitOf(address)
	if u == nil {
		return nil, d.err
	}
	// A skeleton may describe the function too, but without its parameters.
	u, err := u.splitUnit()
	if err != nil {
		return nil, err
	}
	if function := u.function(address); function != nil {
		return function, nil
	}
	return nil, d.err
}

func (u *unit) function(address uint64) *Entry {
	if u.functions == nil {
		u.functions = &spans{}
		for e := range u.root.descendants() {
			if e.Tag == dwarf.TagSubprogram {
				u.functions.addRanges(e, e.position)
			}
		}
		u.functions.sort()
		u.data.unitBytes += u.functions.bytes()
	}
	position, ok := u.functions.find(address)
	if !ok {
		return nil
	}
	return u.entryAt(position)
}

// scopes returns the function at an address, and the calls inlined there, outermost first.
func (u *unit) scopes(address uint64) []*Entry {
	function := u.function(address)
	if function == nil {
		return nil
	}
	scopes := []*Entry{function}
	var ranges spans
	holds := func(s span) bool { return s.start <= address && address < s.end }
	// Entries deeper than skipBelow are inside a call that is elsewhere.
	skipBelow := 0
	for e := range function.descendants() {
		if e.depth <= scopes[len(scopes)-1].depth || len(scopes) == maxInlined {
			break
		}
		if skipBelow > 0 && e.depth > skipBelow {
			continue
		}
		skipBelow = 0
		if e.Tag != dwarf.TagInlinedSubroutine && e.Tag != dwarf.TagSubprogram {
			continue
		}
		ranges = ranges[:0]
		if ranges.addRanges(e, 0); e.Tag == dwarf.TagInlinedSubroutine && slices.ContainsFunc(ranges, holds) {
			scopes = append(scopes, e.clone())
		} else {
			skipBelow = e.depth
		}
	}
	return scopes
}
