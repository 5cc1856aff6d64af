package probes

// The breakpoints for a function's exits. A return instruction gets one. A tail call gets the
// first of these that is possible:
//
//  1. the kernel's uretprobe, set on the jump, if the callee bears one
//  2. a trail through the callee, and through whatever that tail-calls in turn
//  3. the kernel's uretprobe on the jump all the same, which is a risk
//
// Where the exits cannot all be told, or the jump of 3 is conditional, the whole function takes that risk.

import (
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"sonde/lang/probe"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

// maxCallees bounds the functions that one tail call is followed through.
const maxCallees = 32

type trail struct {
	binaries *binaries
	number   uint32
	origin   function
	// visited and places are those of the tail call in hand.
	visited []location
	places  []place
}

// exits returns at least one place. With a risk, some of them may harm the program.
func (t *trail) exits() (places []place, risk error) {
	whole := []place{{location: t.origin.entry()}}
	exits, err := t.origin.binary.Exits().Of(t.origin.Symbol)
	if err != nil {
		return whole, err
	}
	var inCallees []place
	for _, exit := range exits {
		at := place{location: location{t.origin.binary, exit.Address}}
		switch followed, err := t.leave(&at, exit); {
		case err == nil && at.Role == probe.Idle:
		case err == nil:
			places, inCallees = append(places, at), append(inCallees, followed...)
		case code.UsesReturnAddress(t.origin.Name) && len(exits) > 1:
			// glibc's dlopen and its kin jump through a pointer only in a static program that has loaded a second C library.
		case exit.Condition != 0:
			return whole, err
		default:
			places, risk = append(places, at), err
		}
	}
	// Tail calls may meet, and a cold part that was taken for a callee leads back to the function's own exits.
	for _, p := range inCallees {
		if !slices.ContainsFunc(places, func(q place) bool { return q.location == p.location && (q.Role == p.Role || !q.InCallee()) }) {
			places = append(places, p)
		}
	}
	if len(places) == 0 { // It never returns.
		whole[0].Role = probe.Idle
		return whole, nil
	}
	return places, risk
}

// leave gives one of the function's own exits its role, and returns the places that this needs in callees.
func (t *trail) leave(at *place, exit code.Exit) ([]place, error) {
	if !exit.TailCall {
		at.Role = probe.AtReturn
		return nil, nil
	}
	if exit.Callee.Name == "" && exit.Callee.Address == t.origin.Address { // a loop
		at.Role = probe.Idle
		return nil, nil
	}
	t.visited, t.places = nil, nil
	followed, err := t.jump(t.origin, exit)
	switch {
	case err != nil || !followed:
		return nil, err
	case !slices.ContainsFunc(t.places, place.RunsBlock): // The callee never returns.
		at.Role = probe.Idle
		return nil, nil
	}
	at.Breakpoint = probe.Breakpoint{Role: probe.Leaves, Trail: t.number, Condition: exit.Condition}
	return t.places, nil
}

// jump follows a tail call, unless the kernel's uretprobe can be set on it.
func (t *trail) jump(from function, exit code.Exit) (followed bool, err error) {
	callees, err := t.callees(from, exit)
	if err != nil {
		return false, err
	}
	needsTrail := func(callee function) bool { return !callee.bearsUretprobe() }
	if exit.Condition == 0 && !code.UsesReturnAddress(t.origin.Name) && !slices.ContainsFunc(callees, needsTrail) {
		return false, nil
	}
	for _, callee := range callees {
		if err := t.visit(callee); err != nil {
			return false, err
		}
	}
	return true, nil
}

// callees returns each function that the loader may have bound a tail call to.
func (t *trail) callees(from function, exit code.Exit) (callees []function, err error) {
	if exit.Callee.Address != 0 {
		callees = append(callees, function{from.binary, exit.Callee})
	}
	if name := exit.Callee.Name; name != "" {
		for _, other := range t.binaries.linkedWith(t.origin.binary) {
			if other != from.binary {
				callees = append(callees, other.exported(name)...)
			}
		}
		if callees == nil {
			return nil, fmt.Errorf("it may end by jumping to %s, which is in no known library", name)
		}
	}
	if callees == nil {
		return nil, fmt.Errorf("it may end by jumping through a pointer, at %#x of %s", exit.Address, from.binary.Name)
	}
	return callees, nil
}

// visit adds the places of a callee.
func (t *trail) visit(f function) error {
	entry := f.entry()
	switch {
	case entry == t.origin.entry():
		return errors.New("its tail calls may lead back to it")
	case slices.Contains(t.visited, entry):
		return nil
	case len(t.visited) == maxCallees:
		return fmt.Errorf("its tail calls lead through more than %d functions", maxCallees)
	case f.Type == elf.STT_GNU_IFUNC:
		return errors.New("it may end by jumping to an IFUNC")
	}
	t.visited = append(t.visited, entry)
	exits, err := f.binary.Exits().Of(f.Symbol)
	if err != nil {
		return err
	}
	arrival := place{entry, probe.Breakpoint{Role: probe.Idle, Trail: t.number, Arrives: true}}
	for _, exit := range exits {
		if exit.Callee.Address == f.Address && entry.address != f.Address {
			continue // Go starts over once it has grown the stack.
		}
		at := place{location{f.binary, exit.Address}, probe.Breakpoint{Role: probe.AtReturn, Trail: t.number, Condition: exit.Condition}}
		if exit.TailCall {
			followed, err := t.jump(f, exit)
			if err != nil {
				return err
			}
			if at.Role = probe.Usual; followed {
				at.Role = probe.Passes
			}
		}
		// One program does both, since the kernel promises no order among those of one address.
		if at.location == entry && at.Role != probe.Usual {
			arrival.Role = at.Role
		} else {
			t.places = append(t.places, at)
		}
	}
	t.places = append(t.places, arrival)
	return nil
}

// linkedWith returns a file, its libraries, and the other files of the target.
func (b *binaries) linkedWith(binary *Binary) []*Binary {
	if binary.linked != nil {
		return binary.linked
	}
	all := func(*elffile.File) bool { return true }
	files := append([]*elffile.File{binary.File}, binary.View.OpenDependencies(binary.File, libraryPath()...)...)
	if b.PID != 0 {
		files = append(files, b.ofTarget(all)...)
	}
	binary.linked = []*Binary{binary}
	for _, file := range distinct(files)[1:] {
		b.opened, binary.linked = append(b.opened, file), append(binary.linked, b.newBinary(file))
	}
	return binary.linked
}

// exported returns the versions of a function that a file offers to others.
func (b *Binary) exported(name string) (functions []function) {
	symbols, _ := b.Lookup(name) // A file whose symbols cannot be read offers none.
	for _, symbol := range symbols {
		if symbol.IsFunction() && symbol.Bind != elf.STB_LOCAL {
			functions = append(functions, function{b, symbol})
		}
	}
	return functions
}
