package unwind

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
)

// x86Walker finds callers in x86-64 code that has no rules.
type x86Walker struct {
	*Walker
	emulator  emulator
	prologues placeCache[cachedPrologue]
}

func newX86Walker(w *Walker) processor { return &x86Walker{Walker: w} }

// A cachedPrologue saves reading the code again at a call.
type cachedPrologue struct {
	prologue prologue
	searched bool // for the prologue
	seen     bool // by an earlier reading of the code
}

func (w *x86Walker) cached(code Code) *cachedPrologue {
	entry, _ := w.prologues.at(code)
	return entry
}

// stepWithoutRules has two means, reading the code and the frame pointer.
// Where the kernel's walker would follow rbp, so does this one.
func (w *x86Walker) stepWithoutRules(code Code, g gap) Outcome {
	framed, byPointer := w.followFramePointer()
	if !byPointer && code.Table == nil {
		if caller, ok := w.leaveMatcher(); ok {
			w.registers, w.exact, w.byFramePointer = caller, false, false
			return Stepped
		}
	}
	if !byPointer || !g.framed || !w.ownsFramePointer(code) {
		caller, outcome := w.readCode(code, g)
		if outcome == NoRules && byPointer && g.framed {
			if unopened, ok := w.leaveUnopened(); ok {
				caller, outcome = unopened, Stepped
			}
		}
		switch {
		case outcome == Whole:
			return Whole
		case outcome == Stepped && byPointer && g.framed && sameFrame(&caller, &framed):
			w.reportFramePointer()
		// An interpreter's adapters move the stack, so after a step by rbp a generated caller's rsp may be off.
		case outcome == Stepped && (code.Table != nil || !w.afterGenerated):
			w.reportPrologue(code, g, &caller)
			w.registers, w.exact, w.byFramePointer = caller, false, false
			return Stepped
		case g.framed:
			// Whatever is on top of the stack, it is then no return address.
			if byPointer = byPointer && w.exact && (w.looksFramed() || w.goesOnToUseFrame()); byPointer {
				w.reportFramePointer()
			}
		default:
			byPointer = byPointer && !w.frameMayBeUnset() && w.callsInto(framed.Values[x86.RIP], code, g)
		}
	}
	if byPointer {
		w.registers, w.exact, w.byFramePointer = framed, false, true
		return Stepped
	}
	// The ABI has the outermost frame clear rbp. Only in a chain of frame
	// pointers does a zero mean that: elsewhere it is a value like any other.
	if rbp, known := w.registers.Get(x86.RBP); known && rbp == 0 && w.byFramePointer && g.framed && code.Table != nil {
		return Whole
	}
	return NoRules
}

// leaveWildCall steps from a pc at which there is no code. Nothing has run since the
// call that led there, so its return address is on top of the stack.
func (w *x86Walker) leaveWildCall() bool {
	pc, sp := w.registers.Values[x86.RIP], w.registers.Values[x86.RSP]
	caller, _ := w.process.Word(sp)
	if !w.exact || !w.isReturnAddress(caller) {
		return false
	}
	// A return to a damaged address leaves that just below the stack, and anything on top of it.
	call, _ := w.callBefore(caller)
	_, direct := x86.Target(&call, caller-uint64(call.Len))
	if below, ok := w.process.Word(sp - x86.WordSize); ok && below == pc && (direct && pc != 0 || sp%x86.StackAlignment == 0) {
		return false
	}
	w.registers.Set(x86.RIP, caller)
	w.registers.Set(x86.RSP, sp+x86.WordSize)
	w.exact, w.byFramePointer = false, false
	return true
}

// readCode returns the caller's registers, or Whole, or NoRules.
func (w *x86Walker) readCode(code Code, g gap) (Registers, Outcome) {
	if code.Table == nil {
		// Generated code may change, so nothing is remembered of it. Nor is its entry sought: it need not keep to the ABI.
		return w.runForward(g)
	}
	if caller, ok := w.undo(w.cached(code).prologue); ok && !w.exact {
		return caller, Stepped
	}
	caller, outcome := w.runForward(g)
	switch {
	case outcome == NoRules:
		var found prologue
		if found, caller = w.runFromEntry(g); found.known {
			outcome = Stepped
		}
		w.cached(code).prologue = found
	case outcome != Stepped || w.cached(code).searched || w.code.budget <= maxDecoded/2:
	case !w.exact || w.Learn != nil && w.cached(code).seen: // Most samples are at places that do not come again.
		w.findPrologue(code, g, &caller)
	}
	w.cached(code).seen = true
	return caller, outcome
}

// reportPrologue tells Learn of the prologue of the present frame, if it leads to the caller that was found.
func (w *x86Walker) reportPrologue(code Code, g gap, caller *Registers) {
	if w.Learn == nil || code.Table == nil {
		return
	}
	found := w.cached(code).prologue
	rule := found.compact()
	if got, ok := w.undo(found); ok && rule.Kind() != cfi.Ask && sameFrame(&got, caller) && !w.followsClone(g) {
		w.Learn(Frame{w.registers.Values[x86.RIP], w.exact}, rule)
	}
}

// followsClone reports whether a new thread may stand at the present place too, on a stack with no caller.
func (w *x86Walker) followsClone(g gap) bool {
	if !w.exact {
		return false
	}
	defer func(own Registers) { w.registers = own }(w.registers)
	w.registers.Set(x86.RAX, 0)
	_, outcome := w.runForward(g)
	return outcome == Whole
}

func sameFrame(a, b *Registers) bool {
	return a.register(x86.RSP) == b.register(x86.RSP) && a.register(x86.RBP) == b.register(x86.RBP)
}

// findPrologue spends a little on finding a prologue that leads to a known caller.
func (w *x86Walker) findPrologue(code Code, g gap, want *Registers) {
	const allowance = maxDecoded / 16
	rest := w.code.budget - allowance
	w.code.budget = allowance
	found, got := w.runFromEntry(g)
	w.code.budget += rest
	slot := w.cached(code)
	slot.searched = true
	if sameFrame(&got, want) {
		slot.prologue = found
	}
}

func (w *x86Walker) followFramePointer() (caller Registers, ok bool) {
	rbp, known := w.registers.Get(x86.RBP)
	if !known || rbp%x86.WordSize != 0 || rbp < w.registers.Values[x86.RSP] {
		return caller, false
	}
	caller, outcome := PopFrame(w.layout, w.process, rbp)
	return caller, outcome == Stepped && w.process.Locate(caller.Values[x86.RIP]-1).Mapped
}

// callsInto reports whether the call before a return address can have led
// into a gap. One that names another function of the file shows that rbp
// belongs to that function, and that following it would skip a frame.
func (w *x86Walker) callsInto(returnAddress uint64, callee Code, g gap) bool {
	call, ok := w.callBefore(returnAddress)
	if !ok {
		return w.isReturnAddress(returnAddress)
	}
	target, direct := x86.Target(&call, returnAddress-uint64(call.Len))
	if !direct || g.holds(target) {
		return true
	}
	code := w.process.Locate(target)
	if code.Table == nil || code.Table == callee.Table {
		return false
	}
	first, ok := w.decode(target) // a PLT entry, perhaps
	return ok && (first.Op == x86asm.JMP || first.Op == x86asm.NOP)
}
