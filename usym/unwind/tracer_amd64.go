package unwind

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/cfi"
	"sonde/usym/internal/insn"
)

// A tracer finds the caller of code that has no rules, by working out what the
// code would do from here on. Whatever a function has done to the stack, it
// undoes before it returns, on every path. So the tracer follows paths depth
// first, stepping over calls and tracking the registers, until one of them
//   - returns, which uncovers the return address and the saved registers;
//   - reaches code that has rules, which then apply; or
//   - as a last resort, jumps through a pointer, which may be a tail call.
//
// A result counts only if the return address follows a call. A path that runs
// on past a call which never returns, into the next function, is given away by
// the stack's alignment: it is a word off.
type tracer struct {
	pending []path
	visited map[uint64]bool // the targets of jumps

	// A window on the file whose code was last read.
	table  *cfi.Table
	offset uint64
	window []byte
	buffer [512]byte
}

const (
	maxInstructions = 4096
	maxPending      = 64
	stackAlignment  = 16
)

// trace returns the caller's registers, or Whole, or NoRules.
func (t *tracer) trace(w *Walker, g gap) (Registers, Outcome) {
	if t.visited == nil {
		t.visited = map[uint64]bool{}
	}
	clear(t.visited)
	t.pending = append(t.pending[:0], path{Registers: w.registers, process: w.process, called: !w.exact})
	search := search{tracer: t, walker: w, gap: g, budget: maxInstructions}
	for len(t.pending) > 0 {
		p := t.pending[len(t.pending)-1]
		t.pending = t.pending[:len(t.pending)-1]
		if caller, outcome := search.follow(&p); outcome != NoRules {
			return caller, outcome
		}
	}
	if search.tailCall.Known == 0 {
		return Registers{}, NoRules
	}
	return search.tailCall, stepped
}

// search is the state of one trace.
type search struct {
	*tracer
	walker   *Walker
	gap      gap
	budget   int
	tailCall Registers // the caller, if the first plausible indirect jump is a tail call
}

// follow runs one path to its end.
func (s *search) follow(p *path) (Registers, Outcome) {
	for ; s.budget > 0 && p.has(cfi.RSP); s.budget-- {
		pc := p.Values[cfi.RIP]
		code := p.process.Locate(pc)
		if code.Table == nil {
			break
		}
		if !s.gap.holds(pc) {
			rule := s.walker.rule(code)
			if rule.HasRules() {
				return s.enterRules(p, rule, code)
			}
			s.gap = gapAround(pc, code, rule)
		}
		inst, ok := s.decode(code)
		if !ok {
			break
		}
		p.Values[cfi.RIP] += uint64(inst.Len)
		target, direct := insn.Target(&inst, pc)
		switch {
		case inst.Op == x86asm.RET:
			return s.returnFrom(p)
		case inst.Op == x86asm.HLT || inst.Op == x86asm.UD2 || inst.Op == x86asm.INT:
			return Registers{}, NoRules
		case inst.Op == x86asm.JMP && !direct:
			s.noteTailCall(p)
			return Registers{}, NoRules
		case direct && inst.Op != x86asm.CALL:
			if !s.branch(p, inst.Op, target) {
				return Registers{}, NoRules
			}
		default:
			p.execute(&inst)
		}
	}
	return Registers{}, NoRules
}

// branch sends a path the likelier way and keeps the other for later. It
// reports whether the path leads anywhere new.
func (s *search) branch(p *path, op x86asm.Op, target uint64) bool {
	first, second := p.Values[cfi.RIP], target
	if op == x86asm.JMP || p.takes(op) {
		first, second = second, first
	}
	if op != x86asm.JMP && len(s.pending) < maxPending && s.visit(second) {
		s.pending = append(s.pending, *p)
		s.pending[len(s.pending)-1].Values[cfi.RIP] = second
	}
	p.Values[cfi.RIP] = first
	return s.visit(first)
}

func (s *search) visit(address uint64) (isNew bool) {
	isNew, s.visited[address] = !s.visited[address], true
	return isNew
}

func (s *search) returnFrom(p *path) (Registers, Outcome) {
	p.assign(cfi.RIP, p.pop())
	return s.accept(p, p.Registers)
}

func (s *search) noteTailCall(p *path) {
	if p.pushedFromGOT { // a lazy PLT has put two words over the return address
		p.Values[cfi.RSP] += 2 * cfi.WordSize
	}
	// The jump may as well be a switch within a frame, so insist on the alignment.
	p.called = true
	if caller, outcome := s.returnFrom(p); outcome == stepped && s.tailCall.Known == 0 {
		s.tailCall = caller
	}
}

func (s *search) enterRules(p *path, rule *cfi.Rule, code Code) (Registers, Outcome) {
	switch {
	case rule.IsOutermost() && !p.called:
		return Registers{}, Whole
	case rule.IsOutermost() || rule.Form != cfi.Called:
		return Registers{}, NoRules
	}
	caller, outcome := s.walker.apply(rule, code, &p.Registers)
	if outcome != stepped {
		return Registers{}, NoRules
	}
	// What the path itself pushed is not in the copy of the stack.
	for register, column := range rule.Columns {
		if column.How == cfi.AtOffset && rule.Columns[cfi.RSP].How == cfi.Same {
			caller.assign(cfi.Register(register), p.load(caller.register(cfi.RSP).plus(uint64(column.Operand))))
		}
	}
	return s.accept(p, caller)
}

func (s *search) accept(p *path, caller Registers) (Registers, Outcome) {
	pc, known := caller.get(cfi.RIP)
	sp := caller.Values[cfi.RSP]
	// The two are equal in vfork, which keeps its return address in a register.
	above := sp > s.walker.registers.Values[cfi.RSP] || sp == s.walker.registers.Values[cfi.RSP] && s.walker.exact
	if !known || !above || p.called && sp%stackAlignment != 0 || !s.walker.isReturnAddress(pc) {
		return Registers{}, NoRules
	}
	return caller, stepped
}

// decode returns the instruction at a place in a file.
func (t *tracer) decode(code Code) (x86asm.Inst, bool) {
	const lookBehind = 8 // callBefore tries several starts
	if code.Table != t.table || code.Offset < t.offset || code.Offset-t.offset > uint64(len(t.buffer)-insn.MaxLen) {
		t.table, t.offset = code.Table, code.Offset-min(code.Offset, lookBehind)
		n, _ := code.Table.File().ReadAt(t.buffer[:], int64(t.offset))
		t.window = t.buffer[:n]
	}
	return insn.Decode(t.window[min(code.Offset-t.offset, uint64(len(t.window))):])
}
