package unwind

import "sonde/usym/cfi"

// A function that never returns shows its frame only in its prologue. So
// traceFromEntry tries each place before the pc where a function could start,
// and runs the code from there to the pc with a token in each
// register. That tells how large the frame is and where the tokens were saved.
//
// The ABI's alignment tells an entry from a block within the function: only on
// entry is rsp an odd number of words from where it is at a call.
func (w *Walker) traceFromEntry(g gap) (found prologue, caller Registers) {
	pc := w.registers.Values[cfi.RIP]
	place := Frame{pc, w.exact}.place()
	s := search{tracer: &w.tracer, walker: w, gap: g, goal: pc}
	// Compilers align functions, unless they optimise for size.
	for _, starts := range [...]struct{ alignment, maxDistance uint64 }{{16, 16 << 10}, {1, 1 << 10}} {
		for back := place % starts.alignment; back <= min(place-g.start, starts.maxDistance) && w.code.budget > 0; back += starts.alignment {
			if place-back != g.start && !w.mayStartFunction(place-back) {
				continue
			}
			p := path{process: w.process}
			for register := range cfi.NumRegisters {
				p.Set(register, token(register))
			}
			p.Values[cfi.RIP], s.steps = place-back, maxInstructions
			if s.explore(&p) != stepped {
				continue
			}
			found = prologueOf(&p)
			if caller, ok := w.undo(found); ok {
				return found, caller
			}
		}
	}
	return prologue{}, Registers{}
}

// token stands for the value that a register had on entry. It is no address,
// and is aligned as rsp is then.
func token(register cfi.Register) uint64 { return 0xbad<<48 | uint64(register)<<32 | cfi.WordSize }

var calleeSaved = [...]cfi.Register{cfi.RBX, cfi.RBP, cfi.R12, cfi.R13, cfi.R14, cfi.R15}

// A prologue is what a function has done between its entry and some place.
type prologue struct {
	known bool
	// rsp on entry was depth above where the base register is now.
	base  cfi.Register
	depth uint32
	// saved has each register's distance below rsp on entry, or untouched, or lost.
	saved [len(calleeSaved)]int32
}

const untouched, lost = 0, -1

// prologueOf sums up a path that started with tokens.
func prologueOf(p *path) prologue {
	const maxFrame = 1 << 30
	result := prologue{base: cfi.RSP}
	if token(cfi.RSP)-p.Values[cfi.RBP] < maxFrame && p.has(cfi.RBP) {
		result.base = cfi.RBP
	}
	depth := token(cfi.RSP) - p.Values[result.base]
	result.depth = uint32(depth)
	result.known = p.has(result.base) && !p.realigned && depth < maxFrame && (depth > 0 || !p.called)
	for i, register := range calleeSaved {
		original := value{token(register), true}
		if p.register(register) == original {
			result.saved[i] = untouched
			continue
		}
		result.saved[i] = lost
		for _, s := range p.stores[:p.numStores] {
			if s.value == original {
				result.saved[i] = int32(token(cfi.RSP) - s.address)
			}
		}
	}
	return result
}

// undo finds the caller, if the stack bears the prologue out.
func (w *Walker) undo(p prologue) (caller Registers, ok bool) {
	entry := w.registers.Values[p.base] + uint64(p.depth)
	if !p.known || !w.registers.has(p.base) || entry%stackAlignment != cfi.WordSize || entry < w.registers.Values[cfi.RSP] {
		return caller, false
	}
	for i, register := range calleeSaved {
		if distance := p.saved[i]; distance == untouched {
			caller.assign(register, w.registers.register(register))
		} else if distance > 0 {
			saved, ok := w.process.Word(entry - uint64(distance))
			caller.assign(register, value{saved, ok})
		}
	}
	pc, ok := w.process.Word(entry)
	caller.Set(cfi.RIP, pc)
	caller.Set(cfi.RSP, entry+cfi.WordSize)
	return caller, ok && w.isReturnAddress(pc)
}
