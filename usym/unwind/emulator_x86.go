package unwind

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
)

// An emulator finds the caller of code that has no rules, by working out what the
// code would do from here on. Whatever a function has done to the stack, it
// undoes before it returns, on every path. So the emulator follows paths depth
// first, stepping over calls and tracking the registers, until one returns,
// which uncovers the return address and the saved registers, or reaches code
// that has rules, which then apply.
//
// A jump through a pointer is tried last, as if it fell through. What follows
// is a case of the same switch, or else another function, which returns to
// where a tail call would.
//
// A result counts only if the return address follows a call. A path that runs
// on past a call which never returns, into the next function, is given away by
// the stack's alignment: it is a word off.
type emulator struct {
	pending []path
	visited map[uint64]bool // the targets of jumps
}

const (
	maxInstructions = 4096
	maxPending      = 64
)

// search is the state of one run.
type search struct {
	*emulator
	walker *x86Walker
	gap    gap
	steps  int // those left
	// goal, if not 0, is an address to be reached in place of a return.
	goal uint64
	// tailCall is the caller if nothing but a jump through a pointer leads on.
	tailCall Registers
	// refuted says that a path without such a jump has returned to a bad address.
	refuted bool
}

// runForward returns the caller's registers, or Whole, or NoRules.
func (w *x86Walker) runForward(g gap) (Registers, Outcome) {
	s := search{emulator: &w.emulator, walker: w, gap: g, steps: maxInstructions}
	p := path{Registers: w.registers, process: w.process, called: !w.exact}
	if outcome := s.explore(&p); outcome != NoRules || s.tailCall.Known == 0 || s.refuted {
		return p.Registers, outcome
	}
	return s.tailCall, Stepped
}

// explore tries the paths that branch from p, and leaves in it the one that succeeded.
func (s *search) explore(p *path) Outcome {
	if s.visited == nil {
		s.visited = map[uint64]bool{}
	}
	clear(s.visited)
	s.pending = s.pending[:0]
	for {
		outcome, last := s.follow(p), len(s.pending)-1
		if outcome != NoRules || last < 0 {
			return outcome
		}
		*p, s.pending = s.pending[last], s.pending[:last]
	}
}

// follow runs one path to its end.
func (s *search) follow(p *path) Outcome {
	for ; s.steps > 0; s.steps-- {
		pc := p.Values[x86.RIP]
		code := p.process.Locate(pc)
		switch {
		case !code.Mapped, s.goal != 0 && pc-s.gap.start > s.gap.end-s.gap.start:
			return NoRules
		case pc == s.goal:
			return Stepped
		case s.goal == 0 && !s.gap.holds(pc):
			rule := s.walker.rule(code)
			if rule.HasRules() {
				return s.enterRules(p, rule, code)
			}
			s.gap = gapAround(pc, code, rule)
		}
		inst, ok := s.walker.decode(pc)
		p.Values[x86.RIP] += uint64(inst.Len)
		switch target, direct := x86.Target(&inst, pc); {
		case !ok || inst.Op == x86asm.HLT || inst.Op == x86asm.UD2 || inst.Op == x86asm.INT:
			return NoRules
		case inst.Op == x86asm.RET:
			p.assign(x86.RIP, p.pop())
			return s.accept(p)
		case inst.Op == x86asm.JMP && !direct:
			s.jumpThroughPointer(p)
			return NoRules
		case direct && inst.Op != x86asm.CALL:
			if !s.branch(p, inst.Op, target) {
				return NoRules
			}
			if s.startsThread(p) {
				return Whole
			}
		default:
			p.execute(&inst)
		}
	}
	return NoRules
}

// branch sends a path the likelier way and keeps the other for later. It
// reports whether the path leads anywhere new.
func (s *search) branch(p *path, op x86asm.Op, target uint64) bool {
	first, second := p.Values[x86.RIP], target
	if op == x86asm.JMP || p.takes(op) {
		first, second = second, first
	}
	if op != x86asm.JMP && len(s.pending) < maxPending && s.visit(second) {
		p.Values[x86.RIP] = second
		s.pending = append(s.pending, *p)
	}
	p.Values[x86.RIP] = first
	return s.visit(first)
}

// startsThread recognises the branch of a clone's child, whose landmark may lie within the gap.
func (s *search) startsThread(p *path) bool {
	return s.goal == 0 && !p.called && !p.assumed && p.compared == value{0, true} &&
		s.walker.rule(p.process.Locate(p.Values[x86.RIP])).IsOutermost()
}

func (s *search) visit(address uint64) (isNew bool) {
	isNew, s.visited[address] = !s.visited[address], true
	return isNew
}

func (s *search) jumpThroughPointer(p *path) {
	p.assumed = true
	if p.pushedFromGOT {
		// A lazy PLT has put two words over the return address.
		p.Values[x86.RSP] += 2 * x86.WordSize
	} else if s.goal == 0 && len(s.pending) < maxPending && s.visit(p.Values[x86.RIP]) {
		s.pending = slices.Insert(s.pending, 0, *p)
	}
	if p.assign(x86.RIP, p.pop()); s.tailCall.Known == 0 && s.accept(p) == Stepped {
		s.tailCall = p.Registers
	}
}

func (s *search) enterRules(p *path, rule *cfi.Rule, code Code) Outcome {
	switch {
	case rule.IsOutermost() && !p.called && !p.assumed:
		return Whole
	case rule.IsOutermost() || rule.Form != cfi.Called:
		return NoRules
	}
	var caller Registers
	if s.walker.apply(rule, code, &p.Registers, &caller) != Stepped {
		return NoRules
	}
	// What the path itself pushed is not in the copy of the stack.
	reload := func(register arch.Register, column cfi.Column) {
		if column.How == cfi.AtOffset && rule.Columns[x86.RSP].How == cfi.Same {
			caller.assign(register, p.load(caller.register(x86.RSP).plus(uint64(column.Operand))))
		}
	}
	for register := range arch.Register(x86.NumRegisters) {
		reload(register, rule.Columns[register])
	}
	reload(x86.RIP, rule.Return)
	p.Registers = caller
	return s.accept(p)
}

// accept judges a path that has returned.
func (s *search) accept(p *path) Outcome {
	sp, start := p.Values[x86.RSP], s.walker.registers.Values[x86.RSP]
	// The two are equal in vfork, which keeps its return address in a register.
	above := sp > start || sp == start && s.walker.exact
	if s.goal != 0 || !p.has(x86.RSP) || !above || (p.called || p.assumed) && sp%x86.StackAlignment != 0 || p.assumed && s.refuted {
		return NoRules
	}
	if !p.has(x86.RIP) || !s.walker.isReturnAddress(p.Values[x86.RIP]) {
		s.refuted = s.refuted || !p.assumed
		return NoRules
	}
	return Stepped
}
