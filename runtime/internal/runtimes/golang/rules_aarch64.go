package golang

import (
	"iter"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
	"sonde/usym/cfi"
	"sonde/usym/pclntab"
)

// arm64Rules makes rules from the frame sizes in a Go program's pclntab. A function with a frame has its
// return address at the stack pointer, and the caller's frame pointer just below that. One without has
// it in the link register. The runtime's assembly that moves between stacks is read from its instructions.
type arm64Rules struct{ functions }

func (g arm64Rules) Describe(i int, out cfi.Output) uint64 {
	return g.describe(i, out, g, &arch.ARM64.Frames)
}

// arm64Entry is the rule at a function's first instruction.
var arm64Entry = func() cfi.Rule {
	r := cfi.EntryRule(&arch.ARM64.Frames)
	for register := arm64.X19; register <= arm64.X28; register++ {
		r.Columns[register].How = cfi.Undefined
	}
	return r
}()

func (arm64Rules) setRule(r *cfi.Rule, p phase, frameSize int32) {
	*r = arm64Entry
	if r.Form, r.Step, r.CFA.Offset = p.form, p.step, frameSize; frameSize > 0 {
		r.Return = cfi.Column{How: cfi.AtOffset, Operand: -frameSize}
		r.Columns[arm64.FP] = cfi.Column{How: cfi.AtOffset, Operand: -frameSize - arm64.WordSize}
		if p.saved != nil {
			r.Return, r.Columns[arm64.FP] = p.saved[0], p.saved[1]
		}
	}
	switch p.form {
	case cfi.Switched:
		r.CFA = cfi.CFA{Register: arm64.FP, Offset: frameSize + arm64.WordSize}
	case cfi.Injected: // The runtime has pushed the link register of the code that it interrupted.
		r.Columns[arm64.LR] = cfi.Column{How: cfi.AtOffset}
		r.Columns[arm64.SP] = cfi.Column{How: cfi.IsOffset, Operand: 2 * arm64.WordSize}
	}
}

func (g arm64Rules) laterPhases(phases []phase, function pclntab.Func) []phase {
	name := string(function.Name())
	switch {
	case name == "runtime.morestack": // Its call has overwritten the link register of a caller that has no frame yet.
		return append(phases, phase{from: function.Entry, ends: true})
	case name == "runtime.clone":
		return g.clonePhases(phases, function)
	case function.Flags()&pclntab.Assembly != 0 && !neverReturns(name) && g.makesOwnFrame(function):
		return g.ownFramePhases(phases, function)
	case function.Flags()&pclntab.WritesSP == 0:
		return phases
	}
	away := phase{form: cfi.Switched}
	if !hasFrame(function) {
		away.form = cfi.Gap
	}
	// The last write of the stack pointer before a return is the one that has come back.
	back := 0
	for inst := range g.instructions(function) {
		_, writes := inst.Uses()
		form := phases[len(phases)-1].form
		switch {
		case inst.movesStack && neverReturns(name):
			return append(phases, phase{from: inst.next, ends: true})
		case inst.Calls() && neverReturns(name): // It has no frame to keep the link register in.
			return append(phases, phase{from: inst.next - arm64.InstructionSize, ends: true})
		case inst.movesStack && writes.Has(arm64.LR): // It closes its frame by hand, for a tail call.
			return append(phases, phase{from: inst.next, form: cfi.Gap})
		case inst.movesStack && form == cfi.Called:
			away.from, back = inst.next, len(phases)
			phases = append(phases, away)
		case inst.movesStack:
			again := phases[len(phases)-1]
			again.from, back = inst.next, len(phases)
			phases = append(phases, again)
		case inst.Returns() && back > 0:
			phases, back = append(phases[:back], phase{from: phases[back].from, form: cfi.Called}), 0
		case form == cfi.Called:
		case writes.Has(arm64.FP) && (name == "runtime.asmcgocall" || name == "runtime.systemstack"):
			phases = append(phases, phase{from: inst.next, form: cfi.Custom, step: arm64Parked{}})
		case name == "runtime.asmcgocall" && inst.Calls():
			phases = append(phases, phase{from: inst.next - arm64.InstructionSize, form: cfi.Custom, step: arm64CalledC{}})
		}
	}
	return phases
}

// makesOwnFrame holds for assembly that lowers the stack pointer itself, as the assembler's prologue does not.
// The table knows of that, but not where the return address is then.
func (g arm64Rules) makesOwnFrame(function pclntab.Func) bool {
	const subtractsFromSP = 0xd10003ff
	for inst := range g.instructions(function) {
		if inst.Is(0xff8003ff, subtractsFromSP) {
			return true
		}
	}
	return false
}

// ownFramePhases follows the first stores of the link register and of the frame pointer.
func (g arm64Rules) ownFramePhases(phases []phase, function pclntab.Func) []phase {
	saved := [2]cfi.Column{arm64Entry.Return}
	phases[0].saved = new(saved)
	for inst := range g.instructions(function) {
		access, ok := inst.Access()
		if !ok || access.Loads || access.Base != arm64.SP {
			continue
		}
		for i, register := range access.Registers {
			if column := slices.Index([]uint8{arm64.LR, arm64.FP}, register); column >= 0 && saved[column].How != cfi.AtOffset {
				saved[column] = cfi.Column{How: cfi.AtOffset, Operand: int32(access.Offset) + int32(i)*arm64.WordSize - inst.frameSize}
				phases = append(phases, phase{from: inst.next, form: cfi.Called, saved: new(saved)})
			}
		}
	}
	return phases
}

// clonePhases describes the start of a thread. Both run the code from the system call to the return, and only the new one the rest.
func (g arm64Rules) clonePhases(phases []phase, function pclntab.Func) []phase {
	for inst := range g.instructions(function) {
		if inst.IsSyscall() {
			phases = append(phases, phase{from: inst.next, form: cfi.AfterClone})
		} else if inst.Returns() {
			return append(phases, phase{from: inst.next, ends: true})
		}
	}
	return phases
}

type arm64Instruction struct {
	arm64.Inst
	next      uint64
	frameSize int32
	// movesStack says that it changes the stack pointer, and that the table does not show it.
	movesStack bool
}

func (g arm64Rules) instructions(function pclntab.Func) iter.Seq[arm64Instruction] {
	return func(yield func(arm64Instruction) bool) {
		sizes := function.FrameSizes()
		sizes.Next()
		for at, decoded := range arm64.All(g.code(function), function.Entry) {
			next, before := at+arm64.InstructionSize, sizes.Value
			if next >= sizes.End {
				sizes.Next()
			}
			_, writes := decoded.Uses()
			if !yield(arm64Instruction{decoded, next, before, writes.Has(arm64.SP) && sizes.Value == before}) {
				return
			}
		}
	}
}
