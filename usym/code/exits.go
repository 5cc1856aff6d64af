package code

// A function's exits are found by decoding all of it. Its unwind rules tell a jump to another
// function, which needs the stack as it was on entry, from a jump to a part of its own that the
// compiler has moved away. Such parts are decoded in turn.
//
// A breakpoint on what only looks like an instruction corrupts the program, and an exit that is
// overlooked makes a count wrong. So whatever is in doubt is an error: data among the code, a
// call into the function's own middle, or a jump that may be either a switch or a tail call.
// Decoding goes on after an error, since the function's calls and loops are still of use.

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// maxParts bounds the pieces of one function.
const maxParts = 64

// An Exit is a return instruction, or a tail call.
type Exit struct {
	Jump
	TailCall bool
	// Callee has a Name if the loader finds it by one, and an Address if the file has it.
	// It has neither if the jump goes through a pointer.
	Callee elffile.Symbol
}

// A Jump is an instruction that may go on somewhere else than at the next.
type Jump struct {
	Address uint64
	// Condition is 0, or the opcode of the short form of a conditional jump.
	Condition uint8
}

// A Body is the code of one function.
type Body struct {
	// Exits include any jump to the function's own start.
	Exits []Exit
	// Borrows is set if it may jump into the middle of another function, and so have exits that are that one's too.
	Borrows bool
	// Switches is set if it moves to another stack, so that an exit may end some other call.
	Switches bool

	entry uint64
	parts []part
	// jumps has the direct jumps to each address, and calls the call that each return address follows.
	jumps map[uint64][]Jump
	calls map[uint64]uint64
	// These are set if it has a locked compare-and-exchange, and a system call.
	locks, entersKernel bool
	doubt               error
}

type part struct{ start, end uint64 }

func (p part) holds(address uint64) bool { return p.start <= address && address < p.end }

func (b *Body) holds(address uint64) bool {
	return slices.ContainsFunc(b.parts, func(p part) bool { return p.holds(address) })
}

func (b *Body) isInner(address uint64) bool { return address != b.entry && b.holds(address) }

// A Decoder reads the functions of one file. It is for one goroutine.
type Decoder struct {
	file  *elffile.File
	rules *cfi.Table
	stubs *Stubs
	// bodies has those that have been decoded, by address.
	bodies map[uint64]*Body
	// conducts has what BearsUretprobe has found out about functions.
	conducts map[use]conduct
	// symbols has the file's, once a caller without rules has needed them.
	symbols []elffile.Symbol
	// callers has the direct calls of each function, once they are needed.
	callers map[callee][]uint64
}

// NewDecoder reads nothing yet.
func NewDecoder(rules *cfi.Table) *Decoder {
	return &Decoder{file: rules.File(), rules: rules, stubs: NewStubs(rules.File()), bodies: map[uint64]*Body{}, conducts: map[use]conduct{}}
}

// Body decodes a function, whose size may be unknown. After an error it has the parts that were found.
func (d *Decoder) Body(function elffile.Symbol) (*Body, error) {
	body := d.bodies[function.Address]
	if body == nil {
		body = &Body{entry: function.Address, jumps: map[uint64][]Jump{}, calls: map[uint64]uint64{}}
		s := exitSearch{Decoder: d, Body: body, starts: map[uint64]bool{}}
		d.bodies[function.Address], body.doubt = body, s.run(function)
	}
	return body, body.doubt
}

// instructions yields those of each part, up to one that is unknown.
func (d *Decoder) instructions(body *Body) iter.Seq2[uint64, *x86asm.Inst] {
	return func(yield func(uint64, *x86asm.Inst) bool) {
		for _, p := range body.parts {
			text, _ := d.file.ReadAddress(p.start, p.end-p.start) // What cannot be read has no instructions.
			for at, inst := range x86.All(text, p.start) {
				if !yield(at, inst) {
					return
				}
			}
		}
	}
}

type exitSearch struct {
	*Decoder
	*Body
	// starts has where instructions start.
	starts map[uint64]bool
	// referred has the addresses that are called or used as data, and afterEnds those of code that no instruction runs on into.
	referred, afterEnds []uint64
	// pushes is set if it puts anything on the stack.
	pushes bool
	// traced is set if it has neither a size nor rules. Then all that its jumps lead to is taken for a part of it.
	traced bool
}

