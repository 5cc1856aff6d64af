package python

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// An Interpreter is a file that holds CPython: the program itself, or libpython.
type Interpreter struct {
	Layout
	// Start and End are the offsets of its code.
	Start, End uint64
	// Runtime and CodeType are where _PyRuntime and PyCode_Type are loaded, counted as an offset
	// in the code would be. The first is one of runtimes.Variables.
	Runtime, CodeType uint64
	// StaticStrings is likewise where the strings are that are never freed, or 0.
	StaticStrings uint64
}

// Inspect returns nil for a file that is no interpreter, and an error for one whose frames
// cannot be followed. It needs only the exported symbols, which stripping leaves.
func Inspect(file *elffile.File) (*Interpreter, error) {
	// A damaged file is reported when its frames are named.
	if marks, _ := file.Exported("PyEval_EvalCode"); len(marks) == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	exported, err := file.Exported("")
	if err != nil {
		return nil, err
	}
	layout, err := findLayout(file, exported)
	if err != nil {
		return nil, err
	}
	loop := exported["_PyEval_EvalFrameDefault"]
	for _, s := range file.Segments {
		if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && loop-s.Vaddr < s.Filesz {
			bias := s.Vaddr - s.Off
			found := &Interpreter{
				Layout: layout, Start: s.Off, End: s.Off + s.Filesz,
				Runtime: runtimes.Variables(file, "_PyRuntime")["_PyRuntime"] - bias, CodeType: exported["PyCode_Type"] - bias,
			}
			if layout.Minor >= 11 {
				found.StaticStrings = exported["_PyRuntime"] - bias
			}
			return found, nil
		}
	}
	return nil, errors.New("it does not export its evaluation loop")
}

func findLayout(file *elffile.File, exported map[string]uint64) (Layout, error) {
	// Py_NewRef came with 3.10, and Py_Version with 3.11.
	major, minor := uint8(3), uint8(10)
	if address := exported["Py_Version"]; address != 0 {
		version, err := readWords(file, address, 1)
		if err != nil {
			return Layout{}, err
		}
		major, minor = uint8(version[0]>>24), uint8(version[0]>>16)
	} else if exported["Py_NewRef"] == 0 {
		return Layout{}, errors.New("it is older than CPython 3.10")
	}
	layout, known := layoutOf(minor)
	switch {
	case major != 3 || !known:
		return layout, fmt.Errorf("it is CPython %d.%d, and sonde knows 3.10 to 3.14", major, minor)
	case exported["_PyRuntime"] == 0:
		return layout, errors.New("it does not export _PyRuntime")
	case exported["_Py_DecRefShared"] != 0:
		return layout, errors.New("it is a free-threaded build")
	case minor < 13:
		return layout, nil
	}
	return withDebugOffsets(layout, file, exported["_PyRuntime"])
}

// withDebugOffsets reads the members that may move between the releases of one version.
// From 3.13, _PyRuntime starts with their offsets.
func withDebugOffsets(layout Layout, file *elffile.File, runtime uint64) (Layout, error) {
	const cookie, interpretersHead, interpreterNext, threadsHead = 0, 5, 8, 9
	words, err := readWords(file, runtime, threadsHead+1)
	if err != nil {
		return layout, err
	}
	if words[cookie] != binary.LittleEndian.Uint64([]byte("xdebugpy")) {
		return layout, errors.New("its _PyRuntime has no table of offsets")
	}
	layout.RuntimeInterpreters = words[interpretersHead]
	layout.InterpreterNext, layout.InterpreterThreads = uint16(words[interpreterNext]), uint16(words[threadsHead])
	return layout, nil
}

func readWords(file *elffile.File, address uint64, count int) ([]uint64, error) {
	words := make([]uint64, count)
	data, err := file.ReadAddress(address, uint64(binary.Size(words)))
	if err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, words)
	}
	return words, err
}

func (i *Interpreter) forStep() stepBuild {
	return stepBuild{
		Minor: i.Minor, Runtime: i.Runtime, RuntimeInterpreters: i.RuntimeInterpreters, CodeType: i.CodeType, StaticStrings: i.StaticStrings, InterpreterNext: i.InterpreterNext, InterpreterThreads: i.InterpreterThreads,
		ThreadId: i.ThreadID, ThreadCframe: i.ThreadCFrame, ThreadFrame: i.ThreadFrame, ThreadRootCframe: i.ThreadRootCFrame,
		CframePrevious: i.CFramePrevious, CframeFrame: i.CFrameFrame,
		FrameSize: i.FrameSize, FramePrevious: i.FramePrevious, FrameCode: i.FrameCode,
		FrameInstruction: i.FrameInstruction, FrameOwner: i.FrameOwner,
		FrameValues: i.FrameValues, FrameTracedLine: i.FrameTracedLine, FrameState: i.FrameState,
		CodeSize: i.CodeSize, CodeName: i.CodeName, CodeFile: i.CodeFile, CodeLines: i.CodeLines,
		CodeFirstLine: i.CodeFirstLine, CodeFirstTraceable: i.CodeFirstTraceable, CodeVersion: i.CodeVersion,
		FunctionCode: i.FunctionCode, FunctionVersion: i.FunctionVersion,
		AsciiSize: i.ASCIISize, UnicodeSize: i.UnicodeSize,
	}
}
