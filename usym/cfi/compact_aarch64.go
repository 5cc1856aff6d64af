package cfi

import (
	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
)

// Where B says that the return address is. bpf/walker/c/arm64/frame.h describes them.
const (
	aloneBelowCFA = iota << placeShift
	recordBelowCFA
	recordAboveSP
	aloneAboveSP

	placeShift     = 6
	inLinkRegister = aloneBelowCFA
	recordAtFP     = aloneAboveSP
)

// compact keeps what a rule says of pc, sp and x29.
//
//	Signal  the kernel's frame is at sp
//	Popped  B is the number of the register that has the return address
//	Cloned  the new thread has 0 in x0
func (p arm64Processor) compact(r *Rule) Compact {
	if leavesOutPLT(r) {
		mended := *r
		p.mend(&mended)
		r = &mended
	}
	n := slots(int64(r.CFA.Offset))
	switch {
	case r.Form == AfterClone:
		return Compact(Cloned)
	case r.Form == Trampoline:
		if r.state == signalRule(&arch.ARM64.Frames).state {
			return Compact(Signal)
		}
	case r.CFA.Computed || r.Columns[arm64.SP].How != Same:
	case r.CFA.Register == arm64.FP && r.Form == Switched:
		return Pack(Switch, n, savedPlace(r))
	case r.CFA.Register == arm64.FP:
		return Pack(BP, n, savedPlace(r))
	case r.CFA.Register != arm64.SP || r.Form == Switched:
	case r.Return.How == InRegister && r.Return.Operand < arm64.FP && r.Columns[arm64.FP].How == Same:
		return Pack(Popped, n, int64(r.Return.Operand))
	default:
		return Pack(SP, n, savedPlace(r))
	}
	return Compact(Ask)
}

func (arm64Processor) savedAt(rule Compact, cfa, sp, fp uint64) (pc, callerFP uint64) {
	place, bytes := rule.b()>>placeShift<<placeShift, uint64(rule.b()%(1<<placeShift))*arm64.WordSize
	switch {
	case rule.b() == inLinkRegister:
		return 0, 0
	case rule.b() == recordAtFP:
		pc = fp + arm64.WordSize
	case place == recordBelowCFA:
		pc = cfa - bytes + arm64.WordSize
	case place == recordAboveSP:
		pc = sp + bytes
	case place == aloneBelowCFA:
		return cfa - bytes, 0
	default:
		return sp + bytes - arm64.WordSize, 0
	}
	return pc, pc - arm64.WordSize
}

// SavesRecord reports whether an arm64 rule has the caller's frame pointer saved just below the return address.
func (r *Rule) SavesRecord() bool {
	return r.Return.How == AtOffset && r.Columns[arm64.FP] == Column{AtOffset, r.Return.Operand - arm64.WordSize}
}

// savedPlace returns a rule's B, or a number that Pack refuses.
func savedPlace(r *Rule) int64 {
	record := r.SavesRecord()
	switch {
	case !record && r.Columns[arm64.FP].How != Same:
		return -1
	case r.Return == Column{InRegister, arm64.LR}:
		return inLinkRegister
	case r.Return.How != AtOffset:
		return -1
	}
	fits := func(words int64) bool { return words > 0 && words < 1<<placeShift }
	below, above := slots(-int64(r.Return.Operand)), slots(int64(r.CFA.Offset)+int64(r.Return.Operand))
	fromSP := r.CFA.Register == arm64.SP
	switch {
	case record && fits(below+1):
		return recordBelowCFA | (below + 1)
	case record && fromSP && (above == 0 || fits(above)): // Go's record starts below the stack pointer.
		return recordAboveSP | above
	case record && !fromSP && above == 1:
		return recordAtFP
	case !record && fits(below):
		return aloneBelowCFA | below
	case !record && fromSP && fits(above+1):
		return aloneAboveSP | (above + 1)
	}
	return -1
}
