// Package runtimes is what sonde asks of a language's runtime, so that stacks have its frames.
// Each runtime is a package under this one, and package all lists them. Nothing else names one.
//
// A runtime has up to three parts, and leaves out those that it does not need:
//
//   - It recognises its files, and says where their structures keep things.
//   - Its step, a C header, runs in the kernel: see bpf/walker/c/runtime.h.
//   - It names the frames that the step has found, also after the process has gone.
package runtimes

import (
	"iter"

	"sonde/bpf/walker"
	"sonde/lang/config"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/store"
)

// A Runtime describes one. It holds no state, and costs a run nothing until a stack needs it.
type Runtime struct {
	// Name starts those of its counters, and Language stands in messages.
	Name, Language string
	Step           walker.Step

	// Rules and Names are for code that was compiled ahead of time, and open the tables that the runtime keeps
	// of it. They return nil for any other file, and are safe for concurrent use.
	Rules cfi.OpenSource
	Names func(*elffile.File) store.Namer

	// Programs and Libraries start the names of files that are looked at as soon as they are mapped.
	// Any other is looked at when a stack first passes through it.
	Programs, Libraries []string
	// NewReader returns nil if the settings turn the runtime's frames off.
	NewReader func(Run) Reader
}

// A Run is what a Reader may need to know.
type Run struct {
	Config *config.Config
	// Seed is that of the step's hashes.
	Seed uint64
}

// A Reader recognises a runtime's files and names its frames, for one run. Its calls do not overlap.
type Reader interface {
	// Recognise returns nil for a file that is not the runtime's, and an error for a build that it does not understand.
	Recognise(file *elffile.File) (*Build, error)
	// Receive takes a record of the step's.
	Receive(words [2]uint64, data []byte)
	// Name returns what a frame of a process stands for. Without withLine it may leave the Source out.
	Name(frame walker.Frame, pid int, withLine bool) Function

	// MarkStale says that the step will now send again all records that are still of use. DropStale
	// comes later, and forgets what it has not.
	MarkStale()
	DropStale()
	// Counters lists what --stats adds to the usual ones.
	Counters() iter.Seq2[string, uint64]
}

// A Function is a qualified name, and a line within it.
type Function struct {
	Name string
	store.Source
}

// A Build is one file of a runtime.
type Build struct {
	// Start and End are the offsets of an interpreter's code in the file, or are equal.
	Start, End uint64
	// Compiles says that the runtime generates code, which its step is to be offered.
	Compiles bool
	// Offsets is a structure of the step's, which says where this build keeps things.
	Offsets any
	// ListFrames does for a thread that is not running what an interpreter's step does for the current one.
	// It reports whether it could follow the frames to their end, or past the limit.
	ListFrames func(thread Thread, limit int) (frames []walker.Frame, whole bool)
}

// A Thread is one that is not running.
type Thread struct {
	Memory
	// Pointer is its thread pointer, and Space the id of its address space.
	Pointer, Space uint64
	// Bias is the address of the runtime's code less its offset in the file.
	Bias uint64
}

// Memory is a process's address space.
type Memory interface {
	// Read reports whether it could fill the buffer.
	Read(address uint64, buffer []byte) bool
}
