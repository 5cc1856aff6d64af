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
	"debug/elf"
	"errors"
	"fmt"
	"iter"
	"slices"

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
	Address   uint64
	Condition Condition
}

// A Condition says when a jump is taken. The zero value is for always.
type Condition struct {
	// Code is the processor's own.
	Code uint8
	// Register is the one that is tested, by its name in pt_regs. It is empty for the flags.
	Register string
}

// A Body is the code of one function.
type Body struct {
	// Exits include any jump to the function's own start.
	Exits []Exit
	// Borrows is set if it may jump into the middle of another function, and so have exits that are that one's too.
	Borrows bool
	// Switches is set if it moves to another stack, so that an exit may end some other call.
	Switches bool
	// Unprobeable is set if the kernel refuses a breakpoint on one of its exits, as on a return that authenticates its address.
	Unprobeable bool

	entry uint64
	parts []part
	// jumps has the direct jumps to each address, and calls the call that each return address follows.
	jumps map[uint64][]Jump
	calls map[uint64]uint64
	// cases are where its switches may lead, and the labels whose addresses it takes. isBlind is set if one of them has a table that was not found.
	cases   []uint64
	isBlind bool
	// These are set if it has a locked compare-and-exchange, and a system call.
	locks, entersKernel bool
	err                 error
}

func newBody(entry uint64) *Body {
	return &Body{entry: entry, jumps: map[uint64][]Jump{}, calls: map[uint64]uint64{}}
}

// record takes in an instruction, if it is a call or a direct jump.
func (b *Body) record(in *instruction) {
	if in.op == opCall {
		b.calls[in.next] = in.at
	} else if in.direct {
		b.jumps[in.target] = append(b.jumps[in.target], Jump{in.at, in.condition})
	}
}

type part struct{ start, end uint64 }

func (p part) holds(address uint64) bool { return p.start <= address && address < p.end }

func (b *Body) holds(address uint64) bool {
	return slices.ContainsFunc(b.parts, func(p part) bool { return p.holds(address) })
}

func (b *Body) isInner(address uint64) bool { return address != b.entry && b.holds(address) }

// A Decoder reads the functions of one file. It is for one goroutine.
type Decoder struct {
	processor
	file  *elffile.File
	rules *cfi.Table
	stubs *Stubs
	// bodies has those that have been decoded, by address.
	bodies map[uint64]*Body
	// summaries has what BearsUretprobe has found out about functions.
	summaries map[summaryKey]summary
	// glibcPrivate has the imports that only glibc's own files provide, once they are needed.
	glibcPrivate map[string]bool
	// symbols has the file's, once a caller without rules has needed them.
	symbols []elffile.Symbol
	// callers has the direct calls of each function, once they are needed.
	callers map[callee][]uint64
}

// NewDecoder reads nothing yet.
func NewDecoder(rules *cfi.Table) *Decoder {
	f := rules.File()
	return &Decoder{processor: processorOf(f), file: f, rules: rules, stubs: NewStubs(f), bodies: map[uint64]*Body{}, summaries: map[summaryKey]summary{}}
}

// Body decodes a function, whose size may be unknown. After an error it has the parts that were found.
func (d *Decoder) Body(function elffile.Symbol) (*Body, error) {
	body := d.bodies[function.Address]
	if body == nil {
		body = newBody(function.Address)
		s := exitSearch{Decoder: d, Body: body, starts: map[uint64]bool{}}
		d.bodies[function.Address], body.err = body, s.run(function)
	}
	return body, body.err
}

// instructions yields those of each part, up to one that is unknown.
func (d *Decoder) instructions(body *Body) iter.Seq[*instruction] {
	return func(yield func(*instruction) bool) {
		for _, p := range body.parts {
			text, _ := d.file.ReadAddress(p.start, p.end-p.start) // What cannot be read has no instructions.
			for in := range d.decodePart(text, p) {
				if !yield(in) {
					return
				}
			}
		}
	}
}

