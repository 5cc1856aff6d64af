package probes

// Which breakpoints stand for a function's entry and for its return: see probe.Breakpoint.
//
// An entry is one breakpoint, and one on each jump back to it, so that a loop is no call.
//
// A return is the kernel's uretprobe only where code.BearsUretprobe shows that to be harmless.
// Elsewhere each exit gets the first of these that is possible:
//
//  1. a breakpoint on the return instruction
//  2. tracking the call through the callee of a tail call, and through whatever that tail-calls in turn (callees.go)
//  3. tracking it back to the caller (callers.go)
//
// Where the exits cannot be told or probed, or other calls end at them too, tracking starts at the entry.

import (
	"fmt"
	"slices"

	"sonde/bpf/features"
	"sonde/lang/probe"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

// expandEnd returns the targets for a function's entry or its return. They have the
// function's address, wherever they are attached.
func (u uprobe) expandEnd(binary *Binary, point probe.AttachPoint, symbol elffile.Symbol) ([]probe.Target, error) {
	target, err := placed(binary, point, symbol.Name, symbol.Address)
	if err != nil {
		return nil, err
	}
	switch f := (function{binary, symbol}); {
	case !u.onReturn:
		return f.targets(target, u.entryOf(f)), nil
	case !f.isGo() && !code.IsCalled(binary.Rules(), symbol):
		return nil, fmt.Errorf("%s is not entered by a call, so it has no return", f.Name)
	case !f.isGo() && binary.Code().BearsUretprobe(symbol) && u.Features.Has(features.Uretprobes):
		return f.targets(target, []place{f.at(f.Address, probe.Breakpoint{})}), nil
	case u.Suspended() && !Unfiltered(target):
		return f.targets(target, u.returnsOf(f)), nil
	default:
		return f.targets(target, u.afterEntry(f, u.returnsOf(f))), nil
	}
}

// A function is one in some file. Its name and size may be unknown.
type function struct {
	binary *Binary
	elffile.Symbol
}

type location struct {
	binary  *Binary
	address uint64
}

// A place is one of the breakpoints that make up a probe.
type place struct {
	location
	probe.Breakpoint
	// isTemplate is set if it is only there for its program, which later places will use.
	isTemplate bool
}

func (f function) isGo() bool { return f.binary.Go().Holds(f.Address) }

func (f function) at(address uint64, b probe.Breakpoint) place {
	return place{location: location{f.binary, address}, Breakpoint: b}
}

// entry returns the first address that runs once for each call.
func (f function) entry() uint64 {
	if f.isGo() {
		return f.binary.Go().Entry(f.Address)
	}
	return f.Address
}

func (f function) hasProbeableEntry() bool {
	_, err := code.Breakpoint(f.binary.Rules(), f.entry())
	return err == nil
}

// newGroup returns a number for breakpoints that work together.
func (s *Set) newGroup() uint32 {
	s.groups++
	return s.groups
}

func (u uprobe) entryOf(f function) []place {
	places := []place{f.at(f.entry(), probe.Breakpoint{})}
	for _, loop := range f.binary.Code().Loops(f.Symbol, f.entry()) {
		if places[0].Group == 0 {
			places[0].Group = u.newGroup()
		}
		places = append(places, f.at(loop.Address, probe.Breakpoint{Role: probe.TracksToCallee, Group: places[0].Group, Condition: probe.Condition(loop.Condition)}))
	}
	return places
}

// returnsOf returns at least one place.
func (u uprobe) returnsOf(f function) (places []place) {
	body, err := f.binary.Code().Body(f.Symbol)
	leaves := func(exit code.Exit) bool { return exit.TailCall && !f.startsOver(exit) }
	switch shared := err == nil && !f.isGo() && (body.Borrows || f.binary.Code().IsBorrowed(body)); {
	case err != nil, body.Unprobeable, body.Switches && !f.isGo(), shared && slices.ContainsFunc(body.Exits, leaves):
		return u.fromEntry(f)
	case shared:
		group := u.newGroup()
		places = []place{f.at(f.entry(), probe.Breakpoint{Role: probe.TracksToCallee, Group: group})}
		for _, exit := range body.Exits {
			if !exit.TailCall {
				places = append(places, f.at(exit.Address, probe.Breakpoint{Role: probe.AtReturn, Group: group}))
			}
		}
		return places
	}
	callees := calleeTracking{group: u.newGroup(), origin: f}
	var unfollowed []code.Jump
	for _, exit := range body.Exits {
		switch {
		case !exit.TailCall:
			places = append(places, f.at(exit.Address, probe.Breakpoint{Role: probe.AtReturn}))
		case leaves(exit) && !callees.follow(exit):
			unfollowed = append(unfollowed, exit.Jump)
		}
	}
	// A cold part that was taken for a callee leads back to the function's own exits.
	own := slices.Clip(places)
	for _, p := range callees.places {
		if p.ConfirmsJump || !slices.ContainsFunc(own, func(q place) bool { return q.location == p.location }) {
			places = append(places, p)
		}
	}
	if unfollowed != nil {
		places = append(places, u.toCallers(f, unfollowed)...)
	}
	if places == nil { // It never returns.
		return []place{f.at(f.entry(), probe.Breakpoint{Role: probe.Idle})}
	}
	return places
}

// fromEntry returns the places that track a call from the function's entry to its callers.
func (u uprobe) fromEntry(f function) []place {
	places := u.toCallers(f, []code.Jump{{Address: f.entry()}})
	// A loop ends the tracking, which the entry then starts anew. Otherwise each turn would add a return.
	for _, loop := range f.binary.Code().Loops(f.Symbol, f.entry()) {
		places = append(places, f.at(loop.Address, probe.Breakpoint{Role: probe.Idle, Group: places[0].Group, ConfirmsJump: true, Condition: probe.Condition(loop.Condition)}))
	}
	return places
}

// startsOver holds for a loop, and in Go for the jump back once the stack has grown.
func (f function) startsOver(exit code.Exit) bool {
	return exit.Callee.Name == "" && exit.Callee.Address == f.Address
}

// afterEntry leaves out the returns of calls that are already under way, as the kernel's uretprobe does.
func (u uprobe) afterEntry(f function, places []place) []place {
	if _, err := u.Types.Offset("task_struct", "start_time"); err != nil || !f.hasProbeableEntry() {
		return places
	}
	needed := false
	for i := range places {
		p := &places[i]
		p.NeedsEntry = !p.LiesElsewhere() && p.address != f.entry()
		needed = needed || p.NeedsEntry
	}
	if needed {
		places = append(places, f.at(f.entry(), probe.Breakpoint{Role: probe.Enters}))
	}
	return places
}

// targets returns a copy of the function's target for each place.
func (f function) targets(target probe.Target, places []place) []probe.Target {
	targets := make([]probe.Target, len(places))
	for i, p := range places {
		if p.Extra = i > 0; !p.LiesElsewhere() {
			p.Shift = int64(p.address - f.Address)
		}
		if targets[i] = p.of(target); !p.LiesElsewhere() {
			detail := siteOf(targets[i])
			detail.function, detail.isEntry = &f.Symbol, p.address == f.entry()
			targets[i].Detail = detail
		}
	}
	return targets
}

// of returns a target moved to the place.
func (p place) of(target probe.Target) probe.Target {
	detail := siteOf(target)
	detail.host, detail.function, detail.refusal = p.binary, nil, nil
	detail.offset, _ = p.binary.Offset(p.address)
	if p.isTemplate {
		detail.refusal = errTemplate
	}
	target.Breakpoint, target.Detail = p.Breakpoint, detail
	return target
}
