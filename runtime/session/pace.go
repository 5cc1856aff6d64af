package session

// A run with windows lasts for months, and on a virtual machine each wake-up costs more than a
// sample does. So where nothing is gained by looking often, sonde looks once a second.

import (
	"slices"
	"time"

	"sonde/bpf/walker"
	"sonde/codegen/plan"
	"sonde/lang/probe"
)

// slowSamples is the shortest period at which a second's stacks, from any number of CPUs, can wait.
const slowSamples = uint64(10 * time.Millisecond)

// isUnhurried reports whether a run has windows, and takes stacks only in slow samples, if at all.
func isUnhurried(options *parsedOptions, only *Unit) bool {
	return options.hasWindows() && !options.Interactive && !only.checked.Dormant && !slices.ContainsFunc(only.plan.Programs, func(p *plan.Program) bool {
		return (namesUserCode(p) || refers(p, walker.KernelStack)) && slices.ContainsFunc(p.Targets, func(t probe.Target) bool {
			return t.Kind != probe.Profile || t.Period() < slowSamples
		})
	})
}

// sendsEvents reports whether a unit may have something to print between its begin and its end.
func (u *Unit) sendsEvents() bool {
	return slices.ContainsFunc(u.plan.Programs, func(p *plan.Program) bool {
		return p.Probe.Kind != probe.Begin && p.Probe.Kind != probe.End && refers(p, plan.Ring)
	})
}
