package stacks

import (
	"sonde/bpf/walker"
	"sonde/usym/arch/x86"
	"sonde/usym/unwind"
)

// startRegisters returns the registers from which a snapshot is walked.
func startRegisters(start *walker.Start) unwind.Registers {
	r := &start.Registers
	registers := unwind.RegistersOf([]uint64{
		x86.RAX: r.Ax, x86.RDX: r.Dx, x86.RCX: r.Cx, x86.RBX: r.Bx, x86.RSI: r.Si, x86.RDI: r.Di, x86.RBP: r.Bp, x86.RSP: r.Sp,
		x86.R8: r.R8, x86.R9: r.R9, x86.R10: r.R10, x86.R11: r.R11, x86.R12: r.R12, x86.R13: r.R13, x86.R14: r.R14, x86.R15: r.R15,
		x86.RIP: r.Ip,
	})
	registers.AfterCall, registers.SavedSP = start.Exact == 0, start.GoroutineSp
	if start.Walked > 0 {
		registers.Known = 1<<x86.RIP | 1<<x86.RSP | 1<<x86.RBP
	}
	return registers
}
