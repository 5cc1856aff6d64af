package store

// Kind says what sort of address a frame holds.
type Kind uint8

// The kinds of address.
const (
	// Exact is an instruction: the top of a stack, or the argument of usym.
	Exact Kind = iota
	// Return is a return address, which belongs to the call before it.
	Return
	// Data lies outside the code. It may be in no part of the file, so the
	// frame's Offset is a virtual address.
	Data
)

// Frame is a place in a file. It means the same in every process.
type Frame struct {
	File   *File
	Offset uint64
	Kind   Kind
}

type place struct {
	offset uint64
	kind   Kind
}

// Name is what is known of a frame.
type Name struct {
	// Symbol is "" if no symbol holds the frame.
	Symbol string
	// Offset is the frame's distance from the start of its symbol or, without
	// one, from the start of its function. It is zero if neither is known.
	Offset uint64
	// Start is the address of that start as the file was linked, or else the frame's own. It is zero if the file cannot be read.
	Start uint64
	// Source is the frame's line within Symbol, if that is known.
	Source
	// Inlined lists the functions that were inlined at the frame, innermost first.
	Inlined []Inline
}

// bytes estimates the memory of a name's texts.
func (n *Name) bytes() int {
	total := len(n.Symbol) + len(n.File)
	for _, inline := range n.Inlined {
		total += len(inline.Function) + len(inline.File)
	}
	return total
}

// Source is a line of source code.
type Source struct {
	File string
	Line int
}

// Inline is an inlined function, and the line within it.
type Inline struct {
	Function string
	Source
}

// A heldFrame is one that will be asked for.
type heldFrame struct {
	holds int
	// name is nil until the file is closed, unless the store names at once.
	name *Name
}

// Hold promises that Name can name a frame later, whatever becomes of its file
// or process. Call it for each frame of a stack that is stored.
func (s *Store) Hold(frame Frame) {
	f, at := frame.File, place{frame.Offset, frame.Kind}
	if f.held == nil {
		f.held = map[place]heldFrame{}
	}
	p := f.held[at]
	p.holds++
	// An open descriptor does not save the symbols from being overwritten in place.
	if f.held[at] = p; p.holds == 1 && f.loadTables() && s.namesAtOnce() {
		f.held[at] = heldFrame{p.holds, new(f.readName(at))}
	}
}

// namesAtOnce is false if a download may yet bring a better name.
func (s *Store) namesAtOnce() bool { return s.options.Sparing && s.server == nil }

// Release undoes one call of Hold.
func (s *Store) Release(frame Frame) {
	f, at := frame.File, place{frame.Offset, frame.Kind}
	if p := f.held[at]; p.holds > 1 {
		f.held[at] = heldFrame{p.holds - 1, p.name}
	} else if delete(f.held, at); len(f.held) == 0 {
		f.held = nil // An emptied map keeps its memory, and thousands of files are remembered.
	}
}

// Name names a frame that was seen in a process.
func (s *Store) Name(frame Frame, pid int) Name {
	s.takeDownloads()
	f, at := frame.File, place{frame.Offset, frame.Kind}
	if read := f.held[at].name; read != nil {
		return *read
	}
	if name, ok := s.cache.get(pid, frame); ok {
		return name
	}
	name := f.readName(at)
	// A file that is missing may yet turn up.
	if f.tables != nil {
		s.cache.put(pid, frame, name)
	}
	return name
}
