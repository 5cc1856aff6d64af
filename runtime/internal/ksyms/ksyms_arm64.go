package ksyms

const (
	// kernelStart is the lowest address of the kernel's half.
	kernelStart = 1 << 63
	// modulesStart is the lowest address of modules and BPF programs, which lie on both sides of the kernel's own code.
	modulesStart = kernelStart
)
