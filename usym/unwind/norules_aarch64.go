package unwind

import (
	"math"

	"sonde/usym/arch/arm64"
	"sonde/usym/cfi"
)

// arm64Walker finds callers in arm64 code that has no rules: by a rule derived from the code, or else by the frame record.
type arm64Walker struct {
	*Walker
	deriver deriver
	derived placeCache[cfi.Rule]
}

func newARM64Walker(w *Walker) processor { return &arm64Walker{Walker: w} }

// fetch returns the instruction at an address, or 0.
func (w *arm64Walker) fetch(address uint64) arm64.Inst {
	if w.code.budget--; w.code.budget < 0 || address%arm64.InstructionSize != 0 {
		return 0
	}
	return arm64.AtByte(w.code.read(w.process, address), 0)
}

func (w *arm64Walker) followsCall(address uint64) bool {
	return w.fetch(address - arm64.InstructionSize).Calls()
}

// startsStack is is_own_entry of the kernel's walker.
func (w *arm64Walker) startsStack(caller *Registers) bool {
	const maxFunctionBytes, paciasp = 4096, 0xd503233f
	entry := caller.Values[arm64.PC]
	if fp, known := caller.Get(arm64.FP); !known || fp != 0 || w.frame().Address-entry >= maxFunctionBytes || w.followsCall(entry) {
		return false
	}
	word := w.fetch(entry)
	pushesRecord, lowersSP := word.Is(0xffc07fff, 0xa9807bfd), word.Is(0xff8003ff, 0xd10003ff)
	return word == paciasp || pushesRecord || lowersSP
}

func (w *arm64Walker) frame() Frame { return Frame{w.registers.Values[arm64.PC], w.exact} }

// derivedRule returns the rule of the present frame, or one of the form Gap. Generated code may change, so nothing is remembered of it.
func (w *arm64Walker) derivedRule(code Code, g gap) *cfi.Rule {
	rule, found := w.derived.at(code)
	if !found || code.Table == nil || !rule.HasRules() {
		*rule, _ = w.deriver.derive(w.fetch, w.frame().Address, w.exact, g)
	}
	return rule
}

// callerBy applies a rule, and checks that it leads up the stack to a return address.
func (w *arm64Walker) callerBy(rule *cfi.Rule) (caller Registers, outcome Outcome) {
	if !rule.HasRules() || w.apply(rule, Code{}, &w.registers, &caller) != Stepped || !w.leadsUp(rule, &caller) {
		return caller, NoRules
	}
	// musl's entry point clears the link register, and jumps to a function.
	if pc := caller.Values[arm64.PC]; pc == 0 && caller.Values[arm64.SP] == w.OwnStack.To {
		return caller, Whole
	} else if !w.isReturnAddress(pc) {
		return caller, NoRules
	}
	return caller, Stepped
}

func (w *arm64Walker) moveTo(caller *Registers) {
	w.registers, w.exact, w.byFramePointer = *caller, false, false
}

func (w *arm64Walker) runForward(g gap) (Registers, Outcome) {
	rule, _ := w.deriver.derive(w.fetch, w.frame().Address, w.exact, g)
	return w.callerBy(&rule)
}

func (w *arm64Walker) stepWithoutRules(code Code, g gap) Outcome {
	rule := w.derivedRule(code, g)
	learns := w.Learn != nil && code.Table != nil
	caller, outcome := w.callerBy(rule)
	switch outcome {
	case Stepped:
		if learns {
			if compact := code.Table.Compact(rule); compact.Kind() == cfi.SP || compact.Kind() == cfi.BP {
				w.Learn(w.frame(), compact)
			}
		}
		w.moveTo(&caller)
	case NoRules:
		outcome = w.stepWithoutReturn(code, g)
	}
	// The function to which a program's entry point has jumped is the first of every stack that it is in.
	if sp := w.registers.Values[arm64.SP]; learns && outcome == Whole && w.OwnStack.From < sp && sp <= w.OwnStack.To {
		w.Learn(w.frame(), code.Table.Compact(new(cfi.OutermostRule(w.layout))))
	}
	return outcome
}

