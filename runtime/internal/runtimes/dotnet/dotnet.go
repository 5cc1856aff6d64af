// Package dotnet is the runtime CoreCLR, which is .NET's: where each build keeps its code, and what
// the assemblies' metadata says of a method. step.h follows the frames in the kernel.
package dotnet

//go:generate sh ../../../../bpf/include/compile -x86 step step.h -no-global-types -type build -type code_part -type method_row -type image -type place_flag -type special_code

import (
	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/elffile"
	"sonde/usym/guarded"
)

// Runtime is CoreCLR.
var Runtime = &runtimes.Runtime{
	Name: "dotnet", Language: ".NET",
	Step: walker.Step{Object: loadStep}, OnlyFor: arch.X86,
	Programs: []string{"dotnet"}, Libraries: []string{"libcoreclr.so"},
	Launches: isLauncher, ListsAllGenerated: true,
	NewReader: func(run runtimes.Run) runtimes.Reader { return &reader{codes: run.Codes, charge: run.Charge} },
}

// isLauncher reports whether a program is the one that is built beside an application, under that one's name.
func isLauncher(program *elffile.File) bool {
	_, err := guarded.Stat(program.Path + ".runtimeconfig.json")
	return err == nil
}

type reader struct {
	codes  runtimes.Codes
	charge func(bytes int)
	views  views
}

func (r *reader) Follow(pid int) { r.views.hold(pid) }

func (*reader) Recognise(file *elffile.File) (*runtimes.Build, error) {
	// A damaged file is reported when its frames are named.
	exported, _ := file.Exported(globalsTable)
	if exported[globalsTable] == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	build, err := layoutOf(file, exported[globalsTable])
	if err != nil {
		return nil, err
	}
	return &runtimes.Build{Compiles: true, Offsets: build}, nil
}
