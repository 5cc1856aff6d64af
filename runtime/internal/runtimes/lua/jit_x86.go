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
	// enterTrace finds a trace by its number and stores jit_base:
	// "mov rcx, [r14+N]; mov rax, [rcx+rax*8]; mov rax, [rax+88]; mov rbp, [rsp+16]; mov [r14+M], rdx".
	loadTraces, enterTrace = "\x49\x8b\x8e", "\x48\x8b\x04\xc1\x48\x8b\x40\x58\x48\x8b\x6c\x24\x10\x49\x89\x96"
	// The interpreter says that it runs by "mov dword [r14+N], -1".
	storeState, inInterpreter = "\x41\xc7\x86", "\xff\xff\xff\xff"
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
		if global, found := findGlobalLayout(machine.bytes); found && code.rules.Rule(machine.Start).CFA.Offset == machineFrameSize {
			return &runtimes.Build{
				Owned: []runtimes.Range{machine.Range}, Compiles: true,
				Offsets: jitBuild{MachineFrom: machine.Start, MachineTo: machine.End, Global: global},
			}, nil
		}
	}
	return nil, errors.New("it is not LuaJIT 2.1 with its compiler and 64-bit references")
}

// findGlobalLayout returns where the global state has what moves between releases.
func findGlobalLayout(machine []byte) (layout jitGlobalLayout, found bool) {
	dispatch, hasDispatch := operandBetween(machine, loadDispatch, "")
	traces, hasTraces := operandBetween(machine, loadTraces, enterTrace)
	base, hasBase := operandBetween(machine, enterTrace, "")
	state, hasState := operandBetween(machine, storeState, inInterpreter)
	layout = jitGlobalLayout{TraceBase: dispatch + base, MachineState: dispatch + state, Traces: dispatch + traces}
	return layout, hasDispatch && hasTraces && hasBase && hasState
}

// operandBetween returns the first four bytes that lie between two pieces of code.
func operandBetween(code []byte, before, after string) (operand uint32, found bool) {
	const size = 4
	for {
		if _, code, found = bytes.Cut(code, []byte(before)); !found || len(code) < size {
			return 0, false
		}
		if bytes.HasPrefix(code[size:], []byte(after)) {
			return binary.LittleEndian.Uint32(code), true
		}
	}
}