// leaveWildCall steps from a pc at which there is no code. Nothing has run since the call that led there.
// A return to such an address leaves that same address in the link register.
func (w *arm64Walker) leaveWildCall() bool {
	entry := cfi.EntryRule(w.layout)
	caller, outcome := w.callerBy(&entry)
	if outcome != Stepped || caller.Values[arm64.PC] == w.registers.Values[arm64.PC] {
		return false
	}
	w.moveTo(&caller)
	return true
}

// stepWithoutReturn is for code in which no return can be found. A function that keeps
// no frame record leaves a caller's in x29, and following that would skip frames.
func (w *arm64Walker) stepWithoutReturn(code Code, g gap) Outcome {
	entry := cfi.EntryRule(w.layout)
	linked, outcome := w.callerBy(&entry)
	link, pc := linked.Values[arm64.PC], w.frame().Address
	if outcome == Stepped && w.isFrameless(w.callTarget(link), pc, g) {
		w.moveTo(&linked)
		return Stepped
	}
	fp, known := w.registers.Get(arm64.FP)
	if !known || fp%arm64.WordSize != 0 || fp < w.registers.Values[arm64.SP] {
		return NoRules
	}
	caller, read := PopFrame(w.layout, w.process, fp)
	w.returnTo(&caller, caller.Values[arm64.PC])
	prologue, straight := w.prologueBefore(pc, g)
	var owned bool
	switch {
	case read != Stepped:
	case !w.exact:
		owned = prologue != 0 || code.Table == nil && !w.hasReturnAddressBelow(fp)
	case straight, outcome == Stepped && link == caller.Values[arm64.PC]:
		owned = true
	case code.Table == nil: // Unless a file's code has just called it.
		owned = outcome != Stepped || w.process.Locate(link-1).Table == nil
	case outcome == Stepped && prologue != 0: // The link register is left from a call that this function has made.
		before, _ := w.prologueBefore(link, g)
		target := w.callTarget(link)
		owned = before == prologue && target != 0 && (target < prologue || target > pc)
	}
	switch {
	case owned && code.Table != nil && caller.Values[arm64.PC] == 0 && caller.Values[arm64.FP] == 0:
		return Whole
	case !owned || !w.isReturnAddress(caller.Values[arm64.PC]):
		return NoRules
	}
	w.moveTo(&caller)
	w.findStackPointer()
	return Stepped
}

// hasReturnAddressBelow reports whether the frame may have saved its own below a record, which is then a caller's.
func (w *arm64Walker) hasReturnAddressBelow(record uint64) bool {
	const reach = 4096
	sp := w.registers.Values[arm64.SP]
	for at := sp; at < min(record, sp+reach); at += arm64.WordSize {
		var caller Registers
		word, _ := w.process.Word(at)
		if w.returnTo(&caller, word); word != 0 && word%arm64.InstructionSize == 0 && w.isReturnAddress(caller.Values[arm64.PC]) {
			return true
		}
	}
	return false
}

// callTarget returns where the call before a return address leads, or 0 if a register says so.
func (w *arm64Walker) callTarget(address uint64) uint64 {
	call := address - arm64.InstructionSize
	if distance, direct := w.fetch(call).Distance(); direct {
		return call + uint64(distance)
	}
	return 0
}

// isFrameless reports whether the code from a function's entry up to a pc leaves the stack pointer and the link register alone.
func (w *arm64Walker) isFrameless(entry, pc uint64, g gap) bool {
	if !g.holds(entry) || pc-entry > maxDerivedInstructions {
		return false
	}
	var t trail
	t.registers[arm64.SP] = initially(arm64.SP)
	for at := entry; at < pc; at += arm64.InstructionSize {
		word := w.fetch(at)
		if t.execute(word); word == 0 || word.Calls() || t.registers[arm64.SP] != initially(arm64.SP) {
			return false
		}
	}
	return true
}

