package probes

// Moving the breakpoints of entries and returns to instructions that the kernel emulates: see code.StandIn.
//
// The breakpoints of one instruction move together or not at all, or their blocks would run out of order, and it would
// still be single-stepped. So what any block needs counts for all, and none moves past another that stays.

import (
	"slices"

	"sonde/bpf/features"
	"sonde/bpf/walker"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/usym/arch"
	"sonde/usym/code"
)

type move struct {
	target   *probe.Target
	standIns []code.StandIn
}

// MoveToEmulated changes the lists, which together have all the uprobes and USDTs of a unit.
func (s *Set) MoveToEmulated(lists []*[]probe.Target, onEntry, onReturn probe.RegisterUse) {
	if len(lists) == 0 || !s.Features.Has(features.EmulatedUprobes) {
		return
	}
	var moves []move
	staying := map[location][]*probe.Target{}
	for _, list := range lists {
		for i := range *list {
			target := &(*list)[i]
			if at := siteOf(*target); at.refusal != nil {
				continue
			} else if standIns := s.standInsOf(target, onEntry, onReturn); standIns != nil {
				moves = append(moves, move{target, standIns})
			} else {
				staying[at.location()] = append(staying[at.location()], target)
			}
		}
	}
	moved := map[*probe.Target][]code.StandIn{}
	for _, m := range moves {
		if !m.passes(staying) {
			moved[m.target] = m.standIns
		}
	}
	for _, list := range lists {
		var targets []probe.Target
		for i, target := range *list {
			if moved[&(*list)[i]] == nil {
				targets = append(targets, target)
			}
			for n, standIn := range moved[&(*list)[i]] {
				target.Breakpoint.Extra = target.Breakpoint.Extra || n > 0
				targets = append(targets, movedTo(target, standIn))
			}
		}
		*list = targets
	}
}

func (s site) location() location {
	address, _ := s.host.Address(s.offset)
	return location{s.host, address}
}

func isKernelReturn(t *probe.Target) bool {
	return t.Kind == probe.Uretprobe && t.Breakpoint.Role == probe.Usual
}

func (s *Set) standInsOf(target *probe.Target, onEntry, onReturn probe.RegisterUse) (found []code.StandIn) {
	at, needs := siteOf(*target), onEntry
	switch b := target.Breakpoint; {
	case at.function == nil || at.host.Foreign:
	case b.Role == probe.AtReturn && b.Group == 0:
		found, needs = at.host.Code().ReturnStandIns(*at.function, at.location().address), onReturn
	case at.isEntry && b.Role != probe.AtReturn && b.Condition.Code == 0:
		if standIn, ok := at.host.Code().EntryStandIn(*at.function, at.location().address); ok {
			found = append(found, standIn)
		}
	}
	for _, standIn := range found {
		// The kernel takes the return address from the top of the stack.
		if !allows(needs, standIn, target.Convention) || standIn.IsCall && !s.Features.Has(features.EmulatedCalls) ||
			isKernelReturn(target) && standIn.Added[arch.Host.Frames.SP] != 0 {
			return nil
		}
	}
	return found
}

func allows(n probe.RegisterUse, s code.StandIn, way probe.Convention) bool {
	host, grown := processor.Host, s.Added[arch.Host.Frames.SP]
	if n.All || s.LostFlags && n.Offsets[host.Offset(host.Flags)] || n.Stack && (s.FromFrame || grown < 0 || grown > walker.MaxCorrection || grown%8 != 0) {
		return false
	}
	for number, name := range arch.Host.Calls.Names {
		isLost, added := s.Lost>>number&1 != 0, s.Added[number]
		if (isLost || added != int64(int32(added))) && (n.Offsets[host.Offset(name)] || name == host.SP) ||
			(isLost || added != 0) && (n.Stack && slices.Contains(arch.Host.Calls.Preserved, arch.Register(number)) || way != probe.C && name == host.Goroutine) {
			return false
		}
	}
	return true
}

// passes reports whether a move would change the order of two breakpoints. At one instruction, entries come before all that belongs to returns.
func (m move) passes(staying map[location][]*probe.Target) bool {
	host := siteOf(*m.target).host
	for _, s := range m.standIns {
		for at := s.Passed.Start; at < s.Passed.End; at++ {
			if staying[location{host, at}] != nil {
				return true
			}
		}
		isBlock := func(t *probe.Target) bool { return t.Kind != probe.Uretprobe && t.Breakpoint.Role == probe.Usual }
		if s.Passed.End == s.Address && slices.ContainsFunc(staying[location{host, s.Address}], isBlock) {
			return true
		}
	}
	return false
}

func movedTo(target probe.Target, s code.StandIn) probe.Target {
	at, b := siteOf(target), &target.Breakpoint
	distance := int64(s.Address - at.location().address)
	at.offset, _ = at.host.Offset(s.Address)
	at.function = nil
	if target.Detail = at; isKernelReturn(&target) {
		b.Shift += distance
		return target
	}
	for number, name := range arch.Host.Calls.Names {
		b.Added[processor.Host.Offset(name)/8] = int32(s.Added[number])
	}
	b.Added[processor.Host.Offset(processor.Host.PC)/8], b.Condition = int32(-distance), probe.Condition(s.Condition)
	b.FromFrame = s.FromFrame
	return target
}
