package ksyms

const (
	// kernelStart is the lowest address of the kernel's half.
	kernelStart = 1 << 63
	// modulesStart is the lowest address of modules and BPF programs, with KASLR off.
	// With it on, the kernel's own code may lie above too.
	modulesStart = 0xffffffffa0000000
)
