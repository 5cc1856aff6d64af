package arch

import (
	"debug/elf"

	"sonde/usym/arch/arm64"
)

// ARM64 is AArch64.
var ARM64 = &Arch{
	Name: "arm64", Machine: elf.EM_AARCH64, GOARCH: "arm64",
	Frames: Frames{
		Registers: arm64.NumRegisters, PC: arm64.PC, SP: arm64.SP, FP: arm64.FP, WordSize: arm64.WordSize,
		Link:   arm64.LR,
		Record: FrameRecord{FP: 0, PC: arm64.WordSize, Size: 2 * arm64.WordSize},
		SignalContext: []int32{ // after a siginfo and the start of a ucontext
			312, 320, 328, 336, 344, 352, 360, 368, 376, 384, 392, 400, 408, 416, 424, 432,
			440, 448, 456, 464, 472, 480, 488, 496, 504, 512, 520, 528, 536, 544, 552, 560, 568,
		},
	},
	Calls: Calls{
		Names: []string{
			"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
			"r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29", "r30", "sp",
		},
		FirstVector: arm64.V0, NumVectors: arm64.NumVectors,
		C:           Convention{Integers: []Register{0, 1, 2, 3, 4, 5, 6, 7}, Vectors: 8},
		Go:          Convention{Integers: []Register{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, Vectors: 16, FirstOnStack: 8},
		Preserved:   []Register{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, arm64.FP},
		BasePointer: arm64.X19, Goroutine: arm64.X28,
	},

	LibraryFolders: []string{
		"/lib/aarch64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib",
	},
	Relocations: Relocations{
		JumpSlot: uint32(elf.R_AARCH64_JUMP_SLOT), GlobalData: uint32(elf.R_AARCH64_GLOB_DAT),
		Relative: uint32(elf.R_AARCH64_RELATIVE), IndirectRelative: uint32(elf.R_AARCH64_IRELATIVE),
	},
	Syscalls: Syscalls{SignalMask: 135, Futex: 98, ExitGroup: 94},
}
