package arch

import "sonde/usym/arch/x86"

var x86Frames = Frames{
	Registers: x86.NumRegisters, PC: x86.RIP, SP: x86.RSP, FP: x86.RBP, WordSize: x86.WordSize,
	Link:   NoRegister,
	Record: FrameRecord{FP: 0, PC: x86.WordSize, Size: 2 * x86.WordSize},
	SignalContext: []int32{ // a ucontext
		x86.R8: 40, x86.R9: 48, x86.R10: 56, x86.R11: 64, x86.R12: 72, x86.R13: 80, x86.R14: 88, x86.R15: 96,
		x86.RDI: 104, x86.RSI: 112, x86.RBP: 120, x86.RBX: 128, x86.RDX: 136, x86.RAX: 144, x86.RCX: 152, x86.RSP: 160, x86.RIP: 168,
	},
}
