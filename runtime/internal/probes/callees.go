package probes

// Following a tail call through its callees, whose returns then stand for the function's. That
// slows all their calls, so it is done only within the file that the user has chosen to probe,
// and only along direct jumps, which lead to the same code in every process.

import (
	"debug/elf"
	"slices"

	"sonde/lang/probe"
	"sonde/usym/code"
)

// maxCallees bounds the functions that one tail call is followed through.
const maxCallees = 32

// A calleeTracking has the places for the tail calls of one function that could be followed.
type calleeTracking struct {
	group  uint32
	origin function
	places []place
}

// follow adds the places for one tail call, if it can.
func (t *calleeTracking) follow(exit code.Exit) bool {
	search := calleeSearch{calleeTracking: t}
	if !search.add(exit) {
		return false
	}
	if !slices.ContainsFunc(search.found, place.RunsBlock) { // The callee never returns.
		return true
	}
	t.places = append(t.places, t.origin.at(exit.Address, probe.Breakpoint{Role: probe.TracksToCallee, Group: t.group, Condition: probe.Condition(exit.Condition)}))
	for _, p := range search.found {
		if !slices.Contains(t.places, p) { // Tail calls may meet.
			t.places = append(t.places, p)
		}
	}
	return true
}

type calleeSearch struct {
	*calleeTracking
	seen  []uint64
	found []place
}

// add adds the places of a tail call's callee.
func (s *calleeSearch) add(jump code.Exit) bool {
	f := function{s.origin.binary, jump.Callee}
	switch {
	case f.Name != "", f.Address == 0, f.Type == elf.STT_GNU_IFUNC, f.Address == s.origin.Address, len(s.seen) == maxCallees:
		return false
	case slices.Contains(s.seen, f.Address):
		return true
	}
	s.seen = append(s.seen, f.Address)
	body, err := f.binary.Code().Body(f.Symbol)
	if err != nil || body.Unprobeable || !f.hasProbeableEntry() {
		return false
	}
	entry := f.at(f.entry(), probe.Breakpoint{Role: probe.Idle, Group: s.group, ConfirmsJump: true})
	for _, exit := range body.Exits {
		if f.startsOver(exit) && entry.address != f.Address {
			continue // Go has grown the stack, before its entry.
		}
		at := f.at(exit.Address, probe.Breakpoint{Role: probe.AtReturn, Group: s.group, Condition: probe.Condition(exit.Condition)})
		if exit.TailCall {
			if at.Role = probe.AtNextTailCall; !s.add(exit) {
				return false
			}
		}
		// One program does both, since the kernel promises no order among those of one address.
		if at.location == entry.location {
			entry.Role, entry.Condition = at.Role, at.Condition
		} else {
			s.found = append(s.found, at)
		}
	}
	s.found = append(s.found, entry)
	return true
}
