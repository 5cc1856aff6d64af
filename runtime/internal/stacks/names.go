package stacks

import (
	"unique"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/perfmap"
	"sonde/usym/store"
)

// A Stack is the frames of an identity, innermost first. That of a usym has one frame.
type Stack struct {
	Frames []Frame
	// Truncated says why the walk did not finish. It is empty for a whole stack.
	Truncated string
}

// A Frame is a named place in the kernel or in a process.
type Frame struct {
	// Address is the frame's own in the raw and perf modes. Otherwise it is where the place was first seen.
	Address uint64
	Kernel  bool
	// File is a path, or a kernel module's name. It is empty for anonymous code and the kernel proper.
	File, BuildID string
	// FileOffset is the frame's place in a user file.
	FileOffset uint64
	// Interpreted marks a frame that a runtime has named, which has no address, offset or file of code.
	Interpreted bool
	// Generated marks code that a JIT compiler made, and named.
	Generated bool
	store.Name
}

// A namer looks up the names of a stored stack's frames, which is left until the stack is printed.
type namer struct {
	known     *known
	processes *processes
	kernel    *kernelFrames
	runtimes  *runtimeSet
}

func (n *namer) name(st *stack) Stack {
	frames := make([]Frame, st.depth())
	for i := range frames {
		frames[i] = n.nameSite(&n.known.sites[st.siteAt(i)], int(st.pid))
	}
	n.nameGenerated(st, frames)
	return Stack{frames, st.truncated}
}

func (n *namer) nameSite(at *site, pid int) Frame {
	frame := Frame{Address: at.firstAddress, Kernel: at.kernel}
	switch {
	case at.kernel:
		n.kernel.name(&frame, at.Kind)
	case at.function != unique.Handle[runtimes.Function]{}:
		function := at.function.Value()
		frame.Interpreted, frame.Symbol, frame.Source = true, function.Name, function.Source
	case at.File != nil:
		frame.File, frame.BuildID, frame.FileOffset = at.File.Path, at.File.BuildID(), at.Offset
		frame.Name = n.processes.files.Name(at.Frame, pid)
	}
	return frame
}

// nameGenerated names the frames of a stack that a JIT compiler made.
func (n *namer) nameGenerated(st *stack, frames []Frame) {
	var perfMap *perfmap.Map
	for i := range frames {
		at := &n.known.sites[st.siteAt(i)]
		if at.perfMap == nil {
			continue
		}
		if perfMap != at.perfMap {
			perfMap = at.perfMap
			perfMap.Refresh()
		}
		if name, start := perfMap.Find(within(at.address, at.Kind), at.use); name != "" {
			frames[i].Symbol, frames[i].Offset, frames[i].Generated = name, at.address-start, true
		}
	}
	if perfMap != nil && !perfMap.Found() {
		// Without frame pointers, a stack may end before it reaches the runtime's files.
		n.advise(perfMap.Program())
		for i := range frames {
			n.advise(frames[i].File)
		}
	}
}

// advise says how to get a perf map, unless the file's runtime needs none. A few of its stacks may still have code without a name.
func (n *namer) advise(file string) {
	if !n.runtimes.understands(file) {
		n.processes.perfMaps.Advise(file)
	}
}
