package unwind

import (
	"slices"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
)

// A function that never returns shows its frame only in its prologue. So
// runFromEntry tries each place before the pc where a function could start,
// and runs the code from there to the pc with a placeholder in each
// register. That tells how large the frame is and where the placeholders were saved.
//
// The ABI's alignment tells an entry from a block within the function: only on
// entry is rsp an odd number of words from where it is at a call.
func (w *x86Walker) runFromEntry(g gap) (found prologue, caller Registers) {
	pc := w.registers.Values[x86.RIP]
	place := Frame{pc, w.exact}.Place()
	s := search{emulator: &w.emulator, walker: w, gap: g, goal: pc}
	// Compilers align functions, unless they optimise for size.
	for _, starts := range [...]struct{ alignment, maxDistance uint64 }{{16, 16 << 10}, {1, 1 << 10}} {
		for back := place % starts.alignment; back <= min(place-g.start, starts.maxDistance) && w.code.budget > 0; back += starts.alignment {
			if place-back != g.start && !w.mayStartFunction(place-back) {
				continue
			}
			p := path{process: w.process, symbolic: true}
			for register := range arch.Register(x86.NumRegisters) {
				p.Set(register, entryValue(register))
			}
			p.Values[x86.RIP], s.steps = place-back, maxInstructions
			if s.explore(&p) != Stepped {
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

// entryValue stands for the value that a register had on entry. It is no address,
// and is aligned as rsp is then.
func entryValue(register arch.Register) uint64 {
	return 0xbad<<48 | uint64(register)<<32 | x86.WordSize
}

var calleeSaved = [...]arch.Register{x86.RBX, x86.RBP, x86.R12, x86.R13, x86.R14, x86.R15}

// A prologue is what a function has done between its entry and some place.
type prologue struct {
	known bool
	// rsp on entry was depth above where the base register is now.
	base  arch.Register
	depth uint32
	// saved has each register's distance below rsp on entry, or untouched, or lost.
	saved [len(calleeSaved)]int32
}

const untouched, lost = 0, -1

// prologueOf sums up a path that started with placeholders.
func prologueOf(p *path) prologue {
	const maxFrame = 1 << 30
	result := prologue{base: x86.RSP}
	// Another path may have moved rsp by alloca. But an rbp that only points to a variable is no base.
	if frame := p.register(x86.RBP); !p.has(x86.RSP) || frame.known && p.savedAt(x86.RBP) == frame {
		result.base = x86.RBP
	}
	depth := entryValue(x86.RSP) - p.Values[result.base]
	result.depth = uint32(depth)
	result.known = p.has(result.base) && depth < maxFrame && (depth > 0 || !p.called)
	for i, register := range calleeSaved {
		// A copy that has not been popped is preferred, since another path may have changed the register.
		at, intact := p.savedAt(register), p.register(register) == value{entryValue(register), true}
		switch popped := p.has(x86.RSP) && at.bits < p.Values[x86.RSP]; {
		case at.known && (!intact || !popped):
			result.saved[i] = int32(entryValue(x86.RSP) - at.bits)
		case !intact:
			result.saved[i] = lost
		}
	}
	return result
}

// savedAt returns where a path first stored a register's placeholder.
func (p *path) savedAt(register arch.Register) value {
	for i, address := range p.stores.addresses[:p.stores.count] {
		if p.stores.value(i) == (value{entryValue(register), true}) {
			return value{address, true}
		}
	}
	return value{}
}

// compact returns the prologue as the kernel's walker reads a rule, or Ask.
func (p prologue) compact() cfi.Compact {
	rbp := int64(p.saved[slices.Index(calleeSaved[:], x86.RBP)])
	if !p.known || rbp < 0 || rbp%x86.WordSize != 0 || p.depth%x86.WordSize != 0 {
		return cfi.Compact(cfi.Ask)
	}
	kind := cfi.SP
	if p.base == x86.RBP {
		kind = cfi.BP
	}
	if rbp != untouched {
		rbp += x86.WordSize
	}
	return cfi.Pack(kind, int64(p.depth)/x86.WordSize+1, rbp/x86.WordSize)
}

// undo finds the caller, if the stack bears the prologue out.
func (w *x86Walker) undo(p prologue) (caller Registers, ok bool) {
	entry := w.registers.Values[p.base] + uint64(p.depth)
	if !p.known || !w.registers.has(p.base) || entry%x86.StackAlignment != x86.WordSize || entry < w.registers.Values[x86.RSP] {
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
	caller.Set(x86.RIP, pc)
	caller.Set(x86.RSP, entry+x86.WordSize)
	return caller, ok && w.isReturnAddress(pc)
}
