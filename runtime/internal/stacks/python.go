package stacks

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"unique"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"sonde/bpf/walker"
	"sonde/usym/procfs"
	"sonde/usym/python"
	"sonde/usym/space"
	"sonde/usym/store"
)

// unknownFunction names a frame whose code object could not be read or sent.
const unknownFunction = "[unknown Python function]"

// A pythonSource is all that is shown of a Python frame.
type pythonSource struct {
	function string
	store.Source
}

// A text is a piece of a code object, as the kernel sent it.
type text struct {
	header walker.TextHeader
	bytes  []byte
}

type pythonCode struct {
	python.Code
	// function is the qualified name of code that has none itself, once it has been sought.
	function string
	// lines remembers Line, which reads the table from its start.
	lines map[uint32]int
	// round is the collection during which the code was last sent.
	round uint32
}

// pythons knows the interpreters and their code objects.
type pythons struct {
	byKey  *simplelru.LRU[uint64, inspection]
	codes  map[uint64]*pythonCode
	warned map[string]bool
	// sources are the files that have lately given 3.10 its qualified names.
	sources *simplelru.LRU[sourceFile, python.Definitions]

	interpreters, missed, lost uint64
}

type sourceFile struct {
	pid  uint32
	path string
}

const maxSources = 64

func newPythons() *pythons {
	p := &pythons{codes: map[uint64]*pythonCode{}, warned: map[string]bool{}}
	// NewLRU fails only for a size below one.
	p.byKey, _ = simplelru.NewLRU[uint64, inspection](maxKeys, nil)
	p.sources, _ = simplelru.NewLRU[sourceFile, python.Definitions](maxSources, nil)
	return p
}

// An inspection is what a file has turned out to be. Both are nil for one that is no interpreter.
type inspection struct {
	interpreter *python.Interpreter
	problem     error
}

// inspect finds out whether a file is an interpreter, and if so tells the kernel.
func (s *Service) inspect(file *store.File) inspection {
	if s.pythons == nil || file == nil {
		return inspection{}
	}
	key := s.code.key(file)
	found, inspected := s.pythons.byKey.Get(key)
	if inspected || key == 0 {
		return found
	}
	image, err := file.Open()
	if err != nil {
		return found
	}
	defer image.Close()
	interpreter, err := python.Inspect(image)
	if interpreter != nil {
		err = s.walker.AddPython(key, buildOf(interpreter))
	}
	if found.problem = err; err == nil && interpreter != nil {
		found.interpreter = interpreter
		s.pythons.interpreters++
	}
	s.pythons.byKey.Add(key, found)
	return found
}

// interpreter is inspect for a file that stacks go through, which deserves a warning.
func (s *Service) interpreter(file *store.File) *python.Interpreter {
	found := s.inspect(file)
	if found.problem != nil && !s.pythons.warned[found.problem.Error()] {
		s.pythons.warned[found.problem.Error()] = true
		s.options.Warn(fmt.Sprintf("stacks through %q have no Python frames: %v", file.Path, found.problem))
	}
	return found.interpreter
}

func buildOf(i *python.Interpreter) walker.PythonBuild {
	return walker.PythonBuild{
		Minor: i.Minor, Interpreters: i.Interpreters, InterpreterNext: i.InterpreterNext, InterpreterThreads: i.InterpreterThreads,
		ThreadId: i.ThreadID, ThreadCframe: i.ThreadCFrame, ThreadFrame: i.ThreadFrame,
		CframePrevious: i.CFramePrevious, CframeFrame: i.CFrameFrame,
		FrameSize: i.FrameSize, FramePrevious: i.FramePrevious, FrameCode: i.FrameCode,
		FrameInstruction: i.FrameInstruction, FrameOwner: i.FrameOwner,
		FrameValues: i.FrameValues, FrameTracedLine: i.FrameTracedLine, FrameState: i.FrameState,
		CodeSize: i.CodeSize, CodeName: i.CodeName, CodeFile: i.CodeFile, CodeLines: i.CodeLines,
		CodeFirstLine: i.CodeFirstLine, CodeFirstTraceable: i.CodeFirstTraceable,
		AsciiSize: i.ASCIISize, UnicodeSize: i.UnicodeSize,
	}
}

