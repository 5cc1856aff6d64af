package php

import (
	"bytes"
	"errors"
	"fmt"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// maxCode is more than any of the functions that are read has.
const maxCode = 1 << 20

// A function is an exported one, with its code.
type function struct {
	address, offset uint64
	code            []byte
}

// findFunction returns one with no code if the file lacks it.
func findFunction(file *elffile.File, name string) (f function) {
	if symbols, _ := file.Lookup(name); len(symbols) > 0 && file.IsCode(symbols[0].Address) {
		f.address = symbols[0].Address
		f.offset, _ = file.Offset(f.address)
		f.code, _ = file.ReadAddress(f.address, min(symbols[0].Size, maxCode))
	}
	return f
}

func (f function) extent() runtimes.Range {
	return runtimes.Range{Start: f.offset, End: f.offset + uint64(len(f.code))}
}

// fromBias gives an address of the function's file as an offset from the bias of its code.
func (f function) fromBias(address uint64) uint64 { return address - f.address + f.offset }

// Recognise needs only the exported symbols, which stripping leaves.
func (reader) Recognise(file *elffile.File) (*runtimes.Build, error) {
	// A damaged file is reported when its frames are named.
	if marks, _ := file.Exported("zend_ex"); len(marks) == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	loop := findFunction(file, "execute_ex")
	if len(loop.code) == 0 {
		if opcache, found := describeOpcache(file); found {
			return &runtimes.Build{Offsets: opcache, Key: opcacheKey(opcache)}, nil
		}
		return nil, nil // Another extension.
	}
	variables := runtimes.Variables(file, "executor_globals", "sapi_globals", "zend_extensions")
	if variables["executor_globals"] == 0 || variables["sapi_globals"] == 0 {
		return nil, errors.New("it is a thread-safe build")
	}
	constants := file.Section(".rodata")
	if constants == nil {
		return nil, errors.New("it has no section .rodata")
	}
	data, err := constants.Data()
	if err != nil {
		return nil, err
	}
	api := findAPI(data)
	layout, known := layoutOf(api)
	if !known {
		return nil, fmt.Errorf("its API is %q, which sonde does not know", api)
	}
	fiberSwitch := findFunction(file, "zend_fiber_switch_context").extent()
	offsets := stepBuild{
		Executor: loop.fromBias(variables["executor_globals"]), Server: loop.fromBias(variables["sapi_globals"]), CurrentCall: layout.CurrentCall,
		SwitchStart: min(fiberSwitch.Start+1, fiberSwitch.End), SwitchEnd: fiberSwitch.End,
		Jit:              findJIT(file, loop, variables["zend_extensions"], findExtensions(data, api)),
		InstructionCount: layout.InstructionCount, Instructions: layout.Instructions,
		File: layout.File, FirstLine: layout.FirstLine, Handler: layout.Handler,
	}
	offsets.Jit.LastStubBytes = instructionsOf(file).lastStubBytes(api)
	return &runtimes.Build{Interpreter: partsOf(file, loop), Compiles: offsets.Jit.FrameBytes != 0, Offsets: offsets}, nil
}

// findAPI returns the number in the id that extensions must match, such as API20220829,NTS.
func findAPI(constants []byte) string {
	const prefix, digits, suffix = "API20", 8, ",NTS"
	for {
		at := bytes.Index(constants, []byte(prefix))
		if at < 0 {
			return ""
		}
		if constants = constants[at+len("API"):]; len(constants) > digits && bytes.HasPrefix(constants[digits:], []byte(suffix)) {
			return string(constants[:digits])
		}
	}
}

// findExtensions returns the folder that they are loaded from by default, whose name ends with the API's number.
func findExtensions(constants []byte, api string) string {
	for {
		before, after, found := bytes.Cut(constants, []byte(api+"\x00"))
		if !found {
			return ""
		}
		if start := before[bytes.LastIndexByte(before, 0)+1:]; bytes.HasPrefix(start, []byte("/")) {
			return string(start) + api
		}
		constants = after
	}
}

// partsOf returns a function's code, and the part that the compiler has moved away as rarely run.
// That has no symbol in a stripped file. The function jumps to it, and its rules are not those of an entry.
func partsOf(file *elffile.File, f function) []runtimes.Range {
	parts := []runtimes.Range{f.extent()}
	table := cfi.New(file, nil, nil)
	entry := table.Rule(f.offset)
	for _, target := range instructionsOf(file).jumpsOutOf(f) {
		rule := table.Rule(f.fromBias(target))
		if table.Compact(&rule) == table.Compact(&entry) {
			continue
		}
		if cold, code := runtimes.FunctionAt(file, table, target); code != nil {
			return append(parts, cold)
		}
	}
	return parts
}
