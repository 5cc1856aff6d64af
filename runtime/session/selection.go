package session

// Which of a checked program's probes a run takes, and how many it may.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
)

var errNoProbes = errors.New("no probes to attach")

// selectProbes removes the targets that the mode or --probe-filter leaves out.
func (c *compiler) selectProbes(program *checked.Program) error {
	if c.options.Interactive && len(program.Probes) == 0 { // It has only declarations.
		return nil
	}
	var hint string
	for _, block := range program.Probes {
		block.Targets = slices.DeleteFunc(slices.Clone(block.Targets), func(target probe.Target) bool {
			switch kind := target.Kind; {
			case kind == probe.Begin || kind == probe.End:
				return false
			case kind == probe.Test && c.options.Mode != Test, kind == probe.Bench && c.options.Mode != Bench:
				hint = fmt.Sprintf("; use --%s to run %[1]s probes", kind)
				return true
			}
			return !c.options.probeFilter.MatchString(target.String())
		})
	}
	program.Probes = slices.DeleteFunc(program.Probes, func(block *checked.Probe) bool { return len(block.Targets) == 0 })
	special := func(block *checked.Probe) bool { return block.Kind == probe.Begin || block.Kind == probe.End }
	switch {
	case c.options.ProbeFilter != "" && !c.options.Interactive && program.Awaited == nil && !slices.ContainsFunc(program.Probes, func(block *checked.Probe) bool { return !special(block) }):
		return fmt.Errorf("%w: --probe-filter matches none", errNoProbes)
	case len(program.Probes) == 0 && program.Awaited == nil:
		return fmt.Errorf("%w%s", errNoProbes, hint)
	}
	return nil
}

func (c *compiler) checkProbeLimit(program *checked.Program) error {
	count := c.units.attachedProbes()
	for _, block := range program.Probes {
		for _, target := range block.Targets {
			if !target.Breakpoint.Extra {
				count++
			}
		}
	}
	if limit := program.Config.MaxProbes; count > limit {
		return diag.Errorf(diag.Span{}, "Can't attach to %d probes because it exceeds the current limit of %d probes.", count, limit).
			Hintf("raise max_probes, or BPFTRACE_MAX_PROBES; very many probes can slow the machine down")
	}
	return nil
}

// checkProgramLimit leaves out the programs that only have further breakpoints of a probe, which the script did not ask for.
func checkProgramLimit(u *Unit) error {
	count := 0
	for _, program := range u.plan.Programs {
		if slices.ContainsFunc(program.Targets, func(t probe.Target) bool { return !t.Breakpoint.Extra }) {
			count++
		}
	}
	if limit := u.checked.Config.MaxBPFProgs; count > limit {
		return diag.Errorf(diag.Span{}, "Your program is trying to generate %d BPF programs, which exceeds the current limit of %d.", count, limit).
			Hintf("raise max_bpf_progs, or BPFTRACE_MAX_BPF_PROGS")
	}
	return nil
}

// warnOfHiddenSwitches catches the usual off-CPU script, which would never see its target come back.
func (c *compiler) warnOfHiddenSwitches(program *checked.Program) {
	if !c.tracees.FiltersByPID() && !c.tracees.InCgroup() {
		return
	}
	for _, block := range program.Probes {
		// The next task is a raw tracepoint's third argument.
		readsNext := slices.ContainsFunc(block.ArgsRead, func(name string) bool { return strings.HasPrefix(name, "next") || name == "arg2" })
		for _, target := range block.Targets {
			if target.Name == "sched_switch" && !probes.Unfiltered(target) && readsNext {
				c.log.Warn(diag.Warnf(target.Span, "The filter tests the task that is leaving the CPU, so this probe misses switches to the target").
					Hintf("write unfiltered=%s to see them all", target))
			}
		}
	}
}
