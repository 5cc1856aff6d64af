package elffile

import "debug/elf"

// ThreadLocalsStart returns how far from the thread pointer a program's own block of thread-local variables starts.
// It fails for a library, whose block the loader places.
func (f *File) ThreadLocalsStart() (distance int64, ok bool) {
	block := f.Segment(elf.PT_TLS)
	if block == nil || !f.IsProgram() {
		return 0, false
	}
	mask := max(block.Align, 1) - 1
	if f.Machine == elf.EM_AARCH64 { // The block follows two words of the library's.
		const reserved = 16
		return int64(reserved + (block.Vaddr-reserved)&mask), true
	}
	return -int64(block.Memsz + -(block.Vaddr+block.Memsz)&mask), true
}
