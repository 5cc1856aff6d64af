package session

import (
	"slices"
	"sync/atomic"

	"sonde/bpf/walker"
	"sonde/codegen"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/stacks"
)

// withExactness adds to a unit's needs whose stacks the kernel must be able to finish.
func (s *Session) withExactness(u *Unit) stacks.Needs {
	needs := u.needs()
	for _, p := range u.plan.Exact {
		needs.Exact = true
		if s.probes.InKernel(p.Kind) && p.Kind != probe.Iter {
			needs.Strangers = needs.Strangers || slices.ContainsFunc(p.Targets, s.seesStrangers) && !codegen.NamesCommand(p)
		} else {
			needs.OwnStacks = true
		}
	}
	return needs
}

// seesStrangers reports whether a probe fires for processes that no flag has chosen.
func (s *Session) seesStrangers(target probe.Target) bool {
	limited := s.cgroup != "" || s.pid != 0 && (s.child == nil || s.OnlyCommand || s.Follow || probes.BinaryOf(target) != nil)
	return !limited || probes.Unfiltered(target)
}

// settleEarlier makes exact the stacks of earlier entries on which a unit depends. It fails if
// they have left provisional ones where the unit would look.
func (s *Session) settleEarlier(u *Unit) (err error) {
	if len(u.plan.Switches)+len(u.plan.Unsettled) == 0 {
		return nil
	}
	s.stacks.AwaitRules()
	var switches []*atomic.Uint64
	defer func() {
		for _, word := range switches {
			if err != nil {
				word.Store(0)
			}
		}
	}()
	for _, place := range u.plan.Switches {
		word, err := s.words.Word(place)
		if err != nil {
			return err
		}
		word.Store(walker.Exactly)
		switches = append(switches, word)
	}
	if err := s.words.Wait(); err != nil {
		return err
	}
	for _, m := range u.plan.Unsettled {
		if count, err := s.printer.Provisional(m); err != nil {
			return err
		} else if count > 0 {
			return diag.Errorf(diag.Span{}, "%d stacks in %s were finished outside the kernel, so a probe cannot compare, measure or look them up", count, m.Name).
				Hintf("clear(%s), and enter this again", m.Name)
		}
	}
	return nil
}
