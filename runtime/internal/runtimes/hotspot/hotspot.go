// Package hotspot is the runtime HotSpot, which is OpenJDK's virtual machine: where each build keeps its frames,
// and what the bytes of a method say. step.h follows the frames in the kernel.
package hotspot

//go:generate sh ../../../../bpf/include/compile step step.h -no-global-types -type build -type inlining -type code_part

import (
	"path"
	"strings"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// Runtime is HotSpot.
var Runtime = &runtimes.Runtime{
	Name: "java", Language: "Java",
	Step:     walker.Step{Object: loadStep},
	Programs: []string{"java"}, Libraries: []string{"libjvm"},
	Opens:     serverLibrary,
	NewReader: func(run runtimes.Run) runtimes.Reader { return &reader{run.Codes} },
}

// serverLibrary returns the VM that the JDK's launchers open by default.
func serverLibrary(file string) string {
	folder, name := path.Split(file)
	if name != "libjli.so" {
		return ""
	}
	// HotSpot 11 keeps the launchers' library in a folder of its own.
	return strings.TrimSuffix(folder, "jli/") + "server/libjvm.so"
}

type reader struct{ codes runtimes.Codes }

func (*reader) Recognise(file *elffile.File) (*runtimes.Build, error) {
	// A damaged file is reported when its frames are named.
	exported, _ := file.Exported("gHotSpotVM")
	if len(exported) == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	structs, err := readVMStructs(file, exported)
	if err != nil {
		return nil, err
	}
	build, err := layoutOf(structs)
	if err != nil {
		return nil, err
	}
	return &runtimes.Build{Compiles: true, Offsets: build}, nil
}
