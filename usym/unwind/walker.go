package unwind

import (
	"cmp"
	"math"
	"math/bits"

	"sonde/usym/arch"
	"sonde/usym/cfi"
)

// Walker walks stacks, one at a time. The zero value is ready, and must not be copied once
// it has walked. It caches the rules that it has used, and allocates only for those that it has not.
type Walker struct {
	// Arch is the processor of the threads that it walks, and is not to be changed after the first. Nil means the host's.
	Arch *arch.Arch
	// Learn, if set, is told of each rule that has been found for code that has none: one that holds
	// whenever a frame is at that place. For generated code it can only be FramePointer.
	Learn func(frame Frame, rule cfi.Compact)
	// Intercept, if set, may find the caller of a frame before its rules are tried, as a runtime can for its own code.
	Intercept func(frame Frame, registers *Registers) (caller Registers, outcome Outcome, found bool)
	// Restore, if set, gives the return address that a value of the link register stands for, in a frame that ends
	// at cfa. The processor may have signed it, and a uretprobe may have replaced it.
	Restore func(link, cfa uint64) uint64
	// Framed lists pcs at which generated code is known to keep a frame pointer.
	Framed []uint64
	// OwnStack is the stack that the thread was started on, if that is known.
	OwnStack struct{ From, To uint64 }

	layout    *arch.Frames
	processor processor

	process   Process
	registers Registers
	// caller is where a step by a rule builds its result.
	caller  Registers
	exact   bool // the pc is not a return address
	savedSP uint64

	// switches counts the steps that did not lead up the stack.
	switches int
	// byFramePointer says that the last step followed the frame pointer.
	byFramePointer bool
	// afterGenerated says that it did so out of generated code.
	afterGenerated bool

	stackPointers []uint64

	rules placeCache[cfi.Rule]
	code  codeReader
}

// maxSwitches is far more stacks than a thread nests. It ends a cycle.
const maxSwitches = 64

// prepare reports whether the walker knows its processor.
func (w *Walker) prepare() bool {
	if w.processor == nil {
		w.Arch = cmp.Or(w.Arch, arch.Host)
		if create := processors[w.Arch]; create != nil {
			w.layout, w.processor = &w.Arch.Frames, create(w)
		}
	}
	return w.processor != nil
}

// Walk appends at most limit frames, innermost first, starting with that of
// the registers themselves. It needs at least the pc and the stack pointer.
func (w *Walker) Walk(frames []Frame, registers Registers, process Process, limit int) ([]Frame, Outcome) {
	w.stackPointers = w.stackPointers[:0]
	if !w.prepare() || !registers.has(w.layout.PC) || !registers.has(w.layout.SP) {
		return frames, UnknownRegister
	}
	w.process, w.registers, w.exact = process, registers, !registers.AfterCall
	w.switches, w.byFramePointer, w.afterGenerated, w.code.budget = 0, false, false, maxDecoded
	w.savedSP = registers.SavedSP
	defer func() { w.process = nil }()
	for depth := 0; ; depth++ {
		frame := Frame{w.registers.Values[w.layout.PC], w.exact}
		w.stackPointers = append(w.stackPointers, w.registers.Values[w.layout.SP])
		code := process.Locate(frame.Place())
		switch {
		case !code.Mapped && !frame.Exact && depth > 0:
			return frames, Unmapped
		case depth >= limit:
			return frames, Limit
		case !code.Mapped:
			if frames = append(frames, frame); !w.processor.leaveWildCall() {
				return frames, Unmapped
			}
			continue
		}
		if w.Intercept != nil {
			if caller, outcome, found := w.Intercept(frame, &w.registers); found {
				if frames = append(frames, frame); outcome != Stepped {
					return frames, outcome
				}
				w.registers, w.exact, w.byFramePointer, w.afterGenerated = caller, false, false, false
				continue
			}
		}
		rule := w.rule(code)
		frames = append(frames, Frame{frame.Address, frame.Exact || rule.Form == cfi.Trampoline})
		var outcome Outcome
		if rule.HasRules() {
			outcome = w.stepByRule(rule, code)
		} else {
			outcome = w.processor.stepWithoutRules(code, gapAround(frame.Place(), code, rule))
		}
		if outcome != Stepped {
			return frames, outcome
		}
		w.afterGenerated = w.byFramePointer && code.Table == nil
	}
}

// StackPointers returns the stack pointer of each frame that the last Walk appended, and
// then that of their caller if it was found. It is valid until the next Walk.
func (w *Walker) StackPointers() []uint64 { return w.stackPointers }

// Registers returns those of the frame at which the last Walk ended.
func (w *Walker) Registers() Registers { return w.registers }

// anonymous is the rule for code that has no file.
var anonymous = cfi.Rule{Form: cfi.Framed}

