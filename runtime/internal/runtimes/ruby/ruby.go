// Package ruby is the runtime CRuby: which files hold it, where each build keeps its frames,
// and what a frame is called. step.h follows the frames in the kernel.
package ruby

//go:generate sh ../../../../bpf/include/compile step step.h -no-global-types -type build -type header -type part

import (
	"cmp"
	"encoding/binary"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
)

// Runtime is CRuby.
var Runtime = &runtimes.Runtime{
	Name: "ruby", Language: "Ruby",
	Step:     walker.Step{Object: loadStep},
	Programs: []string{"ruby"}, Libraries: []string{"libruby"},
	NewReader: newReader,
}

// unknownMethod names a frame whose name could not be read or sent.
const unknownMethod = "[unknown Ruby method]"

// yjitCode names a native frame of YJIT's code. The methods that it runs follow vm_exec, as all do.
const yjitCode = "[YJIT]"

// maxBuilds is how many files' constants are kept, which take about a megabyte each.
const maxBuilds = 32

type reader struct {
	codes runtimes.Codes
	// literals has the constant data of each build, by a hash.
	literals *simplelru.LRU[uint64, []byte]
}

// A method is what names a frame: also a block, a class's body, or a whole file.
type method struct{ name, path string }

func newReader(run runtimes.Run) runtimes.Reader {
	literals, _ := simplelru.NewLRU[uint64, []byte](maxBuilds, nil) // It fails only for a size below one.
	return reader{run.Codes, literals}
}

func (r reader) Name(functions []runtimes.Function, frame walker.Frame, _ int, withLines bool) []runtimes.Function {
	if frame.Entry() == walker.CalledCode {
		return append(functions, runtimes.Function{Name: yjitCode})
	}
	var found method
	if code := r.codes[frame.File]; code != nil {
		if code.Decoded == nil {
			code.Decoded = r.decode(code)
		}
		found = code.Decoded.(method)
	}
	function := runtimes.Function{Name: cmp.Or(found.name, unknownMethod)}
	if withLines && found.path != "" {
		function.File, function.Line = found.path, int(int32(frame.Offset))
	}
	return append(functions, function)
}

func (r reader) decode(code *runtimes.Code) method {
	var header stepHeader
	if _, err := binary.Decode(code.Parts[stepPartPART_HEADER], binary.NativeEndian, &header); err != nil {
		return method{}
	}
	literals, _ := r.literals.Get(header.LiteralsId)
	text := func(part stepPart) string {
		literal := header.Literals[part]
		if end := int(literal.Offset) + int(literal.Size); literal.Size > 0 && end <= len(literals) {
			return string(literals[literal.Offset:end])
		}
		return string(code.Parts[part])
	}
	return method{qualify(text(stepPartPART_LABEL), text(stepPartPART_BASE_LABEL), text(stepPartPART_OWNER), header.Singleton), text(stepPartPART_PATH)}
}

// qualify puts the owner into a label such as "block in run", before the name of the method: its base.
// A C function has only a label. As in Ruby's backtraces, an owner with no lasting name is left out.
func qualify(label, base, owner string, singleton bool) string {
	if base == "" {
		base = label
	}
	before, found := strings.CutSuffix(label, base)
	if !found || base == "" || owner == "" || owner[0] == '#' || !namesMethod(base) {
		return label
	}
	if singleton {
		return before + owner + "." + base
	}
	return before + owner + "#" + base
}

// namesMethod tells a method's name, which may be an operator, from "<main>", "<class:Cart>" and the like.
// A block in those has an owner if define_method has made a method of it.
func namesMethod(base string) bool {
	return base != "singleton class" && (len(base) <= len("<=>") || base[0] != '<')
}
