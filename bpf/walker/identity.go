package walker

// This file gives a stack that user space has walked the identity that the kernel would have. It
// follows c/store.h for the stack, c/mapping.h for code with no file, and c/runtime.h for a runtime's frames.

// Seed returns the number with which this run's hashes start.
func (w *Walker) Seed() uint64 { return w.settings.Seed }

// Mix is one round of the kernel's hash.
func Mix(state, word uint64) uint64 {
	state = (state ^ word) * 0x9e3779b97f4a7c15
	return state ^ state>>29
}

// GeneratedKey returns what stands for a file's key in a stack's generated code. The offsets there are addresses.
func GeneratedKey(header *StackHeader) uint64 { return Mix(header.Space, 0) }

// NativeName returns what a frame of machine code adds to an identity. A key of zero is for code with no file.
func NativeName(header *StackHeader, key, offset, address uint64) uint64 {
	name := key + offset
	if key == 0 {
		name = GeneratedKey(header) + address
	}
	if header.Addresses != 0 {
		name ^= address << 16
	}
	return name
}

// RuntimeName is NativeName for a runtime's frame.
func RuntimeName(frame Frame) uint64 { return frame.File + uint64(int32(frame.Offset)) }

// Identity returns that of a user stack whose frames have these names. generation is that of its process's
// perf map, if it has generated code.
func (w *Walker) Identity(header *StackHeader, names []uint64, generation uint64, outcome Outcome) uint64 {
	if len(names) == 0 {
		return uint64(outcome)
	}
	var space uint64
	if header.Addresses != 0 {
		space = header.Space
	}
	hash := Mix(w.settings.Seed+uint64(KindUser), space)
	for _, name := range names {
		hash = Mix(hash, name)
	}
	return uint64(len(names))<<DepthShift | Mix(Mix(hash+generation, uint64(outcome)), 0)&(1<<DepthShift-1)
}
