package lua

import (
	"bytes"
	"encoding/binary"
	"errors"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// machineFrameSize is that of x86/machine_frame.h.
const machineFrameSize = 80

// Instructions of vm_x64.dasc. Register r14 points a fixed way past the global state.
const (
	// loadDispatch is "mov r14, [rbp+16]; add r14, N". With 32-bit references it differs.
	loadDispatch = "\x4c\x8b\x75\x10\x49\x81\xc6"
	// A trace is entered by "mov [r14+N], rdx; mov [r14+M], rbp; sub rsp, 16", which stores jit_base.
	storeBase, storeState, openTrace = "\x49\x89\x96", "\x49\x89\xae", "\x48\x83\xec\x10"
)

func recogniseJIT(file *elffile.File) (*runtimes.Build, error) {
	// A damaged file is reported when its frames are named.
	if marks, _ := file.Exported("luaJIT_setmode"); len(marks) == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	exported, err := file.Exported("lua_pcall")
	if err != nil {
		return nil, err
	}
	// The whole machine is written by hand, and is one function to the unwind rules.
	code := openCode(file)
	for _, callee := range code.functionAt(exported["lua_pcall"]).callees {
		machine := code.functionAt(callee)
		if base, found := findTraceBase(machine.bytes); found && code.rules.Rule(machine.Start).CFA.Offset == machineFrameSize {
			return &runtimes.Build{
				Owned: []runtimes.Range{machine.Range}, Compiles: true,
				Offsets: jitBuild{MachineFrom: machine.Start, MachineTo: machine.End, TraceBase: base},
			}, nil
		}
	}
	return nil, errors.New("it is not LuaJIT 2.1 with its compiler and 64-bit references")
}

// findTraceBase returns where the global state has jit_base, which moves between releases.
func findTraceBase(machine []byte) (offset uint64, found bool) {
	const operand = 4
	_, dispatch, _ := bytes.Cut(machine, []byte(loadDispatch))
	for rest := machine; len(dispatch) >= operand; {
		if _, rest, found = bytes.Cut(rest, []byte(storeBase)); !found || len(rest) < 2*operand+len(storeState) {
			break
		}
		if next, stores := bytes.CutPrefix(rest[operand:], []byte(storeState)); stores && bytes.HasPrefix(next[operand:], []byte(openTrace)) {
			return uint64(binary.LittleEndian.Uint32(dispatch) + binary.LittleEndian.Uint32(rest)), true
		}
	}
	return 0, false
}
