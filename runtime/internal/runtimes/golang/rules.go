package golang

import (
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/pclntab"
	"sonde/usym/unwind"
)

// Rules returns the unwind rules of a file's Go code, or nil if it has none.
func Rules(file *elffile.File) cfi.Source {
	if !pclntab.BuiltByGo(file) {
		return nil
	}
	switch table := pclntab.Open(file); {
	case table != nil && file.Arch() == arch.X86:
		return x86Rules{functions{table, file}}
	case table != nil && file.Arch() == arch.ARM64:
		return arm64Rules{functions{table, file}}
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

// notedFrame returns the stack pointer of Go's call of C, given the places where that has noted its depth and its goroutine.
func notedFrame(process unwind.Process, depthAt, goroutineAt uint64) (sp uint64, known bool) {
	const stackHighField = 8
	sp, known = process.Word(depthAt)
	// Without a goroutine, the call came from the system stack and the depth is an address.
	if goroutine, _ := process.Word(goroutineAt); goroutine != 0 {
		high, hasHigh := process.Word(goroutine + stackHighField)
		return high - sp, known && hasHigh
	}
	return sp, known
}
