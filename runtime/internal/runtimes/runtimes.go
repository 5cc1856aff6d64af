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
	"sonde/bpf/walker"
	"sonde/lang/config"
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/store"
)

// A Runtime describes one. It holds no state, and costs a run nothing until a stack needs it.
type Runtime struct {
	// Name starts those of its counters, and Language stands in messages.
	Name, Language string
	Step           walker.Step
	// OnlyFor, unless nil, is the one processor that the step is compiled for.
	OnlyFor *arch.Arch

	// Rules and Names are for code that was compiled ahead of time, and open the tables that the runtime keeps
	// of it. They return nil for any other file, and are safe for concurrent use.
	Rules cfi.OpenSource
	Names func(*elffile.File) store.Namer

	// Programs and Libraries start the names of files that are looked at as soon as they are mapped.
	// Any other is looked at when a stack first passes through it.
	Programs, Libraries []string
	// Opens, unless nil, returns the path of the runtime's library if a file is the launcher that opens it, or else "".
	// The library is then looked at before a -c target starts.
	Opens func(path string) string
	// Launches, unless nil, reports whether a -c target will open the runtime although its command does not say so.
	// The step is then loaded before that starts.
	Launches func(program *elffile.File) bool
	// ListsAllGenerated says that the step leaves no generated code to the native walk. So in a process with one
	// of the Libraries, a stack that has a native frame of such code is marked, however short it is.
	ListsAllGenerated bool
	// NewReader returns nil if the settings turn the runtime's frames off.
	NewReader func(Run) Reader
	// Tasks, unless nil, returns nil for a file that has none. The Reader is that of NewReader, and the file stays open for the lister.
	Tasks func(*elffile.File, Reader) TaskLister
}

// A Run is what a Reader may need to know.
type Run struct {
	Config *config.Config
	// Seed is that of the step's hashes.
	Seed uint64
	// Codes fills as the step sends them.
	Codes Codes
	// Charge adds the size of a large Code.Decoded to that of the Codes, so that those out of use are forgotten in time.
	Charge func(bytes int)
}

// A Reader recognises a runtime's files and names its frames, for one run. Its calls do not overlap.
type Reader interface {
	// Recognise returns nil for a file that is not the runtime's, and an error for a build that it does not understand.
	// It is asked about every file that a stack passes through, and must turn the others down quickly.
	Recognise(file *elffile.File) (*Build, error)
	// Name appends what a frame of a process stands for: one function, or with inlining several, the innermost first.
	// Without withLines it leaves their Source out.
	Name(functions []Function, frame walker.Frame, pid int, withLines bool) []Function
}

// A Follower is a Reader that needs a process's files to name its frames.
type Follower interface {
	// Follow is told of a process as soon as that has mapped one of the runtime's Libraries.
	Follow(pid int)
}

// A Function is a qualified name, and a line within it.
type Function struct {
	Name string
	store.Source
}

// A Range is code between two offsets in a file. It is not empty.
type Range struct{ Start, End uint64 }

// A Build is one file of a runtime. bpf/walker/c/runtime.h says how its frames are placed.
type Build struct {
	// Interpreter is the code whose native frames run anchored frames or groups.
	Interpreter []Range
	// Reentries is code that calls the interpreter's loop again, to go on with the same group. The two calls count as one.
	Reentries []Range
	// Owned is code whose frames are in segments, as those of generated code are.
	Owned []Range
	// Compiles says that the runtime generates code.
	Compiles bool
	// Offsets is a structure of the step's, which says where this build keeps things.
	Offsets any
	// Key, unless 0, says that the file is only a module of the runtime's. Its step finds the Offsets by that, with module_build.
	Key uint64
	// ListFrames, unless nil, stands in for the step at a thread that is not running, where that is otherwise emulated.
	// It reports whether it could follow the frames to their end, or past the limit.
	ListFrames func(thread walker.StoppedThread, limit int) (entries []walker.Frame, whole bool)
}
