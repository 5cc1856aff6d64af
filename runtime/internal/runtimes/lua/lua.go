// Package lua is the runtimes Lua and LuaJIT. Their steps differ, step.h and jit.h, but they send the same things
// to name a frame: see naming.h.
package lua

//go:generate sh ../../../../bpf/include/compile -x86 step step.h -no-global-types -type build -type table_layout -type dialect -type function_header -type function_part -type call_part -type stand_in
//go:generate sh ../../../../bpf/include/compile -x86 jit jit.h -no-global-types -type build -type global_layout

import (
	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// Runtime is Lua's own interpreter.
var Runtime = &runtimes.Runtime{
	Name: "lua", Language: "Lua",
	Step: walker.Step{Object: loadStep}, OnlyFor: arch.X86,
	Programs: []string{"lua", "redis-", "valkey-"}, Libraries: []string{"liblua"},
	NewReader: func(run runtimes.Run) runtimes.Reader { return reader{namer{run.Codes}, recognise} },
}

// JIT is LuaJIT.
var JIT = &runtimes.Runtime{
	Name: "luajit", Language: "LuaJIT",
	Step: walker.Step{Object: loadJit}, OnlyFor: arch.X86,
	Programs: []string{"luajit"}, Libraries: []string{"libluajit"},
	NewReader: func(run runtimes.Run) runtimes.Reader { return reader{namer{run.Codes}, recogniseJIT} },
}

type reader struct {
	namer
	recognise func(*elffile.File) (*runtimes.Build, error)
}

func (r reader) Recognise(file *elffile.File) (*runtimes.Build, error) { return r.recognise(file) }
