package golang

import (
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/pclntab"
)

// Rules returns the unwind rules of a file's Go code, or nil if it has none.
func Rules(file *elffile.File) cfi.Source {
	if !pclntab.BuiltByGo(file) {
		return nil
	}
	if table := pclntab.Open(file); table != nil && file.Arch() == arch.X86 {
		return x86Rules{functions{table, file}}
	}
	return unreadable{}
}

// functions is the part of a source of rules that is the same for each processor.
type functions struct {
	*pclntab.Table
	file *elffile.File
}

func (f functions) Start(i int) uint64   { return f.Entry(i) }
func (functions) TrustsDebugFrame() bool { return true }

// unreadable is Go code without a table of it. Frame pointers then serve better
// than Go's .debug_frame, which leads astray wherever the runtime has changed stacks.
type unreadable struct{}

func (unreadable) Len() int                        { return 0 }
func (unreadable) Start(int) uint64                { return 0 }
func (unreadable) Describe(int, cfi.Output) uint64 { return 0 }
func (unreadable) TrustsDebugFrame() bool          { return false }
