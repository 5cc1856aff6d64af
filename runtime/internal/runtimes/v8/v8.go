// Package v8 is the runtime V8, as Node.js has it: which files hold it, where each release keeps things,
// and which functions a place in its code stands for. step.h follows the frames in the kernel.
package v8

//go:generate sh ../../../../bpf/include/compile step step.h -no-global-types -type build -type record -type piece_header -type record_type -type tier -type label -type part

import (
	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// Runtime is V8.
var Runtime = &runtimes.Runtime{
	Name: "v8", Language: "JavaScript",
	Step:     walker.Step{Object: loadStep},
	Programs: []string{"node"}, Libraries: []string{"libnode"},
	NewReader: func(run runtimes.Run) runtimes.Reader {
		return &reader{codes: run.Codes, withLines: run.Config.ShowDebugInfo, bytecodeSizes: map[uint8][]byte{}}
	},
}

type reader struct {
	codes     runtimes.Codes
	withLines bool
	// bytecodeSizes has the table of each major version of V8 that has been met.
	bytecodeSizes map[uint8][]byte
	files         nodeFiles
}

func (r *reader) Recognise(file *elffile.File) (*runtimes.Build, error) {
	// A damaged file is reported when its frames are named.
	symbols, _ := file.Exported(constantPrefix)
	if len(symbols) == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	build, err := findLayout(file, symbols)
	if err != nil {
		return nil, err
	}
	build.WithLines = r.withLines
	r.files.add(file, &build)
	if r.bytecodeSizes[build.Major] == nil {
		r.bytecodeSizes[build.Major] = findBytecodeSizes(file)
	}
	builtins := runtimes.Range{Start: uint64(build.Builtins), End: uint64(build.Builtins + build.BuiltinsSize)}
	return &runtimes.Build{Owned: []runtimes.Range{builtins}, Compiles: true, Offsets: build}, nil
}
