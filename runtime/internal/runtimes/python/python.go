// Package python is the runtime CPython: which files are interpreters, where each version keeps
// its frames, and what a code object's bytes say. step.h follows the frames in the kernel.
package python

//go:generate sh ../../../../bpf/include/compile step step.h -no-global-types -type build -type text_header -type text_part

import (
	"cmp"
	"encoding/binary"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/elffile"
)

// Runtime is CPython.
var Runtime = &runtimes.Runtime{
	Name: "python", Language: "Python",
	Step:     walker.Step{Object: loadStep},
	Programs: []string{"python"}, Libraries: []string{"libpython"},
	NewReader: newNamer, Tasks: asyncioTasks,
}

const (
	// unknownFunction names a frame whose code object could not be read or sent.
	unknownFunction = "[unknown Python function]"

	maxSources, maxProcesses = 64, 64
)

// A namer knows code objects by their identities.
type namer struct {
	seed  uint64
	codes runtimes.Codes
	// sources are the files that have lately given 3.10 its qualified names.
	sources   *simplelru.LRU[sourceFile, Definitions]
	processes *simplelru.LRU[processKey, *Process]
}

type knownCode struct {
	Code
	// function is the qualified name of code that has none itself, once it has been sought.
	function string
	// lines remembers Line, which reads the table from its start.
	lines map[uint32]int
}

type sourceFile struct {
	pid  int
	path string
}

type processKey struct {
	interpreter *Interpreter
	space, bias uint64
}

func newNamer(run runtimes.Run) runtimes.Reader {
	if !run.Config.PythonFrames {
		return nil
	}
	n := &namer{seed: run.Seed, codes: run.Codes}
	// NewLRU fails only for a size below one.
	n.sources, _ = simplelru.NewLRU[sourceFile, Definitions](maxSources, nil)
	n.processes, _ = simplelru.NewLRU[processKey, *Process](maxProcesses, nil)
	return n
}

func (n *namer) Recognise(file *elffile.File) (*runtimes.Build, error) {
	interpreter, err := Inspect(file)
	if interpreter == nil {
		return nil, err
	}
	return &runtimes.Build{
		Interpreter: []runtimes.Range{{Start: interpreter.Start, End: interpreter.End}}, Offsets: interpreter.forStep(),
		ListFrames: func(thread walker.StoppedThread, limit int) ([]walker.Frame, bool) {
			return n.listFrames(interpreter, thread, limit)
		},
	}, nil
}

// code returns nil for one that has not been sent.
func (n *namer) code(identity uint64) *knownCode {
	sent := n.codes[identity]
	if sent == nil {
		return nil
	}
	if sent.Decoded == nil {
		var header stepTextHeader
		_, _ = binary.Decode(sent.Parts[stepTextPartTEXT_HEADER], binary.NativeEndian, &header) // Without it, there is no name.
		sent.Decoded = &knownCode{Code: Code{
			Name: Text(sent.Parts[stepTextPartTEXT_NAME], int(header.NameWidth)), File: Text(sent.Parts[stepTextPartTEXT_FILE], int(header.FileWidth)),
			Minor: header.Minor, FirstLine: int(header.FirstLine), Lines: sent.Parts[stepTextPartTEXT_LINES],
		}}
	}
	return sent.Decoded.(*knownCode)
}

// listFrames gives the frames as the step would have.
func (n *namer) listFrames(interpreter *Interpreter, thread walker.StoppedThread, limit int) (listed []walker.Frame, whole bool) {
	key := processKey{interpreter, thread.Space, thread.Bias}
	process, known := n.processes.Get(key)
	if !known {
		process = &Process{Interpreter: interpreter, Bias: thread.Bias}
		n.processes.Add(key, process)
	}
	frames, whole := process.Frames(thread.Read, thread.Pointer, limit)
	return n.entries(frames, &interpreter.Layout), whole
}

// entries notes the frames' codes, so that they can be named.
func (n *namer) entries(frames []Frame, layout *Layout) (listed []walker.Frame) {
	for _, frame := range frames {
		identity := frame.Code.identity(n.seed, layout)
		if n.codes[identity] == nil {
			n.codes[identity] = new(runtimes.Code)
		}
		n.codes[identity].Decoded = &knownCode{Code: *frame.Code}
		listed = append(listed, walker.Frame{Address: frame.Anchor, File: identity, Offset: uint32(frame.Instruction)})
	}
	return listed
}

func (n *namer) Name(functions []runtimes.Function, frame walker.Frame, pid int, withLines bool) []runtimes.Function {
	code := n.code(frame.File)
	if code == nil || code.Name == "" {
		return append(functions, runtimes.Function{Name: unknownFunction})
	}
	function := runtimes.Function{Name: n.qualifiedName(code, pid)}
	if withLines {
		function.File, function.Line = code.File, code.line(frame.Offset)
	}
	return append(functions, function)
}

func (n *namer) qualifiedName(code *knownCode, pid int) string {
	if code.HasQualifiedName() {
		return code.Name
	}
	if code.function == "" {
		definitions, read := n.sources.Get(sourceFile{pid, code.File})
		if !read {
			definitions = ReadDefinitions(pid, code.File)
			n.sources.Add(sourceFile{pid, code.File}, definitions)
		}
		code.function = cmp.Or(definitions[Definition{Name: code.Name, FirstLine: code.FirstLine}], code.Name)
	}
	return code.function
}

func (c *knownCode) line(instruction uint32) int {
	line, known := c.lines[instruction]
	if !known {
		if line = c.Line(int(int32(instruction))); c.lines == nil {
			c.lines = map[uint32]int{}
		}
		c.lines[instruction] = line
	}
	return line
}
