package store

import (
	"cmp"

	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
	"sonde/usym/internal/symindex"
)

// tables is what has been read of an open file for naming.
type tables struct {
	symbols *symindex.Index
	// problem is why symbols may be incomplete.
	problem error
	// offline says that debuginfod has not been asked yet.
	offline bool
	// lines is nil without debug information, or if lines are not wanted.
	lines *debuginfo.Data
}

func (t *tables) close() {
	if t != nil {
		t.lines.Close()
	}
}

func (f *File) tableBytes() int {
	if f.tables == nil {
		return 0
	}
	return f.tables.symbols.Bytes() + f.tables.lines.Bytes()
}

// preload reads a small program's symbols ahead of need. It may be a fresh
// build, which the next overwrites as soon as it exits.
func (f *File) preload() {
	const small = 256 << 10
	image, err := f.contents()
	if err != nil || f.tables != nil {
		return
	}
	if symbols := image.Section(".symtab"); image.Size() <= small || symbols != nil && symbols.Size <= small {
		// Nothing is downloaded, and no problem reported, for a file that no frame may ever be in.
		f.seekDebugFile(nil)
		if _ = f.readTables(); f.tables != nil {
			f.tables.offline = f.store.server != nil
		}
	}
}

// loadTables reads the symbols for a frame, and reports whether there are tables.
func (f *File) loadTables() bool {
	if f.tables == nil || f.tables.offline {
		if f.debugFile(); f.tables != nil && f.unchanged() {
			f.tables.close()
			f.tables = nil
		}
	}
	if err := f.readTables(); err != nil {
		f.store.warn(f, err)
	}
	return f.tables != nil
}

// readTables may leave tables along with an error.
func (f *File) readTables() error {
	if f.tables != nil {
		return f.tables.problem
	}
	image, err := f.contents()
	if err != nil {
		return err
	}
	symbols, problem := symindex.New(image, f.debug, symindex.Runtime{Names: f.store.options.Names, Rules: f.store.options.Rules}, f.store.namesAtOnce())
	problem = cmp.Or(problem, f.debugProblem)
	if _, err := f.contents(); err != nil {
		return err // it changed while it was being read
	}
	f.tables = &tables{symbols: symbols, problem: problem}
	if f.store.options.Lines && !f.store.options.Sparing {
		f.tables.lines = debuginfo.New(f.described(), f.openShared)
		f.tables.lines.FindSplitFiles(image, f.store.debugSearch(nil))
	}
	f.store.counters.tables++
	if !f.evicting {
		f.store.trimTables(f)
	}
	return problem
}

func (f *File) readName(at place) (name Name) {
	if f.loadTables() {
		// The symbols in memory outlast an overwriting, but nothing more may be read.
		_, err := f.contents()
		if err != nil {
			f.tables.symbols.Detach()
		}
		if err != nil || f.tables.lines.Overwritten() {
			f.tables.close()
			f.tables.lines = nil
		}
		name = f.lookUp(at)
	}
	if name.Symbol == "" {
		f.store.counters.unnamed++
	} else {
		f.store.counters.named++
	}
	return name
}

func (f *File) lookUp(at place) (name Name) {
	// A return address is looked up one byte back, in its call: it may be the
	// first byte of another line, function or segment.
	var back uint64
	if at.kind == Return {
		back = 1
	}
	address, loaded := f.image.Address(at.offset - back)
	if at.kind == Data {
		address = at.offset
	} else if !loaded {
		return name
	}
	match, ok := f.tables.symbols.Find(address)
	if ok {
		name.Symbol, name.Offset = f.store.spell(match.Name), address+back-match.Start
	}
	name.Start = address + back - name.Offset
	if name.Symbol == "" && at.kind == Return {
		// A signal handler returns to the very start of a trampoline that nothing called.
		if label := f.tables.symbols.StartsLabel(address + 1); label != "" {
			return Name{Symbol: label}
		}
	}
	if f.store.options.Lines && at.kind != Data {
		f.addLines(&name, address)
	}
	return name
}

func (f *File) addLines(name *Name, address uint64) {
	frames := f.tables.symbols.RuntimeFrames(address)
	if f.tables.lines != nil {
		// DWARF has the fuller names, but some compilers leave inlined calls out of it.
		if described := f.tables.lines.Frames(address); len(described) >= len(frames) {
			frames = described
		}
		if err := f.tables.lines.Err(); err != nil {
			f.store.warn(f, err)
		}
	}
	for i, frame := range frames {
		var source Source
		if frame.File != "" && frame.Line != 0 {
			source = Source{frame.File, frame.Line}
		}
		if i == len(frames)-1 {
			name.Source = source
		} else if frame.Function != "" {
			name.Inlined = append(name.Inlined, Inline{f.store.spell(frame.Function), source})
		}
	}
}

func (s *Store) spell(symbol string) string {
	if s.options.Demangle {
		return elffile.Demangle(symbol)
	}
	return symbol
}