// expectPython spares a process that has just mapped an interpreter the native stacks that
// would otherwise reveal it. Going by the name leaves all other files unread.
func (s *Service) expectPython(pid int, mapping space.Mapping) {
	switch name := path.Base(mapping.File.Path); {
	case strings.HasPrefix(name, "libpython"):
		s.hintPython(pid, mapping)
	case strings.HasPrefix(name, "python"): // A program needs no hint, and one might displace another process's.
		s.inspect(mapping.File)
	}
}

// hintPython reports whether a mapping is an interpreter's, and if so tells the kernel.
func (s *Service) hintPython(pid int, mapping space.Mapping) bool {
	if s.inspect(mapping.File).interpreter == nil {
		return false
	}
	if stackStart, alive := procfs.Stat(pid, procfs.StackStart); alive {
		_ = s.walker.HintPython(stackStart, mapping.Start) // without it, the stacks count as too early
	}
	return true
}

// takeText adds a piece to its code object. Pieces may come again, and from several CPUs at once.
func (p *pythons) takeText(t *text, round uint32) {
	code := p.codes[t.header.Code]
	if code == nil {
		code = &pythonCode{Code: python.Code{Minor: uint8(t.header.Minor), FirstLine: int(int32(t.header.FirstLine))}}
		p.codes[t.header.Code] = code
	}
	code.round = round
	switch part := t.header.Part; {
	case part == walker.TextLines && int(t.header.Offset) == len(code.Lines):
		code.Lines, code.lines = append(code.Lines, t.bytes...), nil
	case t.header.Offset != 0:
	case part == walker.TextName:
		code.Name = python.Text(t.bytes, int(t.header.Width))
	case part == walker.TextFile:
		code.File = python.Text(t.bytes, int(t.header.Width))
	}
}

// forget drops the code objects that the kernel has not sent again in this round.
func (p *pythons) forget(round uint32) {
	if p == nil {
		return
	}
	for identity, code := range p.codes {
		if code.round != round {
			delete(p.codes, identity)
		}
	}
}

func (c *pythonCode) line(instruction uint32) int {
	line, known := c.lines[instruction]
	if !known {
		if line = c.Line(int(int32(instruction))); c.lines == nil {
			c.lines = map[uint32]int{}
		}
		c.lines[instruction] = line
	}
	return line
}

func (p *pythons) qualifiedName(code *pythonCode, pid uint32) string {
	if code.HasQualifiedName() {
		return code.Name
	}
	if code.function == "" {
		definitions, read := p.sources.Get(sourceFile{pid, code.File})
		if !read {
			definitions = python.ReadDefinitions(int(pid), code.File)
			p.sources.Add(sourceFile{pid, code.File}, definitions)
		}
		code.function = cmp.Or(definitions[python.Definition{Name: code.Name, FirstLine: code.FirstLine}], code.Name)
	}
	return code.function
}

// addPython adds a frame with no more than will be shown, so that stacks that look the same are.
func (s *Service) addPython(b *builder, frame walker.Frame) {
	source := pythonSource{function: unknownFunction}
	if code := s.pythons.codes[frame.File]; code != nil && code.Name != "" {
		source.function = s.pythons.qualifiedName(code, b.pid)
		if s.options.Config.ShowDebugInfo || s.options.PythonLines || b.addresses {
			source.File, source.Line = code.File, code.line(frame.Offset)
		}
	}
	b.add(place{python: unique.Make(source)}, 0)
	if b.identified != nil {
		b.names = append(b.names, walker.PythonName(frame))
	}
}

// addPythonGroup adds the Python frames that the native frame between two stack pointers runs,
// if they head the chain, and returns the rest of it.
func (s *Service) addPythonGroup(b *builder, chain []walker.Frame, from, to uint64) []walker.Frame {
	for ; len(chain) > 0 && from <= chain[0].Address && chain[0].Address < to; chain = chain[1:] {
		s.addPython(b, chain[0])
	}
	return chain
}

func (p *pythons) counters(counts *[walker.NumCounters]uint64) []counter {
	if p == nil || p.interpreters == 0 {
		return nil
	}
	return []counter{
		{"python.interpreters", p.interpreters},
		{"python.stacks", counts[walker.PythonWalks]},
		{"python.stacks.no_frames", counts[walker.PythonIdle]},
		{"python.stacks.too_early", p.missed},
		{"python.stacks.chain_lost", counts[walker.PythonLost] + p.lost},
		{"python.code_objects", uint64(len(p.codes))},
	}
}
