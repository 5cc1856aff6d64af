package unwind

import (
	"math"

	"sonde/usym/cfi"
)

// Walker walks stacks, one at a time. The zero value is ready. It caches the
// rules that it has used, and allocates only for those that it has not.
type Walker struct {
	// Learn, if set, is told of each rule that has been found for code that has none: one that holds
	// whenever a frame is at that place. For generated code it can only be FramePointer.
	Learn func(frame Frame, rule cfi.Compact)
	// Framed lists pcs at which generated code is known to keep a frame pointer.
	Framed []uint64
	// OwnStack is the stack that the thread was started on, if that is known.
	OwnStack struct{ From, To uint64 }

	process   Process
	registers Registers
	exact     bool // the pc is not a return address

	goroutineSP uint64

	// switches counts the steps that did not lead up the stack.
	switches int
	// byFramePointer says that the last step followed rbp.
	byFramePointer bool
	// afterGenerated says that it did so out of generated code.
	afterGenerated bool

	stackPointers []uint64

	cache  *[cacheSize]cachedRule
	code   codeReader
	tracer tracer
}

const (
	cacheBits = 11
	cacheSize = 1 << cacheBits

	// maxSwitches is far more stacks than a thread nests. It ends a cycle.
	maxSwitches = 64

	// stepped is what a step returns when it has found the caller.
	stepped = NumOutcomes
)

type cachedRule struct {
	table  *cfi.Table
	offset uint64
	rule   cfi.Rule
	// For a call in code without rules, the prologue saves reading the code again.
	prologue prologue
	searched bool // for the prologue
	seen     bool // by an earlier reading of the code
}

// Walk appends at most limit frames, innermost first, starting with that of
// the registers themselves. It needs at least the pc and the stack pointer.
func (w *Walker) Walk(frames []Frame, registers Registers, process Process, limit int) ([]Frame, Outcome) {
	w.stackPointers = w.stackPointers[:0]
	if !registers.has(cfi.RIP) || !registers.has(cfi.RSP) {
		return frames, UnknownRegister
	}
	w.process, w.registers, w.exact = process, registers, !registers.AfterCall
	w.switches, w.byFramePointer, w.afterGenerated, w.code.budget = 0, false, false, maxDecoded
	w.goroutineSP = registers.GoroutineSP
	defer func() { w.process = nil }()
	for depth := 0; ; depth++ {
		frame := Frame{w.registers.Values[cfi.RIP], w.exact}
		w.stackPointers = append(w.stackPointers, w.registers.Values[cfi.RSP])
		code := process.Locate(frame.place())
		switch {
		case !code.Mapped && !frame.Exact && depth > 0:
			return frames, Unmapped
		case depth >= limit:
			return frames, Limit
		case !code.Mapped:
			if frames = append(frames, frame); !w.leaveWildCall() {
				return frames, Unmapped
			}
			continue
		}
		rule := w.rule(code)
		frames = append(frames, Frame{frame.Address, frame.Exact || rule.Form == cfi.Trampoline})
		var outcome Outcome
		if rule.HasRules() {
			outcome = w.stepByRule(rule, code)
		} else {
			outcome = w.stepWithoutRules(code, gapAround(frame.place(), code, rule))
		}
		if outcome != stepped {
			return frames, outcome
		}
		w.afterGenerated = w.byFramePointer && code.Table == nil
	}
}

// StackPointers returns the stack pointer of each frame that the last Walk appended, and
// then that of their caller if it was found. It is valid until the next Walk.
func (w *Walker) StackPointers() []uint64 { return w.stackPointers }

// place returns an address within the frame's current instruction. After a
// call that never returns, the return address is in some other function.
func (f Frame) place() uint64 {
	if f.Exact {
		return f.Address
	}
	return f.Address - 1
}

// anonymous is the rule for code that has no file.
var anonymous = cfi.Rule{Form: cfi.Framed}

// rule returns the rule for some code. It is valid until the next call.
func (w *Walker) rule(code Code) *cfi.Rule {
	if code.Table == nil {
		return &anonymous
	}
	return &w.cached(code).rule
}

func (w *Walker) cached(code Code) *cachedRule {
	if w.cache == nil {
		w.cache = new([cacheSize]cachedRule)
	}
	const goldenRatio = 0x9e3779b97f4a7c15
	slot := &w.cache[code.Offset*goldenRatio>>(64-cacheBits)]
	if slot.table != code.Table || slot.offset != code.Offset {
		*slot = cachedRule{table: code.Table, offset: code.Offset, rule: code.Table.Rule(code.Offset)}
	}
	return slot
}

