// Package cfi compiles a file's call-frame information into rules for the two
// stack walkers.
//
// A file has several sources of rules, each a list of functions sorted by
// address. In order of authority they are .eh_frame, the tables of a language's
// runtime, .debug_frame, the .debug_frame of a separate debug file, and the
// linker's stubs. One pass over a range of addresses takes the functions of the
// first source, and fills the holes between them by a pass with the remaining
// sources. What no source covers is a gap. The boundaries of a stack, such as the
// entry point or a signal trampoline, are recognised from the code and override all that.
//
// The rule at one place is a pass over one byte, and the kernel's rows are a
// pass over all the code, so the two walkers cannot be told different things.
package cfi

import (
	"cmp"
	"debug/elf"
	"math"
	"slices"
	"sync"

	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// Table gives the rules of one file. It reads each source on first use, so the
// file must stay open. It is safe for concurrent use.
type Table struct {
	file      *elffile.File
	arch      *arch.Arch
	processor processor
	segments  []elf.ProgHeader // those with code, by file offset
	sources   []func() source  // each gives nil if the file lacks it
	entry     func() boundary
}

// A source is a list of functions, sorted by address.
type source interface {
	count() int
	start(i int) uint64
	// describe gives the pass the rules of function i, and returns where it ends.
	describe(i int, p *pass) (end uint64)
}

// New returns a file's table. It reads nothing yet. debugFile, if not nil,
// opens the separate debug file or returns nil. It is called at most once, for
// code that the file itself has no rules for, and the table closes the result.
// runtime may be nil too.
func New(file *elffile.File, debugFile func() *elffile.File, runtime OpenSource) *Table {
	return newTable(file, debugFile, runtime, false)
}

// NewSparing is New for a caller that asks about few places. It leaves .eh_frame in the file.
func NewSparing(file *elffile.File, runtime OpenSource) *Table {
	return newTable(file, nil, runtime, true)
}

func newTable(file *elffile.File, debugFile func() *elffile.File, runtime OpenSource, sparing bool) *Table {
	t := &Table{file: file, arch: file.Arch(), processor: processors[file.Arch()]}
	if t.processor == nil {
		return t
	}
	t.segments = codeSegments(file)
	t.entry = sync.OnceValue(func() boundary { return t.processor.entryPoint(file) })
	for _, open := range []func() source{
		func() source { return openEHFrame(file, &t.arch.Frames, sparing) },
		func() source { return runtime.open(file) },
		func() source { return openDebugFrame(file, &t.arch.Frames, runtime) },
		func() source { return openSeparateDebugFrame(debugFile, &t.arch.Frames, runtime) },
		func() source { return t.processor.stubs(file) },
	} {
		t.sources = append(t.sources, sync.OnceValue(open))
	}
	return t
}

// codeSegments leaves out what overlaps, wraps around or is not in the file.
func codeSegments(file *elffile.File) (segments []elf.ProgHeader) {
	byOffset := func(a, b elf.ProgHeader) int { return cmp.Compare(a.Off, b.Off) }
	var free uint64
	for _, s := range slices.SortedFunc(slices.Values(file.Segments), byOffset) {
		if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && s.Off >= free && s.Off < file.Size() && s.Vaddr < math.MaxInt64 {
			s.Filesz = min(s.Filesz, file.Size()-s.Off)
			segments, free = append(segments, s), s.Off+s.Filesz
		}
	}
	return segments
}

// File returns the file that the table describes.
func (t *Table) File() *elffile.File { return t.file }

// Arch returns the description of the file's processor. If that is nil, the table has no rules.
func (t *Table) Arch() *arch.Arch { return t.arch }

// Code returns the file's executable segments, by offset.
func (t *Table) Code() []elf.ProgHeader { return t.segments }

// Rule returns the rule at a file offset. It evaluates one function's
// instructions, so a caller that repeats itself should keep the answer.
func (t *Table) Rule(offset uint64) (rule Rule) {
	segment, address, ok := t.locate(offset)
	if !ok {
		return Rule{Form: Gap}
	}
	if b, ok := t.boundaryAt(segment, address); ok {
		rule = b.rule(&t.arch.Frames)
	} else {
		p := t.passOver(segment, address)
		rule = p.rule
		p.release()
	}
	t.processor.mend(&rule)
	rule.NoteChanges()
	return rule
}

// Function returns the file offset at which the function that holds an offset
// starts, if the file has rules for it.
func (t *Table) Function(offset uint64) (start uint64, ok bool) {
	segment, address, ok := t.locate(offset)
	if !ok {
		return 0, false
	}
	p := t.passOver(segment, address)
	defer p.release()
	return p.function + p.toOffset, p.inFunction
}

// InEHFrame reports whether .eh_frame has rules for a file offset.
func (t *Table) InEHFrame(offset uint64) bool {
	alone := *t
	alone.sources = t.sources[:min(1, len(t.sources))]
	_, ok := alone.Function(offset)
	return ok
}

func (t *Table) locate(offset uint64) (segment elf.ProgHeader, address uint64, ok bool) {
	for _, s := range t.segments {
		if offset-s.Off < s.Filesz {
			return s, offset - s.Off + s.Vaddr, true
		}
	}
	return segment, 0, false
}

// passOver makes a pass over one byte, which the caller must release.
func (t *Table) passOver(segment elf.ProgHeader, address uint64) *pass {
	p := sparePasses.Get().(*pass)
	p.table, p.budget = t, ruleBudget
	p.run(segment, address, address+1)
	return p
}

// Rows compiles the whole file, anew at each call. The first row is at offset
// 0, no two neighbours have the same rule, and what is not code has Ask. So
// has everything from 4 GiB on.
func (t *Table) Rows() []Row {
	if len(t.segments) == 0 {
		return []Row{{0, Compact(Ask)}}
	}
	p := &pass{table: t, budget: rowsBudget, compiling: true}
	const rowsPerFunction = 10
	if s := t.sources[0](); s != nil {
		p.rows = make([]Row, 0, min(rowsPerFunction*s.count(), 1<<22))
	}
	p.rows = append(p.rows, Row{0, Compact(Ask)})
	for _, s := range t.segments {
		if s.Off >= math.MaxUint32 {
			break
		}
		end := s.Vaddr + min(s.Filesz, math.MaxUint32-s.Off)
		from := s.Vaddr
		for _, b := range t.boundaries(s) {
			p.run(s, from, min(b.start, end))
			p.rule, p.stop = b.rule(&t.arch.Frames), end
			p.emit(b.end)
			from = p.at
		}
		p.run(s, from, end)
		p.addRow(Compact(Ask))
	}
	return p.rows
}

// gapForm returns the form of code that no source covers, between two file offsets.
// Following the frame pointer through code that does not keep it would skip
// callers, so that is advised only where the code is seen to set up frames.
func (t *Table) gapForm(start, end uint64) Form {
	const (
		minSize       = 256
		sampleSize    = 32 << 10
		bytesPerFrame = 2 << 10
		minFrames     = 3
	)
	if end-start >= minSize {
		sample, _ := t.file.Read(start, min(end-start, sampleSize))
		if t.processor.countFramePrologues(sample) >= max(minFrames, len(sample)/bytesPerFrame) {
			return Framed
		}
	}
	return Gap
}

// Compact returns a rule as the kernel reads it, or Ask if that would lead to another caller.
func (t *Table) Compact(r *Rule) Compact {
	switch {
	case r.Form == Gap || r.Form == Injected:
		return Compact(Ask)
	case r.Form == Framed:
		return Compact(FramePointer)
	case r.IsOutermost():
		return Compact(Outermost)
	case r.Form == Custom:
		return r.Step.Compact(r)
	}
	return t.processor.compact(r)
}
