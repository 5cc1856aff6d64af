package unwind

import (
	"bytes"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/cfi"
)

// A function that never returns shows its frame only in its prologue. So
// traceFromEntry tries each place before the pc where a function could start,
// nearest first, and runs the code from there to the pc with a token in each
// register. That tells how large the frame is and where the tokens were saved.
//
// The ABI's alignment tells an entry from a block within the function: only on
// entry is rsp an odd number of words from where it is at a call.
func (w *Walker) traceFromEntry(code Code, g gap) (caller Registers, ok bool) {
	const maxDistance = 2 << 10
	pc := w.registers.Values[cfi.RIP]
	place := Frame{pc, w.exact}.place()
	s := search{tracer: &w.tracer, walker: w, gap: g, goal: pc}
	budget := 4 * maxInstructions
	for back := uint64(0); back <= min(place-g.start, maxDistance) && budget > 0; back++ {
		if place-back != g.start && !w.mayStartFunction(Code{true, code.Table, code.Offset - back}) {
			continue
		}
		p := path{process: w.process}
		for register := range cfi.NumRegisters {
			p.Set(register, token(register))
		}
		p.Values[cfi.RIP], s.budget = place-back, maxInstructions/8
		if s.explore(&p) == stepped {
			if caller, ok = w.undoPrologue(&p); ok {
				return caller, true
			}
		}
		budget -= maxInstructions/8 - s.budget
	}
	return caller, false
}

// token stands for the value that a register had on entry. It is no address,
// and is aligned as rsp is then.
func token(register cfi.Register) uint64 { return 0xbad<<48 | uint64(register)<<32 | cfi.WordSize }

// mayStartFunction reports whether code follows padding or the end of other code.
func (w *Walker) mayStartFunction(code Code) bool {
	const longestPadding = 11
	for length := uint64(1); length <= min(longestPadding, code.Offset); length++ {
		inst, ok := w.tracer.decode(Code{true, code.Table, code.Offset - length})
		if !ok || uint64(inst.Len) != length {
			continue
		}
		switch inst.Op {
		case x86asm.RET, x86asm.JMP, x86asm.CALL, x86asm.NOP, x86asm.INT, x86asm.HLT, x86asm.UD2:
			return true
		}
	}
	// Linkers fill the space between sections with zeros.
	const sectionAlignment = 16
	return code.Offset%sectionAlignment == 0 && bytes.HasPrefix(w.tracer.read(Code{true, code.Table, code.Offset - 2}), []byte{0, 0})
}

// undoPrologue finds the caller, given a path from the entry to the pc.
func (w *Walker) undoPrologue(p *path) (caller Registers, ok bool) {
	const maxFrame = 1 << 30
	base := cfi.RSP
	if token(cfi.RSP)-p.Values[cfi.RBP] < maxFrame && p.has(cfi.RBP) {
		base = cfi.RBP
	}
	depth := token(cfi.RSP) - p.Values[base]
	entry := w.registers.Values[base] + depth // rsp on entry
	if !p.has(base) || !w.registers.has(base) || p.realigned || depth >= maxFrame ||
		entry%stackAlignment != cfi.WordSize || entry < w.registers.Values[cfi.RSP] || depth == 0 && (p.called || !w.exact) {
		return caller, false
	}
	for _, register := range [...]cfi.Register{cfi.RBX, cfi.RBP, cfi.R12, cfi.R13, cfi.R14, cfi.R15} {
		if p.register(register) == (value{token(register), true}) {
			caller.assign(register, w.registers.register(register))
			continue
		}
		for _, s := range p.stores[:p.numStores] {
			if s.value == (value{token(register), true}) {
				saved, ok := w.process.Word(s.address - token(cfi.RSP) + entry)
				caller.assign(register, value{saved, ok})
			}
		}
	}
	pc, ok := w.process.Word(entry)
	caller.Set(cfi.RIP, pc)
	caller.Set(cfi.RSP, entry+cfi.WordSize)
	return caller, ok && w.isReturnAddress(pc)
}
