package session

import (
	"slices"
	"sync/atomic"

	"sonde/bpf/walker"
	"sonde/codegen"
	"sonde/lang/config"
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

// settleEarlier makes exact the stacks of earlier entries on which a unit depends, also
// those that they have stored already.
func (s *Session) settleEarlier(u *Unit) (err error) {
	if len(u.plan.Switches)+len(u.plan.Unsettled) == 0 {
		return nil
	}
	if len(u.plan.Switches) > 0 && s.settings.Unwind == config.UnwindUser && slices.ContainsFunc(s.units, (*Unit).Lasts) {
		return diag.Errorf(diag.Span{}, "This depends on the stacks of an earlier entry, which unwind=user keeps from being finished in the kernel").
			Hintf(":detach the live probes first")
	}
	s.stacks.Sync()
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
	m, err := s.printer.Finalise(u.plan.Unsettled)
	if err == nil && m != nil {
		err = diag.Errorf(diag.Span{}, "%s has several rows for one stack, which cannot be merged for a probe to look them up", m.Name).
			Hintf("clear(%s), and enter this again", m.Name)
	}
	return err
}
