package perl

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// The versions of Perl 5 whose structures are those of structures.h. Odd ones are for development.
const oldest, newest = 32, 44

// Recognise needs only the exported symbols, which stripping leaves.
func (reader) Recognise(file *elffile.File) (*runtimes.Build, error) {
	// A damaged file is reported when its frames are named.
	loops, _ := file.Exported("Perl_runops_")
	if loops["Perl_runops_standard"] == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	variables, err := file.Exported("PL_")
	if err != nil {
		return nil, err
	}
	version, err := checkVersion(file, variables)
	if err != nil {
		return nil, err
	}
	build := new(runtimes.Build)
	for _, name := range []string{"Perl_runops_standard", "Perl_runops_debug"} {
		if symbols, _ := file.Lookup(name); len(symbols) > 0 && symbols[0].Size > 0 {
			start, _ := file.Offset(symbols[0].Address)
			build.Interpreter = append(build.Interpreter, runtimes.Range{Start: start, End: start + symbols[0].Size})
		}
	}
	if len(build.Interpreter) == 0 {
		return nil, errors.New("its loop has no size")
	}
	build.Reentries = findDocatch(file, variables)
	variables = runtimes.Variables(file, "PL_curstackinfo", "PL_curcop", "PL_thr_key", "PL_curinterp")
	for name := range variables {
		variables[name] += build.Interpreter[0].Start - loops["Perl_runops_standard"]
	}
	offsets, err := findState(file, variables)
	if err != nil {
		return nil, err
	}
	offsets.ExtrasInBody, offsets.HidesDocatch = version >= 36, len(build.Reentries) == 0
	build.Offsets = offsets
	return build, nil
}

func checkVersion(file *elffile.File, variables map[string]uint64) (version byte, err error) {
	const maxOptions = 1024
	if variables["PL_version"] == 0 || variables["PL_bincompat_options"] == 0 {
		return 0, errors.New("it does not export its version")
	}
	if number, _ := file.ReadAddress(variables["PL_version"], 1); len(number) == 1 {
		version = number[0]
	}
	if version < oldest || version > newest || version%2 != 0 {
		return 0, fmt.Errorf("it is Perl 5.%d, and sonde knows the stable releases from 5.%d to 5.%d", version, oldest, newest)
	}
	options, err := file.ReadAddress(variables["PL_bincompat_options"], maxOptions)
	options, _, _ = bytes.Cut(options, []byte{0})
	for _, option := range []string{"USE_LONG_DOUBLE", "USE_QUADMATH", "DEBUG_LEAKING_SCALARS"} {
		if bytes.Contains(options, []byte(option)) {
			return 0, fmt.Errorf("it was built with %s", option)
		}
	}
	return version, err
}

// findState takes the variables' offsets from the code's bias.
func findState(file *elffile.File, variables map[string]uint64) (stepBuild, error) {
	if stack := variables["PL_curstackinfo"]; stack != 0 {
		return stepBuild{Stack: stack, Statement: variables["PL_curcop"]}, nil
	}
	state := stepBuild{ThreadKey: variables["PL_thr_key"], Interpreter: variables["PL_curinterp"]}
	if state.ThreadKey != 0 && !slices.Contains(file.Needed(), "libc.so.6") {
		return state, errors.New("it has threads, and its C library is not glibc")
	}
	// Where the member lies depends on the build's options. This function starts by reading it.
	if symbols, _ := file.Lookup("Perl_caller_cx"); len(symbols) > 0 {
		const startBytes = 64
		code, _ := file.ReadAddress(symbols[0].Address, startBytes)
		state.Stack = firstMember(code)
	}
	// PL_curcop and PL_curstack come just before it.
	const before = 16
	if state.Stack < before || state.Interpreter == 0 {
		return state, errors.New("its code does not show where an interpreter keeps its stacks")
	}
	state.Statement = state.Stack - before
	return state, nil
}
