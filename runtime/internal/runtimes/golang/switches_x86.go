package golang

// These are the user-space walker's ways back from the system stack to a goroutine's.

import (
	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/unwind"
)

var _, _ unwind.Step = parked{}, calledC{}

// parked is assembly that has left a goroutine's stack, and has no frame.
// The goroutine has saved the place of the return address.
type parked struct{}

func (parked) Compact(*cfi.Rule) cfi.Compact {
	return cfi.Pack(cfi.Runtime, 0, int64(stepGoRuleGO_RULE_PARKED))
}

func (parked) Caller(_ *cfi.Rule, callee *unwind.Registers, process unwind.Process) (caller unwind.Registers, outcome unwind.Outcome) {
	if callee.SavedSP == 0 {
		return caller, unwind.UnknownRegister
	}
	pc, ok := process.Word(callee.SavedSP)
	if !ok {
		return caller, unwind.Unreadable
	}
	caller.Set(x86.RIP, pc)
	caller.Set(x86.RSP, callee.SavedSP+x86.WordSize)
	return caller, unwind.Stepped
}

// calledC is Go's call of C. The rule's CFA is the place of two words: the
// frame's depth in its goroutine's stack, and the goroutine.
type calledC struct{}

// Compact has the CFA's distance from rsp in N. B is 0 if the frame has not saved rbp, as before Go 1.21.
func (calledC) Compact(rule *cfi.Rule) cfi.Compact {
	if rule.CFA.Offset%x86.WordSize != 0 {
		return cfi.Compact(cfi.Ask)
	}
	return cfi.Pack(cfi.Runtime, int64(rule.CFA.Offset/x86.WordSize), int64(-rule.Columns[x86.RBP].Operand/x86.WordSize))
}

// Caller finds the frame as Go itself will, wherever its stack has moved.
func (calledC) Caller(rule *cfi.Rule, callee *unwind.Registers, process unwind.Process) (unwind.Registers, unwind.Outcome) {
	notes := callee.Values[x86.RSP] + uint64(rule.CFA.Offset)
	frame, known := notedFrame(process, notes, notes+x86.WordSize)
	if !known {
		return unwind.Registers{}, unwind.Unreadable
	}
	if rule.Columns[x86.RBP].How == cfi.Same { // before Go 1.21
		frame -= x86.WordSize
	}
	return unwind.PopFrame(&arch.X86.Frames, process, frame)
}