// prologueBefore returns the nearest instruction that sets the frame pointer, or 0 if the link register is saved
// after that. straight says that no function can end between it and the address.
func (w *arm64Walker) prologueBefore(address uint64, g gap) (at uint64, straight bool) {
	straight = true
	for at = address - arm64.InstructionSize; g.holds(at) && address-at <= maxDerivedInstructions*arm64.InstructionSize; at -= arm64.InstructionSize {
		word := w.fetch(at)
		if word.SetsFramePointer() {
			return at, straight
		}
		pair, single := word.Is(0xfe4003e0, 0xa80003e0), word.Is(0xfec003e0, 0xf80003e0) // stores to the stack
		if word == 0 || pair && word.Field(10, 5) == arm64.LR || (pair || single) && word.Field(0, 5) == arm64.LR {
			break
		}
		straight = straight && !word.Returns() && !word.Jumps() && !word.JumpsByRegister() && !word.Traps()
	}
	return 0, false
}

// findStackPointer mends the stack pointer after a step by a frame record, which may lie anywhere
// in its frame. The caller's rule says how far its own record is from its stack pointer.
func (w *arm64Walker) findStackPointer() {
	place := w.frame().Place()
	code := w.process.Locate(place)
	rule := w.rule(code)
	if !rule.HasRules() {
		g := gapAround(place, code, rule)
		if prologue, _ := w.prologueBefore(w.frame().Address, g); prologue == 0 { // It may save x29 without pointing that at its record.
			return
		}
		rule = w.derivedRule(code, g)
	}
	if rule.HasRules() && !rule.CFA.Computed && rule.CFA.Register == arm64.SP && rule.SavesRecord() {
		fp := w.registers.Values[arm64.FP]
		if sp := fp - uint64(rule.CFA.Offset+rule.Columns[arm64.FP].Operand); sp >= w.registers.Values[arm64.SP] && sp <= fp {
			w.registers.Set(arm64.SP, sp)
		}
	}
}

// infer derives a rule for each instruction of the code that has none.
func (w *arm64Walker) infer(table *cfi.Table, rows []cfi.Row) []cfi.Row {
	var all regions
	bytes := uint64(0)
	for _, segment := range table.Code() {
		for i, row := range rows {
			start, end := max(uint64(row.Offset), segment.Off), min(segment.Off+segment.Filesz, math.MaxUint32)
			if i+1 < len(rows) {
				end = min(end, uint64(rows[i+1].Offset))
			}
			if start >= end || row.Rule.Kind() != cfi.Ask || bytes+end-start > maxInferredBytes {
				continue
			}
			if rule := table.Rule(start); !rule.HasRules() {
				code, _ := table.File().Read(start, min(end, rule.End)-start)
				all, bytes = append(all, &region{start: start, code: code}), bytes+end-start
			}
		}
	}
	budget := maxInferredBytes * 8
	for _, r := range all {
		budget = w.inferRegion(table, r, budget)
	}
	return all.layOver(rows)
}

// inferRegion returns what is left of a budget of instructions to read.
func (w *arm64Walker) inferRegion(table *cfi.Table, r *region, budget int) int {
	const size = arm64.InstructionSize
	g := gap{start: r.start, end: r.start + uint64(len(r.code))}
	fetch := func(offset uint64) arm64.Inst {
		budget--
		return arm64.AtByte(r.code, int(offset-r.start))
	}
	r.rules, r.owners = make([]cfi.Compact, len(r.code)), make([]int32, len(r.code))
	for at := int(-r.start % size); at+size <= len(r.code) && budget > 0; at += size {
		// A return address is looked up within its call, where the rule is the same as before the call.
		if rule, ok := w.deriver.derive(fetch, r.start+uint64(at), true, g); ok {
			for i := range size {
				r.rules[at+i], r.owners[at+i] = table.Compact(&rule), 1
			}
		}
	}
	return budget
}
