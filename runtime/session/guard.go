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
func (a *attacher) prepareNesting(u *Unit) (err error) {
	for _, program := range u.plan.Programs {
		for _, target := range program.Targets {
			if probes.OnLock(target) && a.units.any(func(other *Unit) bool { return other.lasts && !other.tracksNesting }) {
				return diag.Errorf(target.Span, "%s could deadlock with the probes that are already attached", target).
					Hintf("detach them, and add them again after this one")
			}
			if a.nesting == nil && a.probes.MustNotNest(target) {
				if a.nesting, err = scope.NewNesting(); err != nil {
					return err
				}
			}
		}
	}
	u.tracksNesting = a.nesting != nil
	return nil
}

// reportNested reports the runs that sonde itself left out.
func (a *attacher) reportNested() error {
	if a.nesting == nil {
		return nil
	}
	skipped, err := a.nesting.Skipped()
	if skipped > 0 {
		a.log.Warnf("Skipped %d runs of probes that fired inside sonde's own programs, where they could have stopped the machine", skipped)
	}
	return err
}

// guarded returns a program's code behind the unit's gate and the run's filter. A pid that is not 0 narrows that.
func (a *attacher) guarded(u *Unit, program *plan.Program, pid int) (code asm.Instructions, err error) {
	var idle int32
	if program.Probe.Kind == probe.Tracepoint {
		idle = 1 // With 0 the kernel would hide the event from perf and from other tracers.
	}
	code, target := program.Spec.Instructions, program.Targets[0]
	if target.Kind == probe.Iter && target.Path != "" { // A pinned iterator outlives the gate.
		return code, nil
	}
	if u.tracksNesting && !target.Breakpoint.FaultsIn { // It holds no lock, and may sleep for long.
		code = a.nesting.Wrap(code, slices.ContainsFunc(program.Targets, a.probes.MustNotNest), idle)
	}
	filter := a.tracees.Filter()
	switch {
	case target.Kind.VisitsThreads(): // The threadsRunner applies the gate and the filter.
		return code, nil
	case target.Kind == probe.Interval || target.Kind == probe.Self || target.Kind == probe.Iter || probes.Unfiltered(target):
		filter = new(scope.Filter)
	case !a.probes.InKernel(target.Kind):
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