// rule returns the rule for some code. It is valid until the next call.
func (w *Walker) rule(code Code) *cfi.Rule {
	if code.Table == nil {
		return &anonymous
	}
	rule, found := w.rules.at(code)
	if !found && code.Table.Arch() == w.Arch { // Another processor's code counts as a gap.
		*rule = code.Table.Rule(code.Offset)
	}
	return rule
}

func (w *Walker) stepByRule(rule *cfi.Rule, code Code) Outcome {
	if rule.IsOutermost() || rule.Form == cfi.AfterClone && w.registers.has(0) && w.registers.Values[0] == 0 {
		return Whole
	}
	caller := &w.caller
	var outcome Outcome
	if rule.Form == cfi.Custom {
		*caller, outcome = w.applyCustom(rule)
	} else {
		outcome = w.apply(rule, code, &w.registers, caller)
	}
	if outcome != Stepped {
		return outcome
	}
	if w.processor.startsStack(caller) {
		caller.Set(w.layout.PC, 0)
	}
	pc := caller.Values[w.layout.PC]
	if sp := caller.Values[w.layout.SP]; pc == 0 && rule.Form != cfi.Trampoline && (sp <= w.OwnStack.From || sp >= w.OwnStack.To) {
		// Those who make a stack by hand end it so. On a thread's own stack, it is damage.
		return Whole
	}
	if rule.Form == cfi.Called && !w.process.Locate(pc-1).Mapped {
		// Hand-written assembly often has rules that leave out its pushes.
		if read, outcome := w.processor.runForward(gap{end: math.MaxUint64}); outcome == Stepped {
			*caller = read
		}
	}
	if !w.leadsUp(rule, caller) && !w.maySwitch(rule, caller) {
		return NoProgress
	}
	w.registers.copyFrom(caller, w.layout)
	w.byFramePointer = false
	w.exact = interrupts(rule)
	return Stepped
}

// leadsUp reports whether the caller's frame lies above the callee's. With a link register, an interrupted function may have no frame.
func (w *Walker) leadsUp(rule *cfi.Rule, caller *Registers) bool {
	from, to := w.registers.Values[w.layout.SP], caller.Values[w.layout.SP]
	return to > from || to == from && w.exact && w.layout.Link != arch.NoRegister && !interrupts(rule)
}

// interrupts reports whether the caller stands at an instruction of its own, and not after a call.
func interrupts(rule *cfi.Rule) bool { return rule.Form == cfi.Trampoline || rule.Form == cfi.Injected }

// returnTo sets the pc of a frame that has made a call, which has overwritten any link register.
func (w *Walker) returnTo(caller *Registers, address uint64) {
	if w.layout.Link != arch.NoRegister {
		if caller.forget(w.layout.Link); w.Restore != nil {
			address = w.Restore(address, caller.Values[w.layout.SP])
		}
	}
	caller.Set(w.layout.PC, address)
}

// maySwitch reports whether the caller's frame can be believed not to lie
// above the callee's, as when the two are on different stacks.
func (w *Walker) maySwitch(rule *cfi.Rule, caller *Registers) bool {
	pc := caller.Values[w.layout.PC]
	if w.switches++; w.switches > maxSwitches || pc == w.registers.Values[w.layout.PC] && caller.Values[w.layout.SP] == w.registers.Values[w.layout.SP] {
		return false
	}
	return rule.Form != cfi.Called || w.isReturnAddress(pc)
}

func (w *Walker) applyCustom(rule *cfi.Rule) (Registers, Outcome) {
	step, ok := rule.Step.(Step)
	if !ok {
		return Registers{}, BadRule
	}
	w.registers.SavedSP = w.savedSP
	return step.Caller(rule, &w.registers, w.process)
}

// apply computes the caller's registers by a rule. A register that cannot be
// had is left unknown, which matters only if a later rule needs it.
func (w *Walker) apply(rule *cfi.Rule, code Code, callee, caller *Registers) (outcome Outcome) {
	e := evaluator{layout: w.layout, process: w.process, registers: callee, code: code}
	var cfa uint64
	if rule.CFA.Computed {
		cfa, outcome = e.evaluate(rule.Expression(rule.CFA.Expression))
	} else {
		cfa, outcome = e.register(uint64(rule.CFA.Register))
		cfa += uint64(rule.CFA.Offset)
	}
	if outcome != Stepped {
		return outcome
	}
	if rule.Return.How == cfi.Same {
		return BadRule
	}
	caller.copyFrom(callee, w.layout)
	caller.Set(w.layout.SP, cfa)
	for changed := rule.Changed(); changed != 0; changed &= changed - 1 {
		register := arch.Register(bits.TrailingZeros64(changed))
		switch value, outcome := e.column(rule, rule.Columns[register], cfa); {
		case outcome == Stepped:
			caller.Set(register, value)
		case register == w.layout.SP:
			return outcome
		default:
			caller.forget(register)
		}
	}
	pc, outcome := e.column(rule, rule.Return, cfa)
	if interrupts(rule) {
		caller.Set(w.layout.PC, pc)
	} else {
		w.returnTo(caller, pc)
	}
	return outcome
}
