package stacks

import (
	"sonde/bpf/walker"
	"sonde/usym/cfi"
	"sonde/usym/unwind"
)

// startRegisters returns the registers from which a snapshot is walked.
func startRegisters(start *walker.Start) unwind.Registers {
	r := &start.Registers
	registers := unwind.Registers{Known: unwind.AllKnown, AfterCall: start.Exact == 0, Values: [...]uint64{
		cfi.RAX: r.Ax, cfi.RDX: r.Dx, cfi.RCX: r.Cx, cfi.RBX: r.Bx, cfi.RSI: r.Si, cfi.RDI: r.Di, cfi.RBP: r.Bp, cfi.RSP: r.Sp,
		cfi.R8: r.R8, cfi.R9: r.R9, cfi.R10: r.R10, cfi.R11: r.R11, cfi.R12: r.R12, cfi.R13: r.R13, cfi.R14: r.R14, cfi.R15: r.R15,
		cfi.RIP: r.Ip,
	}}
	registers.GoroutineSP = start.GoroutineSp
	if start.Walked > 0 {
		registers.Known = 1<<cfi.RIP | 1<<cfi.RSP | 1<<cfi.RBP
	}
	return registers
}
