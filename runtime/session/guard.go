package session

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/codegen/plan"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
)

// prepareNesting makes programs count themselves from now on, if a probe of the unit must not
// run inside one.
func (s *Session) prepareNesting(u *Unit) (err error) {
	for _, program := range u.plan.Programs {
		for _, target := range program.Targets {
			if probes.OnLock(target) && slices.ContainsFunc(s.units, func(other *Unit) bool { return other.lasts && !other.countsItself }) {
				return diag.Errorf(target.Span, "%s could deadlock with the probes that are already attached", target).
					Hintf("detach them, and add them again after this one")
			}
			if s.nesting == nil && s.probes.MustNotNest(target) {
				if s.nesting, err = scope.NewNesting(); err != nil {
					return err
				}
			}
		}
	}
	u.countsItself = s.nesting != nil
	return nil
}

// guarded returns a program's code behind the unit's gate and the run's filter. A pid that is not 0 narrows that.
func (s *Session) guarded(u *Unit, program *plan.Program, pid int) (code asm.Instructions, err error) {
	var idle int32
	if program.Probe.Kind == probe.Tracepoint {
		idle = 1 // With 0 the kernel would hide the event from perf and from other tracers.
	}
	code, target := program.Spec.Instructions, program.Targets[0]
	if target.Kind == probe.Iter && target.Path != "" { // A pinned iterator outlives the gate.
		return code, nil
	}
	if u.countsItself {
		code = s.nesting.Wrap(code, slices.ContainsFunc(program.Targets, s.probes.MustNotNest), idle)
	}
	filter := &s.filter
	switch {
	case target.Kind == probe.Interval || target.Kind == probe.Self || target.Kind == probe.Iter || probes.Unfiltered(target):
		filter = new(scope.Filter)
	case !s.probes.InKernel(target.Kind), target.Kind == probe.Threads: // visitThreads applies the gate and the filter.
		return code, nil
	case target.Breakpoint.Waits:
		filter = filter.Sleepable()
	}
	if slices.ContainsFunc(program.Targets, probes.OnLock) {
		filter, err = filter.WithoutSelf()
	} else if pid != 0 {
		filter, err = filter.Within(pid)
	}
	return u.gate.Guard(code, filter, idle), err
}
