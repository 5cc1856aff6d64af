package unwind

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
)

// gap is a stretch of a process's code that has no rules.
type gap struct {
	start, end uint64
	framed     bool // the code keeps frame pointers
}

func gapAround(address uint64, code Code, rule *cfi.Rule) gap {
	g := gap{start: address, end: address + 1, framed: rule.Form == cfi.Framed}
	if code.Table == nil {
		const reach = 16 << 10 // more than a snapshot holds
		g.start, g.end = address-min(address, reach), address+reach
	} else if rule.End > rule.Start {
		g.start, g.end = address-code.Offset+rule.Start, address-code.Offset+rule.End
	}
	return g
}

func (g gap) holds(address uint64) bool { return address >= g.start && address < g.end }

// stepWithoutRules has two means, reading the code and the frame pointer.
// Where the kernel's walker would follow rbp, so does this one.
func (w *Walker) stepWithoutRules(code Code, g gap) Outcome {
	framed, byPointer := w.followFramePointer()
	if !byPointer || !g.framed || !w.ownsFramePointer(code) {
		caller, outcome := w.readCode(code, g)
		if outcome == NoRules && byPointer && g.framed {
			if unopened, ok := w.leaveUnopened(); ok {
				caller, outcome = unopened, stepped
			}
		}
		switch {
		case outcome == Whole:
			return Whole
		case outcome == stepped && byPointer && g.framed && sameFrame(&caller, &framed):
			w.teachFramePointer()
		// An interpreter's adapters move the stack, so after a step by rbp a generated caller's rsp may be off.
		case outcome == stepped && (code.Table != nil || !w.afterGenerated):
			w.teach(code, g, &caller)
			w.registers, w.exact, w.byFramePointer = caller, false, false
			return stepped
		case g.framed:
			// Whatever is on top of the stack, it is then no return address.
			if byPointer = byPointer && w.exact && (w.looksFramed() || w.goesOnToUseFrame()); byPointer {
				w.teachFramePointer()
			}
		default:
			byPointer = byPointer && !w.frameMayBeUnset() && w.callsInto(framed.Values[cfi.RIP], code, g)
		}
	}
	if byPointer {
		w.registers, w.exact, w.byFramePointer = framed, false, true
		return stepped
	}
	// The ABI has the outermost frame clear rbp. Only in a chain of frame
	// pointers does a zero mean that: elsewhere it is a value like any other.
	if rbp, known := w.registers.get(cfi.RBP); known && rbp == 0 && w.byFramePointer && g.framed && code.Table != nil {
		return Whole
	}
	return NoRules
}

// leaveWildCall steps from a pc at which there is no code. Nothing has run since the
// call that led there, so its return address is on top of the stack.
func (w *Walker) leaveWildCall() bool {
	pc, sp := w.registers.Values[cfi.RIP], w.registers.Values[cfi.RSP]
	caller, _ := w.process.Word(sp)
	if !w.exact || !w.isReturnAddress(caller) {
		return false
	}
	// A return to a damaged address leaves that just below the stack, and anything on top of it.
	call, _ := w.callBefore(caller)
	_, direct := x86.Target(&call, caller-uint64(call.Len))
	if below, ok := w.process.Word(sp - cfi.WordSize); ok && below == pc && (direct && pc != 0 || sp%stackAlignment == 0) {
		return false
	}
	w.registers.Set(cfi.RIP, caller)
	w.registers.Set(cfi.RSP, sp+cfi.WordSize)
	w.exact, w.byFramePointer = false, false
	return true
}

// readCode returns the caller's registers, or Whole, or NoRules.
func (w *Walker) readCode(code Code, g gap) (Registers, Outcome) {
	if code.Table == nil {
		// Generated code may change, so nothing is remembered of it. Nor is its entry sought: it need not keep to the ABI.
		return w.traceForward(g)
	}
	if caller, ok := w.undo(w.cached(code).prologue); ok && !w.exact {
		return caller, stepped
	}
	caller, outcome := w.traceForward(g)
	switch {
	case outcome == NoRules:
		var found prologue
		if found, caller = w.traceFromEntry(g); found.known {
			outcome = stepped
		}
		w.cached(code).prologue = found
	case outcome != stepped || w.cached(code).searched || w.code.budget <= maxDecoded/2:
	case !w.exact || w.Learn != nil && w.cached(code).seen: // Most samples are at places that do not come again.
		w.learnPrologue(code, g, &caller)
	}
	w.cached(code).seen = true
	return caller, outcome
}

// teach passes on the prologue of the present frame, if it leads to the caller that was found.
func (w *Walker) teach(code Code, g gap, caller *Registers) {
	if w.Learn == nil || code.Table == nil {
		return
	}
	found := w.cached(code).prologue
	rule := found.compact()
	if got, ok := w.undo(found); ok && rule.Kind() != cfi.Ask && sameFrame(&got, caller) && !w.followsClone(g) {
		w.Learn(Frame{w.registers.Values[cfi.RIP], w.exact}, rule)
	}
}

// followsClone reports whether a new thread may stand at the present place too, on a stack with no caller.
func (w *Walker) followsClone(g gap) bool {
	if !w.exact {
		return false
	}
	defer func(own Registers) { w.registers = own }(w.registers)
	w.registers.Set(cfi.RAX, 0)
	_, outcome := w.traceForward(g)
	return outcome == Whole
}

func sameFrame(a, b *Registers) bool {
	return a.register(cfi.RSP) == b.register(cfi.RSP) && a.register(cfi.RBP) == b.register(cfi.RBP)
}

// learnPrologue spends a little on finding a prologue that leads to a known caller.
func (w *Walker) learnPrologue(code Code, g gap, want *Registers) {
	const allowance = maxDecoded / 16
	rest := w.code.budget - allowance
	w.code.budget = allowance
	found, got := w.traceFromEntry(g)
	w.code.budget += rest
	slot := w.cached(code)
	slot.searched = true
	if sameFrame(&got, want) {
		slot.prologue = found
	}
}

func (w *Walker) followFramePointer() (caller Registers, ok bool) {
	rbp, known := w.registers.get(cfi.RBP)
	if !known || rbp%cfi.WordSize != 0 || rbp < w.registers.Values[cfi.RSP] {
		return caller, false
	}
	caller, outcome := w.popFrame(rbp)
	return caller, outcome == stepped && w.process.Locate(caller.Values[cfi.RIP]-1).Mapped
}

// popFrame returns the caller of a frame that starts with the saved rbp.
// Where the other registers were saved is not known.
func (w *Walker) popFrame(frame uint64) (caller Registers, outcome Outcome) {
	rbp, hasRBP := w.process.Word(frame)
	pc, hasPC := w.process.Word(frame + cfi.WordSize)
	if !hasRBP || !hasPC {
		return caller, Unreadable
	}
	caller.Set(cfi.RBP, rbp)
	caller.Set(cfi.RIP, pc)
	caller.Set(cfi.RSP, frame+2*cfi.WordSize)
	return caller, stepped
}

// callsInto reports whether the call before a return address can have led
// into a gap. One that names another function of the file shows that rbp
// belongs to that function, and that following it would skip a frame.
func (w *Walker) callsInto(returnAddress uint64, callee Code, g gap) bool {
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