func (w *Walker) stepByRule(rule *cfi.Rule, code Code) Outcome {
	if rule.IsOutermost() {
		return Whole
	}
	var caller Registers
	var outcome Outcome
	switch rule.Form {
	case cfi.Parked:
		caller, outcome = w.returnToGoroutine()
	case cfi.CalledC:
		caller, outcome = w.returnFromC(rule)
	default:
		caller, outcome = w.apply(rule, code, &w.registers)
	}
	if outcome != stepped {
		return outcome
	}
	pc := caller.Values[cfi.RIP]
	if sp := caller.Values[cfi.RSP]; pc == 0 && rule.Form != cfi.Trampoline && (sp <= w.OwnStack.From || sp >= w.OwnStack.To) {
		// Those who make a stack by hand end it so. On a thread's own stack, it is damage.
		return Whole
	}
	if rule.Form == cfi.Called && !w.process.Locate(pc-1).Mapped {
		// Hand-written assembly often has rules that leave out its pushes.
		if read, outcome := w.traceForward(gap{end: math.MaxUint64}); outcome == stepped {
			caller = read
		}
	}
	if caller.Values[cfi.RSP] <= w.registers.Values[cfi.RSP] && !w.maySwitch(rule, &caller) {
		return NoProgress
	}
	w.registers, w.byFramePointer = caller, false
	w.exact = rule.Form == cfi.Trampoline || rule.Form == cfi.Injected
	return stepped
}

// maySwitch reports whether the caller's frame can be believed not to lie
// above the callee's, as when the two are on different stacks.
func (w *Walker) maySwitch(rule *cfi.Rule, caller *Registers) bool {
	pc := caller.Values[cfi.RIP]
	if w.switches++; w.switches > maxSwitches || pc == w.registers.Values[cfi.RIP] && caller.Values[cfi.RSP] == w.registers.Values[cfi.RSP] {
		return false
	}
	return rule.Form != cfi.Called || w.isReturnAddress(pc)
}

// returnToGoroutine steps out of Go's assembly that has left a goroutine's stack, and has no frame.
func (w *Walker) returnToGoroutine() (caller Registers, outcome Outcome) {
	if w.goroutineSP == 0 {
		return caller, UnknownRegister
	}
	pc, ok := w.process.Word(w.goroutineSP)
	if !ok {
		return caller, Unreadable
	}
	caller.Set(cfi.RIP, pc)
	caller.Set(cfi.RSP, w.goroutineSP+cfi.WordSize)
	return caller, stepped
}

// returnFromC finds the frame that called C as Go itself will, wherever its stack has moved.
func (w *Walker) returnFromC(rule *cfi.Rule) (caller Registers, outcome Outcome) {
	const stackHighField = 8
	notes := w.registers.Values[cfi.RSP] + uint64(rule.CFA.Offset)
	frame, known := w.process.Word(notes)
	// Without a goroutine, the call came from the system stack and the depth is an address.
	if goroutine, _ := w.process.Word(notes + cfi.WordSize); goroutine != 0 {
		high, hasHigh := w.process.Word(goroutine + stackHighField)
		frame, known = high-frame, known && hasHigh
	}
	if !known {
		return caller, Unreadable
	}
	if rule.Columns[cfi.RBP].How == cfi.Same { // before Go 1.21
		frame -= cfi.WordSize
	}
	return w.popFrame(frame)
}

// apply computes the caller's registers by a rule. A register that cannot be
// had is left unknown, which matters only if a later rule needs it.
func (w *Walker) apply(rule *cfi.Rule, code Code, callee *Registers) (caller Registers, outcome Outcome) {
	e := evaluator{process: w.process, registers: callee, code: code}
	var cfa uint64
	if rule.CFA.Computed {
		cfa, outcome = e.evaluate(rule.Expression(rule.CFA.Expression))
	} else {
		cfa, outcome = e.register(uint64(rule.CFA.Register))
		cfa += uint64(rule.CFA.Offset)
	}
	if outcome != stepped {
		return caller, outcome
	}
	if rule.Columns[cfi.RIP].How == cfi.Same {
		return caller, BadRule
	}
	caller = *callee
	caller.Set(cfi.RSP, cfa)
	for register := range cfi.NumRegisters {
		if rule.Columns[register].How == cfi.Same {
			continue
		}
		switch value, outcome := e.column(rule, rule.Columns[register], cfa); {
		case outcome == stepped:
			caller.Set(register, value)
		case register == cfi.RIP || register == cfi.RSP:
			return caller, outcome
		default:
			caller.forget(register)
		}
	}
	return caller, stepped
}
