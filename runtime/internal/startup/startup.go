// Package startup has what sonde inherited from its parent and then changes: Go's runtime replaces
// most dispositions, unblocks signals, raises the limit on open files and opens any standard
// stream that is closed, and sonde raises the limit on locked memory.
//
// All but the last happen before any Go code of ours runs, and Go has no API for what was there.
// So the kernel is asked earlier still: by the processor's record_*.s, or by record_cgo.go in a build with cgo.
package startup

// LastSignal is the highest number of a signal.
const LastSignal = 64

// A Sigaction is the kernel's struct of that name.
type Sigaction struct {
	Handler, Flags, Restorer uintptr
	Mask                     uint64
}

// A State is in the layouts of the system calls that read and set it.
type State struct {
	// Actions is indexed by signal. After an exec, each is to ignore it or the default.
	Actions [LastSignal + 1]Sigaction
	Mask    uint64
	// Files and Memlock are soft and hard limits.
	Files, Memlock [2]uint64
	// Streams is negative for each of the descriptors 0, 1 and 2 that was closed.
	Streams [3]int64
}