func (s *exitSearch) run(function elffile.Symbol) (err error) {
	if stub, ok := s.stubs.Find(function.Address); ok {
		s.Exits = []Exit{{Jump{Address: function.Address}, true, stub.Target}}
		return nil
	}
	if function.Size == 0 || function.Size > maxFunction {
		s.traced = !s.hasRules(function.Address)
		err = s.addPart(function.Address)
		s.Borrows = err == nil && (s.traced || s.parts[0].start != function.Address)
	} else {
		s.parts = []part{{function.Address, function.Address + function.Size}}
	}
	for i := 0; i < len(s.parts); i++ {
		err = cmp.Or(err, s.scan(s.parts[i]))
	}
	// The start of a part looks like that of a function, until some other jump leads into it.
	s.Exits = slices.DeleteFunc(s.Exits, func(exit Exit) bool { return s.isInner(exit.Callee.Address) })
	if err != nil {
		return err
	}
	return s.check()
}

func (s *exitSearch) scan(p part) error {
	text, err := s.file.ReadAddress(p.start, p.end-p.start)
	if err != nil {
		return err
	}
	next, tables := p.start, newTableTracker()
	var last x86asm.Op
	for at, inst := range x86.All(text, p.start) {
		next, s.starts[at] = at+uint64(inst.Len), true
		if text[at-p.start] == lockPrefix { // Assembly may jump over it.
			s.starts[at+1], s.locks = true, s.locks || inst.Op == x86asm.CMPXCHG
		}
		if !x86.IsPadding(inst) || last == 0 {
			if last == x86asm.RET || last == x86asm.JMP {
				s.afterEnds = append(s.afterEnds, at)
			}
			last = inst.Op
		}
		if switchesStack(inst) && s.rule(at).CFA.Register != cfi.RBP { // With a frame pointer, it frees a variable-length array.
			s.Switches = true
		}
		s.pushes = s.pushes || inst.Op == x86asm.PUSH || inst.Op == x86asm.SUB && inst.Args[0] == x86asm.RSP
		if address, ok := dataAddress(inst, next); ok {
			s.referred = append(s.referred, address)
		}
		switch target, direct := x86.Target(inst, at); {
		case inst.Op == x86asm.RET:
			s.Exits = append(s.Exits, Exit{Jump: Jump{Address: at}})
		case inst.Op == x86asm.SYSCALL:
			s.entersKernel = true
		case inst.Op == x86asm.CALL:
			if s.calls[next] = at; direct {
				s.referred = append(s.referred, target)
			}
		case direct:
			err = cmp.Or(err, s.jumpTo(target, Jump{at, condition(inst)}))
		case inst.Op == x86asm.JMP:
			err = cmp.Or(err, s.jumpThrough(inst.Args[0], at, next, tables))
		}
		tables.pass(inst, next)
	}
	if next < p.end {
		return fmt.Errorf("the instruction at %#x is unknown", next)
	}
	return cmp.Or(err, s.runOn(p, last))
}

const lockPrefix = 0xf0

// runOn deals with a part whose last instruction may be followed by the next function's first.
func (s *exitSearch) runOn(p part, last x86asm.Op) error {
	switch last {
	case x86asm.RET, x86asm.JMP, x86asm.CALL, x86asm.UD1, x86asm.UD2, x86asm.HLT, x86asm.INT, x86asm.SYSCALL:
		return nil
	}
	if s.holds(p.end) || s.hasFrame(p.end-1) { // With a frame, it is a compiler's end of a path that is never taken.
		return nil
	}
	return fmt.Errorf("the code runs on past its end, at %#x", p.end)
}

// check looks for signs that the instructions are not what they seem.
func (s *exitSearch) check() error {
	for target := range s.jumps {
		if s.holds(target) && !s.starts[target] {
			return fmt.Errorf("a jump leads into the middle of an instruction, at %#x", target)
		}
	}
	if i := slices.IndexFunc(s.referred, s.isInner); i >= 0 {
		return fmt.Errorf("it has data or a routine of its own at %#x", s.referred[i])
	}
	mayKeepFrame := func(exit Exit) bool {
		to := exit.Callee
		return s.pushes && to.Name == "" && to.Address != 0 && to.Address != s.entry && !s.hasRules(exit.Address) && !s.hasRules(to.Address)
	}
	if slices.ContainsFunc(s.Exits, mayKeepFrame) {
		return errors.New("without unwind rules, a jump may be a tail call or lead to a part of its own")
	}
	throughPointer := func(exit Exit) bool { return exit.TailCall && exit.Callee == elffile.Symbol{} }
	if slices.ContainsFunc(s.Exits, throughPointer) && slices.ContainsFunc(s.afterEnds, func(at uint64) bool { return s.jumps[at] == nil }) {
		return errors.New("a jump through a pointer may be a switch or a tail call")
	}
	return nil
}

