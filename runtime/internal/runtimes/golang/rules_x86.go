package golang

import (
	"iter"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/pclntab"
)

// x86Rules makes rules from the frame sizes in a Go program's pclntab. A
// function with a frame saves rbp just below its return address, and none
// preserves any other register. The runtime's assembly that moves between
// stacks needs more, which is read from its instructions.
type x86Rules struct{ functions }

func (g x86Rules) Describe(i int, out cfi.Output) uint64 {
	return g.describe(i, out, g, &arch.X86.Frames)
}

// x86Entry is the rule at a function's first instruction.
var x86Entry = func() cfi.Rule {
	r := cfi.EntryRule(&arch.X86.Frames)
	for _, register := range [...]arch.Register{x86.RBX, x86.R12, x86.R13, x86.R14, x86.R15} {
		r.Columns[register].How = cfi.Undefined
	}
	return r
}()

func (x86Rules) setRule(r *cfi.Rule, p phase, frameSize int32) {
	*r = x86Entry
	r.CFA.Offset += frameSize
	if frameSize > 0 {
		r.Columns[x86.RBP] = cfi.Column{How: cfi.AtOffset, Operand: -2 * x86.WordSize}
	}
	switch {
	case p.form == cfi.Called:
		r.CFA.Offset += p.offset
	case p.step == calledC{}:
		r.Form, r.Step, r.CFA.Offset = p.form, p.step, p.offset
	case p.form == cfi.Switched && p.offset <= frameSize+x86.WordSize: // until the frame is closed
		r.Form, r.CFA = cfi.Switched, cfi.CFA{Register: p.base, Offset: p.offset}
	case p.form != cfi.Switched:
		r.Form, r.Step = p.form, p.step
	}
}

func (g x86Rules) laterPhases(phases []phase, function pclntab.Func) []phase {
	if function.Flags()&pclntab.WritesSP == 0 {
		return phases
	}
	name := string(function.Name())
	away, back, syscall := g.stackWrites(function)
	if neverReturns(name) {
		return append(phases, phase{from: away, ends: true})
	}
	switch name {
	case "runtime.clone": // after the system call, only the registers tell parent from child
		return append(phases, phase{from: min(syscall, away), form: cfi.Gap}, phase{from: away, ends: true})
	case "runtime.jmpdefer": // it takes the place of its caller
		return phases
	case "runtime.cgocallback", "runtime.cgocallback_gofunc":
		return append(phases, byFramePointer(away), phase{from: back, form: cfi.Called})
	case "runtime.asmcgocall":
		return g.cphases(phases, function)
	case "runtime.systemstack":
		if !hasFrame(function) { // as before Go 1.21
			return append(phases, phase{from: away, form: cfi.Custom, step: parked{}}, phase{from: back, form: cfi.Called})
		}
	}
	return g.otherPhases(phases, function)
}

func byFramePointer(from uint64) phase {
	return phase{from: from, form: cfi.Switched, base: x86.RBP, offset: 2 * x86.WordSize}
}

// otherPhases describes a function that has no name of note. Once it has given rsp an
// arbitrary value, its frame is found from rbp. If it has not set that, there is no way back.
func (g x86Rules) otherPhases(phases []phase, function pclntab.Func) []phase {
	away, left := byFramePointer(0), false
	if !hasFrame(function) {
		away.form = cfi.Gap
	}
	for inst := range g.instructions(function) {
		current := phases[len(phases)-1]
		amount, byConstant := inst.Args[1].(x86asm.Imm)
		saved, _ := inst.Args[1].(x86asm.Mem)
		switch {
		case left && current.form == cfi.Called: // on to the code after the epilogue
			away.from = inst.next
			phases = append(phases, away)
		case left:
			if inst.Op == x86asm.MOV && inst.Args[0] == x86asm.RBP && saved.Base == x86asm.RSP && int32(saved.Disp) == inst.frameSize-x86.WordSize {
				phases = append(phases, phase{from: inst.next, form: cfi.Called})
			}
		case inst.Op == x86asm.MOV && inst.Args[0] == x86asm.RBP && inst.Args[1] == x86asm.RSP:
			away.form, away.offset = cfi.Switched, inst.frameSize+x86.WordSize
		case !inst.movesStack:
		case byConstant && inst.Op == x86asm.SUB:
			phases = append(phases, phase{from: inst.next, form: cfi.Called, offset: current.offset + int32(amount)})
		case byConstant && inst.Op == x86asm.ADD:
			phases = append(phases, phase{from: inst.next, form: cfi.Called, offset: current.offset - int32(amount)})
		default:
			away.from, left = inst.next, true
			phases = append(phases, away)
		}
	}
	return phases
}

// cphases describes the function that calls C. If C calls back, the goroutine's stack may move,
// and then the rbp that C has saved is stale. So the function notes its depth, last thing before the call.
func (g x86Rules) cphases(phases []phase, function pclntab.Func) []phase {
	var stored int32
	for inst := range g.instructions(function) {
		form := phases[len(phases)-1].form
		switch to, _ := inst.Args[0].(x86asm.Mem); {
		case inst.Op == x86asm.MOV && to.Base == x86asm.RSP:
			stored = int32(to.Disp)
		case inst.Op == x86asm.CALL && form != cfi.Called:
			phases = append(phases, phase{from: inst.next - uint64(inst.Len), form: cfi.Custom, step: calledC{}, offset: stored})
		case !inst.movesStack:
		case form == cfi.Called && hasFrame(function):
			phases = append(phases, byFramePointer(inst.next))
		case form == cfi.Called: // Before Go 1.21, it has only copied rsp.
			phases = append(phases, phase{from: inst.next, form: cfi.Switched, base: x86.RDX, offset: x86.WordSize})
		case form == cfi.Custom:
			phases = append(phases, phase{from: inst.next, form: cfi.Called})
		}
	}
	return phases
}

// An instruction is one of a function.
type instruction struct {
	*x86asm.Inst
	next      uint64
	frameSize int32
	// movesStack says that it changes rsp, and that the table does not show it.
	movesStack bool
}

func (g x86Rules) instructions(function pclntab.Func) iter.Seq[instruction] {
	return func(yield func(instruction) bool) {
		sizes := function.FrameSizes()
		sizes.Next()
		for at, decoded := range x86.All(g.code(function), function.Entry) {
			inst := instruction{Inst: decoded, next: at + uint64(decoded.Len), frameSize: sizes.Value}
			if inst.next >= sizes.End {
				sizes.Next()
			}
			inst.movesStack = inst.Args[0] == x86asm.RSP && inst.Op != x86asm.CMP && sizes.Value == inst.frameSize
			if !yield(inst) {
				return
			}
		}
	}
}

// stackWrites returns the addresses just after the first two instructions that
// give rsp an arbitrary value, and after the first system call. Each is the
// function's end if there is none.
func (g x86Rules) stackWrites(function pclntab.Func) (first, second, syscall uint64) {
	first, second, syscall = function.End, function.End, function.End
	for inst := range g.instructions(function) {
		switch {
		case inst.Op == x86asm.SYSCALL:
			syscall = min(syscall, inst.next)
		case !inst.movesStack:
		case first == function.End:
			first = inst.next
		default:
			second = min(second, inst.next)
		}
	}
	return first, second, syscall
}
