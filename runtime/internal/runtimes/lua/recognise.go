package lua

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// leastLoopSize is less than any build's luaV_execute, and more than the other functions that resume a coroutine.
const leastLoopSize = 3000

func recognise(file *elffile.File) (*runtimes.Build, error) {
	// A damaged file is reported when its frames are named.
	marks, _ := file.Exported("lua_ident")
	if marks["lua_ident"] == 0 || file.Machine != arch.Host.Machine {
		return nil, nil
	}
	ident, err := file.ReadAddress(marks["lua_ident"], 64)
	if err != nil {
		return nil, err
	}
	exported, err := file.Exported("lua_")
	if err != nil {
		return nil, err
	}
	build, err := layoutOf(string(ident), exported["lua_enablereadonlytable"] != 0)
	if err != nil {
		return nil, err
	}
	code := openCode(file)
	resume := code.functionAt(exported["lua_resume"])
	loop, protected := findLoop(code, resume), findProtectedCall(code, resume, code.functionAt(exported["lua_newstate"]))
	if loop == nil || protected == nil {
		return nil, errors.New("its lua_resume does not lead to the interpreter as expected")
	}
	build.ProtectedFrom, build.ProtectedTo = protected.Start, protected.End
	call := code.functionAt(cmp.Or(exported["lua_callk"], exported["lua_call"]))
	build.CallFrom, build.CallTo = call.Start, call.End
	return &runtimes.Build{Interpreter: []runtimes.Range{loop.Range}, Offsets: build}, nil
}

// layoutOf takes the text of lua_ident. Redis has added a member to tables, which makes them read-only.
func layoutOf(ident string, readOnlyTables bool) (stepBuild, error) {
	var major, minor, patch int
	_, version, _ := strings.Cut(ident, ": Lua ")
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); err != nil {
		return stepBuild{}, errors.New("its lua_ident has no version")
	}
	switch {
	case major == 5 && minor == 1 && readOnlyTables:
		return stepBuild{Dialect: stepDialectLUA_51, Tables: stepTableLayout{Nodes: 40, LogSize: 16, NodeSize: 40}}, nil
	case major == 5 && minor == 1:
		return stepBuild{Dialect: stepDialectLUA_51, Tables: stepTableLayout{Nodes: 32, LogSize: 11, NodeSize: 40}}, nil
	case major == 5 && minor == 4 && patch >= 3:
		return stepBuild{Dialect: stepDialectLUA_54, Tables: stepTableLayout{Nodes: 24, LogSize: 11, NodeSize: 24}}, nil
	}
	return stepBuild{}, fmt.Errorf("it is Lua %d.%d.%d, and sonde knows 5.1, and 5.4 from 5.4.3", major, minor, patch)
}

// findLoop returns luaV_execute. lua_resume passes the address of a function that calls it, and nothing else as large.
func findLoop(code machineCode, resume *nativeFunction) (loop *nativeFunction) {
	for _, passed := range resume.addresses {
		for _, callee := range code.functionAt(passed).callees {
			if f := code.functionAt(callee); f.dispatches && f.size() >= leastLoopSize && (loop == nil || f.size() > loop.size()) {
				loop = f
			}
		}
	}
	return loop
}

// findProtectedCall returns luaD_rawrunprotected: the one function that both call, and that calls through a pointer.
func findProtectedCall(code machineCode, resume, newState *nativeFunction) (protected *nativeFunction) {
	for _, callee := range resume.callees {
		if f := code.functionAt(callee); f.callsPointer && slices.Contains(newState.callees, callee) {
			if protected != nil {
				return nil
			}
			protected = f
		}
	}
	return protected
}