// dataAddress returns the address that an instruction names relative to the next one.
func dataAddress(inst *x86asm.Inst, next uint64) (uint64, bool) {
	for _, operand := range inst.Args {
		if memory, ok := operand.(x86asm.Mem); ok && memory.Base == x86asm.RIP {
			return next + uint64(int32(memory.Disp)), true // x86asm does not extend the sign.
		}
	}
	return 0, false
}

func condition(jump *x86asm.Inst) uint8 {
	const short, long, kind = 0x70, 0x80, 0x0f
	first, second := uint8(jump.Opcode>>24), uint8(jump.Opcode>>16)
	switch {
	case first&^kind == short:
		return first
	case first == 0x0f && second&^kind == long:
		return short | second&kind
	}
	return 0
}

func (s *exitSearch) jumpTo(target uint64, jump Jump) error {
	if s.jumps[target] = append(s.jumps[target], jump); s.isInner(target) {
		return nil
	}
	exit := Exit{jump, true, elffile.Symbol{Address: target}}
	switch stub, isStub := s.stubs.Find(target); {
	case isStub:
		exit.Callee = stub.Target
	case target != s.entry && (!s.startsFunction(target) || s.traced && !s.hasRules(target)):
		s.Borrows = s.Borrows || !s.hasFrame(jump.Address)
		return s.addPart(target)
	}
	s.Exits = append(s.Exits, exit)
	return nil
}

// jumpThrough tells a switch from a tail call through a pointer.
func (s *exitSearch) jumpThrough(operand x86asm.Arg, at, next uint64, tables *tableTracker) error {
	table, indexed := tables.source(operand)
	cases := table.entries(s.file)
	switch {
	case s.traced:
		return fmt.Errorf("the jump at %#x may lead anywhere", at)
	case slices.ContainsFunc(cases, s.isInner):
		for _, target := range cases {
			if !s.holds(target) && s.file.IsCode(target) {
				s.Borrows = true // The table's length is a guess, so this may be a case of another function's.
				if err := s.addPart(target); err != nil {
					return err
				}
			}
		}
	case table.relative || s.hasFrame(at):
	case indexed && !slices.ContainsFunc(cases, s.startsFunction):
		return fmt.Errorf("the jump at %#x may be a switch or a tail call", at)
	default:
		exit := Exit{Jump: Jump{Address: at}, TailCall: true}
		if slot, ok := operand.(x86asm.Mem); ok && slot.Base == x86asm.RIP {
			exit.Callee, _ = s.stubs.slots().target(next + uint64(int32(slot.Disp)))
		}
		s.Exits = append(s.Exits, exit)
	}
	return nil
}

func (d *Decoder) rule(address uint64) cfi.Rule {
	offset, _ := d.file.Offset(address)
	return d.rules.Rule(offset)
}

func (d *Decoder) hasRules(address uint64) bool {
	rule := d.rule(address)
	return rule.HasRules()
}

// hasFrame reports whether more than the return address is on the stack.
func (d *Decoder) hasFrame(address uint64) bool {
	rule := d.rule(address)
	return rule.HasRules() && (rule.CFA.Computed || rule.CFA.Register != cfi.RSP || rule.CFA.Offset != cfi.WordSize)
}

// startsFunction takes any code without rules for a function.
func (d *Decoder) startsFunction(address uint64) bool {
	offset, _ := d.file.Offset(address)
	start, known := d.rules.Function(offset)
	return d.file.IsCode(address) && (!known || start == offset && !d.hasFrame(address))
}

// addPart adds the code around an address, as far as its unwind rules reach.
func (s *exitSearch) addPart(address uint64) error {
	code, ok := FunctionAt(s.rules, address)
	if !ok && s.traced {
		code.Address, code.Size = address, s.straightRun(address)
	}
	if code.Size == 0 || len(s.parts) == maxParts {
		return fmt.Errorf("the extent of the code at %#x is unknown", address)
	}
	s.parts = append(s.parts, part{code.Address, code.Address + code.Size})
	return nil
}

// straightRun returns the length of the code from an address up to its first end that no branch leads past, or 0.
func (s *exitSearch) straightRun(address uint64) uint64 {
	const maxRun = 64 << 10
	text, _ := s.file.ReadAddress(address, maxRun)
	furthest := address
	for at, inst := range x86.All(text, address) {
		next := at + uint64(inst.Len)
		if target, _ := x86.Target(inst, at); condition(inst) != 0 && target-address < maxRun {
			furthest = max(furthest, target)
		}
		if ends := inst.Op == x86asm.RET || inst.Op == x86asm.JMP || inst.Op == x86asm.HLT || inst.Op == x86asm.UD2; ends && furthest < next || s.holds(next) {
			return next - address
		}
	}
	return 0
}
