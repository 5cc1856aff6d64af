package session

import (
	"slices"
	"sync/atomic"

	"sonde/bpf/walker"
	"sonde/codegen"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/stacks"
)

// needsUnwindRules reports whether a program would lose events unless the kernel has a file's rules before it runs.
func needsUnwindRules(program *checked.Program) bool {
	return program.Config.Unwind != config.UnwindFP && codegen.DependsOnStacks(program)
}

// exactNeeds adds to a unit's needs whose stacks the kernel must be able to finish.
func (s *stackSupport) exactNeeds(u *Unit) stacks.Needs {
	needs := stackNeeds(u)
	for _, p := range u.plan.Exact {
		needs.Exact = true
		if s.probes.InKernel(p.Kind) && p.Kind != probe.Iter {
			needs.OtherProcesses = needs.OtherProcesses || slices.ContainsFunc(p.Targets, s.seesOtherProcesses) && !codegen.NamesCommand(p)
		} else {
			needs.OwnStacks = true
		}
	}
	return needs
}

// seesOtherProcesses reports whether a probe fires for processes that no flag has chosen.
func (s *stackSupport) seesOtherProcesses(target probe.Target) bool {
	limited := s.tracees.InCgroup() || s.limitedByPID(target)
	return !limited || probes.Unfiltered(target)
}

// A stackFinaliser replaces the provisional identities in some maps. It returns one that still has any, or nil.
type stackFinaliser func([]*plan.Map) (*plan.Map, error)

// makeEarlierExact makes exact the stacks of earlier entries on which a unit depends, also
// those that they have stored already.
func (s *stackSupport) makeEarlierExact(u *Unit, finalise stackFinaliser) (err error) {
	if len(u.plan.Switches)+len(u.plan.Provisional) == 0 {
		return nil
	}
	if len(u.plan.Switches) > 0 && s.units.settings.Unwind == config.UnwindUser && s.units.any((*Unit).Lasts) {
		return diag.Errorf(diag.Span{}, "This depends on the stacks of an earlier entry, which unwind=user keeps from being finished in the kernel").
			Hintf(":detach the live probes first")
	}
	s.service.Sync()
	s.service.AwaitRules()
	var switches []*atomic.Uint64
	defer func() {
		for _, word := range switches {
			if err != nil {
				word.Store(0)
			}
		}
	}()
	for _, place := range u.plan.Switches {
		word, err := s.kernel.words.Word(place)
		if err != nil {
			return err
		}
		word.Store(walker.Exactly)
		switches = append(switches, word)
	}
	m, err := finalise(u.plan.Provisional)
	if err == nil && m != nil {
		err = diag.Errorf(diag.Span{}, "%s has several rows for one stack, which cannot be merged for a probe to look them up", m.Name).
			Hintf("clear(%s), and enter this again", m.Name)
	}
	return err
}
