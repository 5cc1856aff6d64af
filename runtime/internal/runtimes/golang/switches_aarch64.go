package golang

// The same ways back as in switches_x86.go, on arm64.

import (
	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
	"sonde/usym/cfi"
	"sonde/usym/unwind"
)

var _, _ unwind.Step = arm64Parked{}, arm64CalledC{}

// switchingFrame is the size of the frame of the assembly that leaves a goroutine's stack.
const switchingFrame = 16

func leaveSwitchingFrame(process unwind.Process, sp uint64) (unwind.Registers, unwind.Outcome) {
	caller, outcome := unwind.PopFrame(&arch.ARM64.Frames, process, sp-arm64.WordSize)
	caller.Set(arm64.SP, sp+switchingFrame)
	return caller, outcome
}

// arm64Parked is such assembly once it has overwritten the frame pointer too. The goroutine has saved its stack pointer.
type arm64Parked struct{ parked }

func (arm64Parked) Caller(_ *cfi.Rule, callee *unwind.Registers, process unwind.Process) (unwind.Registers, unwind.Outcome) {
	if callee.SavedSP == 0 {
		return unwind.Registers{}, unwind.UnknownRegister
	}
	return leaveSwitchingFrame(process, callee.SavedSP)
}

// arm64CalledC is Go's call of C. The stack has the goroutine on top, and then the frame's depth in that one's stack.
type arm64CalledC struct{}

func (arm64CalledC) Compact(*cfi.Rule) cfi.Compact { return cfi.Pack(cfi.Runtime, 0, 0) }

func (arm64CalledC) Caller(_ *cfi.Rule, callee *unwind.Registers, process unwind.Process) (unwind.Registers, unwind.Outcome) {
	notes := callee.Values[arm64.SP]
	sp, known := notedFrame(process, notes+arm64.WordSize, notes)
	if !known {
		return unwind.Registers{}, unwind.Unreadable
	}
	return leaveSwitchingFrame(process, sp)
}
