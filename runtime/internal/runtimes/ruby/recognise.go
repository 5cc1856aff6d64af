package ruby

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sort"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// maxFunctionBytes is far more than any function that is looked at has.
const maxFunctionBytes = 1 << 16

// An image is a file that holds Ruby: libruby, or the program itself.
type image struct {
	*elffile.File
	exported map[string]uint64
	rules    *cfi.Table
	// code is the segment that has the interpreter.
	code *elf.ProgHeader
	instructionSet
}

// Recognise needs only exported symbols and unwind rules, which stripping leaves.
func (r reader) Recognise(file *elffile.File) (*runtimes.Build, error) {
	// A damaged file is reported when its frames are named.
	if marks, _ := file.Exported("rb_iseq_eval_main"); len(marks) == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	m, err := openImage(file)
	if err != nil {
		return nil, err
	}
	build, err := m.layout()
	if err != nil {
		return nil, err
	}
	build.CodeStart, build.CodeEnd = m.code.Off, m.code.Off+m.code.Filesz
	loop, err := m.findLoop()
	if err := errors.Join(err, m.findContext(&build), m.findSymbols(&build), m.findClassPathID(&build), m.findParent(&build), m.checkLayout(&build)); err != nil {
		return nil, err
	}
	m.findCollector(&build)
	if section := file.Section(".rodata"); section != nil {
		literals, _ := section.Data() // Without them, the step reads the process's.
		build.LiteralsStart, build.LiteralsSize = m.fromBias(section.Addr), uint64(len(literals))
		build.LiteralsId = uint64(len(literals))<<32 | uint64(crc32.ChecksumIEEE(literals))
		r.literals.Add(build.LiteralsId, literals)
	}
	interpreter := runtimes.Range{Start: m.fromBias(loop), End: m.fromBias(loop) + m.functionSize(loop)}
	return &runtimes.Build{Interpreter: []runtimes.Range{interpreter}, Compiles: true, Offsets: build}, nil
}

func openImage(file *elffile.File) (*image, error) {
	exported, err := file.Exported("r")
	if err != nil {
		return nil, err
	}
	for i, s := range file.Segments {
		if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && exported["rb_iseq_eval_main"]-s.Vaddr < s.Filesz {
			m := &image{File: file, exported: exported, rules: cfi.New(file, nil, nil), code: &file.Segments[i]}
			if m.instructionSet = (x86Code{m}); file.Arch() == arch.ARM64 {
				m.instructionSet = arm64Code{m}
			}
			return m, nil
		}
	}
	return nil, errors.New("it has no code")
}

func (m *image) layout() (stepBuild, error) {
	var version struct{ Major, Minor uint32 }
	data, _ := m.ReadAddress(m.exported["ruby_api_version"], uint64(binary.Size(version)))
	if _, err := binary.Decode(data, binary.LittleEndian, &version); err != nil || m.exported["ruby_api_version"] == 0 {
		return stepBuild{}, errors.New("it does not export its version")
	}
	build, known := layoutOf(version.Major, version.Minor)
	if !known {
		return build, fmt.Errorf("it is Ruby %d.%d, and sonde knows 3.1 to 4.0", version.Major, version.Minor)
	}
	return build, nil
}

// fromBias counts an address as an offset in the code would be.
func (m *image) fromBias(address uint64) uint64 { return address - (m.code.Vaddr - m.code.Off) }

// functionSize returns 0 unless the unwind rules have a function that starts at the address.
func (m *image) functionSize(address uint64) uint64 {
	offset := m.fromBias(address)
	return uint64(sort.Search(maxFunctionBytes, func(size int) bool {
		start, ok := m.rules.Function(offset + uint64(size))
		return !ok || start != offset
	}))
}

// function returns the instructions of the one at an address, or none.
func (m *image) function(address uint64) []byte {
	code, _ := m.ReadAddress(address, m.functionSize(address))
	return code
}
