package v8

import "sonde/usym/arch"

// A processor has what differs in V8's code for one.
type processor struct {
	// entryStart is the code with which JSEntry sets the root register.
	entryStart string
	// savedFields returns the offsets of the isolate's fields that the code after that saves in its frame, before it calls on.
	savedFields func(code []byte) []uint16
	// jumps passes on the end and the target of each.
	jumps func(code []byte, found func(end, target int64))
	// The GNU C library keeps the values of a thread's first keys within so many words, this far from the thread pointer.
	threadKeys     int32
	threadKeyWords uint16
}

var processors = map[*arch.Arch]*processor{arch.X86: &x86Processor, arch.ARM64: &arm64Processor}
