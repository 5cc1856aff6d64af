package arch

import (
	"debug/elf"

	"sonde/usym/arch/x86"
)

// X86 is x86-64.
var X86 = &Arch{
	Name: "x86-64", Machine: elf.EM_X86_64, GOARCH: "amd64",
	Frames: x86Frames,
	Calls: Calls{
		Names:       []string{"ax", "dx", "cx", "bx", "si", "di", "bp", "sp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"},
		FirstVector: x86.XMM0, NumVectors: x86.NumVectors,
		C:           Convention{Integers: []Register{x86.RDI, x86.RSI, x86.RDX, x86.RCX, x86.R8, x86.R9}, Vectors: 8, FirstOnStack: 8},
		Go:          Convention{Integers: []Register{x86.RAX, x86.RBX, x86.RCX, x86.RDI, x86.RSI, x86.R8, x86.R9, x86.R10, x86.R11}, Vectors: 15, FirstOnStack: 8},
		Preserved:   []Register{x86.RBX, x86.RBP, x86.R12, x86.R13, x86.R14, x86.R15},
		BasePointer: x86.RBX, Goroutine: x86.R14,
	},

	LibraryFolders: []string{
		"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib",
	},
	HwcapsFolders: []string{"x86-64-v4", "x86-64-v3", "x86-64-v2"},
	Relocations: Relocations{
		JumpSlot: uint32(elf.R_X86_64_JMP_SLOT), GlobalData: uint32(elf.R_X86_64_GLOB_DAT),
		Relative: uint32(elf.R_X86_64_RELATIVE), IndirectRelative: uint32(elf.R_X86_64_IRELATIVE),
	},
	Syscalls: Syscalls{SignalMask: 14, Futex: 202, ExitGroup: 231},
}