// decodePart sees through the calls and jumps that leave it.
func (d *Decoder) decodePart(text []byte, p part) iter.Seq[*instruction] {
	return func(yield func(*instruction) bool) {
		for in := range d.decode(text, p.start) {
			if in.direct && !p.holds(in.target) {
				d.seeThrough(d.file, in)
			}
			if !yield(in) {
				return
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
	// inEpilogue is set from the restoring of the link register up to the next exit. Up to clang 14, the rules do not show that.
	inEpilogue bool
	// unbounded is set if it has neither a size nor rules. Then all that its jumps lead to is taken for a part of it.
	unbounded bool
}

func (s *exitSearch) run(function elffile.Symbol) (err error) {
	if stub, ok := s.stubs.Find(function.Address); ok {
		s.Exits = []Exit{{Jump{Address: function.Address}, true, stub.Target}}
		return nil
	}
	if function.Size == 0 || function.Size > maxFunction {
		s.unbounded = !s.hasRules(function.Address)
		err = s.addPart(function.Address)
		s.Borrows = err == nil && (s.unbounded || s.parts[0].start != function.Address)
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
	next, last := p.start, opOther
	for in := range s.decodePart(text, p) {
		next, s.starts[in.at] = in.next, !in.isData
		exits := len(s.Exits)
		if in.prefix > 0 {
			s.starts[in.at+in.prefix] = true
		}
		if !in.padding || in.at == p.start {
			if last.leaves() {
				s.afterEnds = append(s.afterEnds, in.at)
			}
			last = in.op
		}
		if in.switchesStack && s.rule(in.at).CFA.Register != s.Frames.FP { // With a frame pointer, it frees a variable-length array.
			s.Switches = true
		}
		s.locks, s.pushes = s.locks || in.locks, s.pushes || in.growsStack
		if in.hasData {
			s.referred = append(s.referred, in.data)
		}
		if in.immediate && p.holds(uint64(in.constant)) && s.file.Type == elf.ET_EXEC {
			s.cases = append(s.cases, uint64(in.constant))
		}
		switch s.record(in); {
		case in.op == opReturn:
			s.Exits = append(s.Exits, Exit{Jump: Jump{Address: in.at}})
		case in.op == opSyscall:
			s.entersKernel = true
		case in.direct && in.op == opCall:
			s.referred = append(s.referred, in.target)
		case in.direct:
			err = cmp.Or(err, s.jumpTo(in.target, Jump{in.at, in.condition}))
		case in.op == opJump:
			err = cmp.Or(err, s.jumpThrough(in))
		}
		s.inEpilogue = in.restoresLink || s.inEpilogue && !in.op.leaves() && in.op != opCall
		if len(s.Exits) > exits && !s.bearsUprobe(text[in.at-p.start:]) {
			s.Unprobeable = true
		}
	}
	if next < p.end {
		return fmt.Errorf("the instruction at %#x is unknown", next)
	}
	return cmp.Or(err, s.runOn(p, last))
}

// runOn deals with a part whose last instruction may be followed by the next function's first.
func (s *exitSearch) runOn(p part, last op) error {
	switch last {
	case opReturn, opJump, opCall, opSyscall, opTrap, opHalt:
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

func (s *exitSearch) jumpTo(target uint64, jump Jump) error {
	if s.isInner(target) {
		return nil
	}
	exit := Exit{jump, true, elffile.Symbol{Address: target}}
	switch stub, isStub := s.stubs.Find(target); {
	case isStub:
		exit.Callee = stub.Target
	case target != s.entry && (!s.startsFunction(target) || s.unbounded && !s.hasRules(target)):
		s.Borrows = s.Borrows || !s.hasFrame(jump.Address)
		return s.addPart(target)
	}
	s.Exits = append(s.Exits, exit)
	return nil
}

// jumpThrough tells a switch from a tail call through a pointer.
func (s *exitSearch) jumpThrough(jump *instruction) error {
	at, cases := jump.at, jump.table.entries(s.file)
	switch {
	case s.unbounded:
		return fmt.Errorf("the jump at %#x may lead anywhere", at)
	case slices.ContainsFunc(cases, s.isInner):
		s.cases = append(s.cases, cases...)
		for _, target := range cases {
			if !s.holds(target) && s.file.IsCode(target) {
				s.Borrows = true // The table's length is a guess, so this may be a case of another function's.
				if err := s.addPart(target); err != nil {
					return err
				}
			}
		}
	case jump.table.relative || s.hasFrame(at) && !s.inEpilogue:
		s.isBlind = true
	case jump.indexed && !slices.ContainsFunc(cases, s.startsFunction):
		return fmt.Errorf("the jump at %#x may be a switch or a tail call", at)
	default:
		s.Exits = append(s.Exits, Exit{Jump{Address: at}, true, s.stubs.through(jump)})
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

// hasFrame reports whether the function has put anything on the stack.
func (d *Decoder) hasFrame(address uint64) bool {
	rule := d.rule(address)
	return rule.HasRules() && !d.isAsOnEntry(rule.CFA)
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
	if !ok && s.unbounded {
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
	for in := range s.decode(text, address) {
		if in.condition.Code != 0 && in.target-address < maxRun {
			furthest = max(furthest, in.target)
		}
		if (in.op.leaves() || in.op == opHalt) && furthest < in.next || s.holds(in.next) {
			return in.next - address
		}
	}
	return 0
}
