package code

// The kernel does the work of a few instructions itself, and single-steps the others, which costs a uprobe many times
// as much. So a breakpoint for an entry goes on the first emulated instruction, and one for a return on the last
// jump of each path. What lies between must be straight code that cannot fault, and that writes no memory which a
// script could be looking at. Its effect on the registers is then undone, or done ahead.

import (
	"slices"

	"sonde/usym/arch"
	"sonde/usym/elffile"
)

const (
	// maxPassed bounds the bytes between an entry and its breakpoint, and maxStandIns the breakpoints for one return.
	maxPassed, maxStandIns = 63, 8
)

// A StandIn is an emulated instruction whose breakpoint serves for another's, if its Condition holds.
type StandIn struct {
	Jump
	IsCall bool
	// Passed is the code that runs between the two, without the stand-in.
	Passed struct{ Start, End uint64 }
	// Effect turns the registers here into those at the other place.
	Effect
}

// An Effect is what some code does to the general registers, by their DWARF numbers.
type Effect struct {
	Added [arch.MaxRegisters]int64
	// Lost has a bit for each that changes in another way.
	Lost      uint64
	LostFlags bool
	// FromFrame is set if what is added to the stack pointer counts from the frame pointer instead.
	FromFrame bool
}

// An emulation is what sonde knows of one processor's. Without it, no breakpoint is moved.
type emulation interface {
	// isEmulated is about the first instruction of text.
	isEmulated(text []byte) bool
	// pass adds the effect of the first instruction, and reports whether a breakpoint may be moved past it.
	// Instructions come last first, except on entry. Only on entry may it write memory, and only below the stack pointer that the function was entered with.
	pass(effect *Effect, text []byte, onEntry bool) bool
}

func (d *Decoder) textAt(address uint64) []byte {
	text, _ := d.file.ReadAddress(address, maxPassed+maxInstruction) // What cannot be read is not emulated.
	return text
}

// EntryStandIn returns one for an address that runs once in each call, before the function has done anything else.
func (d *Decoder) EntryStandIn(function elffile.Symbol, entry uint64) (s StandIn, ok bool) {
	set, known := d.instructionSet.(emulation)
	text := d.textAt(entry)
	if !known || set.isEmulated(text) {
		return s, false
	}
	for in := range d.decode(text, entry) {
		rest := text[in.at-entry:]
		if ok = set.isEmulated(rest); ok {
			s.Address, s.IsCall = in.at, in.op == opCall
		}
		if ok || in.next-entry > maxPassed || !set.pass(&s.Effect, rest, true) {
			break
		}
	}
	if !ok {
		return s, false
	}
	s.Passed.Start, s.Passed.End = entry, s.Address
	for i := range s.Added {
		s.Added[i] = -s.Added[i]
	}
	body, err := d.Body(function)
	if err != nil || !body.parts[0].holds(s.Address) || body.isBlind && s.Added[d.Frames.SP] != 0 || body.Borrows || d.mayComeBack(body) {
		return s, false
	}
	for at := entry + 1; at <= s.Address; at++ {
		if body.jumps[at] != nil || slices.Contains(body.cases, at) {
			return s, false
		}
	}
	return s, !d.isJumpedInto(body, entry+1, s.Address+1)
}

// ReturnStandIns returns some for a return instruction, of which just one is taken before each time that it runs, or nil.
func (d *Decoder) ReturnStandIns(function elffile.Symbol, exit uint64) (found []StandIn) {
	set, known := d.instructionSet.(emulation)
	body, err := d.Body(function)
	if !known || err != nil || body.isBlind || d.mayComeBack(body) {
		return nil
	}
	flow := d.flowOf(body)
	last, isInstruction := flow.index[exit]
	if !isInstruction || flow.code[last].op != opReturn {
		return nil
	}
	var effect Effect
	for i := last; ; i-- {
		at := flow.code[i].at
		if i == 0 || at == body.entry || flow.code[i-1].next != at || slices.Contains(body.cases, at) {
			return nil
		}
		add := func(jump Jump) {
			found = append(found, StandIn{Jump: jump, Passed: struct{ Start, End uint64 }{at, exit + 1}, Effect: effect})
		}
		for _, jump := range body.jumps[at] {
			add(jump)
		}
		before := &flow.code[i-1]
		if before.op == opBranch {
			add(Jump{before.at, Condition{Code: before.condition.Code ^ 1}})
			break
		}
		if before.op.leaves() || before.op == opHalt {
			// Code that nothing is known to lead to may be where an exception lands.
			first := i + slices.IndexFunc(flow.code[i:], func(in step) bool { return in.op != opNop || body.jumps[in.at] != nil })
			if body.jumps[flow.code[first].at] == nil {
				return nil
			}
			break
		}
		if !set.pass(&effect, d.textAt(before.at), false) {
			return nil
		}
	}
	// A jump in a loop would cost a trap at each turn.
	if len(found) > maxStandIns || slices.ContainsFunc(found, func(s StandIn) bool { return !set.isEmulated(d.textAt(s.Address)) || flow.isInLoop(s.Address) }) {
		return nil
	}
	return found
}

// mayComeBack reports whether what looks like a tail call leads to a part of the function that has no frame, and from there back into it.
func (d *Decoder) mayComeBack(body *Body) bool {
	return slices.ContainsFunc(body.Exits, func(exit Exit) bool {
		if !exit.TailCall || exit.Callee.Name != "" || exit.Callee.Address == 0 || exit.Callee.Address == body.entry {
			return false
		}
		callee, err := d.Body(exit.Callee)
		return err != nil || callee.holds(body.entry)
	})
}

// A flow is the instructions of a function, and the ways between them.
type flow struct {
	code  []step
	index map[uint64]int
	cases []uint64
}

// A step is what a flow keeps of an instruction.
type step struct {
	at, next, target uint64
	op               op
	direct           bool
	condition        Condition
}

func (d *Decoder) flowOf(body *Body) flow {
	f := flow{index: map[uint64]int{}, cases: body.cases}
	for in := range d.instructions(body) {
		f.index[in.at], f.code = len(f.code), append(f.code, step{in.at, in.next, in.target, in.op, in.direct, in.condition})
	}
	return f
}

func (f flow) isInLoop(address uint64) bool {
	seen, waiting := map[uint64]bool{}, []uint64{address}
	for len(waiting) > 0 && !seen[address] {
		i, isOwn := f.index[waiting[0]]
		if waiting = waiting[1:]; !isOwn {
			continue
		}
		var following []uint64
		in := &f.code[i]
		if !in.op.leaves() && in.op != opHalt {
			following = append(following, in.next)
		}
		if in.direct && in.op != opCall {
			following = append(following, in.target)
		} else if in.op == opJump {
			following = f.cases
		}
		for _, at := range following {
			if !seen[at] {
				seen[at], waiting = true, append(waiting, at)
			}
		}
	}
	return seen[address]
}
