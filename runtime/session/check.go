package session

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"sonde/bpf/features"
	"sonde/codegen/plan"
	"sonde/lang"
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/system"
)

var errNoProbes = errors.New("no probes to attach")

// CheckPrivileges says why this process cannot trace, if it cannot.
func CheckPrivileges() error { return features.CheckPrivileges() }

// Check parses and checks a unit, which may use what the attached ones have declared.
// It prints the warnings, and changes nothing.
func (s *Session) Check(script *diag.File) (*Unit, error) {
	if s.shows(stageTree) {
		if tree, err := lang.DumpSyntax(script); err == nil { // Check reports the error.
			fmt.Fprintf(&s.stages, "Tree:\n%s\n", tree)
		}
	}
	return s.check(script)
}

func (s *Session) check(script *diag.File) (*Unit, error) {
	s.probes.Refresh()
	program, scope, err := lang.Check(script, s.scope, s.checkerOptions())
	if err == nil {
		if restarted, err := s.suitCommand(program); err != nil {
			return nil, err
		} else if restarted {
			return s.check(script)
		}
	}
	if list := diag.List(nil); errors.As(err, &list) && s.NoWarnings {
		return nil, list.Only(diag.Error)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range program.Warnings {
		s.warn(warning)
	}
	if s.shows(stageTypes) {
		fmt.Fprintf(&s.stages, "Types:\n%s\n", lang.DumpProgram(program))
	}
	s.tellOfAwaited(program)
	return &Unit{checked: program, scope: scope, lateFiles: lateFiles{interest: s.probes.Interest(), awaited: program.Awaited}}, nil
}

func (s *Session) checkerOptions() lang.Options {
	return lang.Options{
		System: system.System{Set: s.probes}, LookupEnv: os.LookupEnv,
		Positional: s.Positional, Named: s.Named,
		IncludeDirs: s.IncludeFolders, Includes: s.Includes,
		Unsafe: s.Unsafe, HasChild: s.child != nil, Interactive: s.Interactive, Awaits: s.awaits(),
	}
}

// Parameters describes the named parameters that the unit reads, a line for each.
func (u *Unit) Parameters() []string {
	var lines []string
	for _, option := range u.checked.Options {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("--%s: %s", option.Name, option.Description), ": "))
	}
	return lines
}

// Compile generates a unit's code, for the probes that this run wants.
func (s *Session) Compile(u *Unit) (err error) {
	if err := s.selectProbes(u.checked); err != nil {
		return err
	}
	if err := s.checkLimits(u.checked); err != nil {
		return err
	}
	s.warnOfHiddenSwitches(u.checked)
	if err := s.generate(u); err != nil {
		return err
	}
	if count, limit := countPrograms(u.plan), u.checked.Config.MaxBPFProgs; count > limit {
		s.compiler.Undo()
		return diag.Errorf(diag.Span{}, "Your program is trying to generate %d BPF programs, which exceeds the current limit of %d.", count, limit).
			Hintf("raise max_bpf_progs, or BPFTRACE_MAX_BPF_PROGS")
	}
	return nil
}

// countPrograms leaves out those that only have further breakpoints of a probe, which the script did not ask for.
func countPrograms(unit *plan.Unit) (count int) {
	for _, program := range unit.Programs {
		if slices.ContainsFunc(program.Targets, func(t probe.Target) bool { return !t.Breakpoint.Extra }) {
			count++
		}
	}
	return count
}

// selectProbes removes the targets that the mode or --probe-filter leaves out.
func (s *Session) selectProbes(program *checked.Program) error {
	if s.Interactive && len(program.Probes) == 0 { // It has only declarations.
		return nil
	}
	var hint string
	for _, block := range program.Probes {
		block.Targets = slices.DeleteFunc(slices.Clone(block.Targets), func(target probe.Target) bool {
			switch kind := target.Kind; {
			case kind == probe.Begin || kind == probe.End:
				return false
			case kind == probe.Test && s.Mode != Test, kind == probe.Bench && s.Mode != Bench:
				hint = fmt.Sprintf("; use --%s to run %[1]s probes", kind)
				return true
			}
			return !s.probeFilter.MatchString(target.String())
		})
	}
	program.Probes = slices.DeleteFunc(program.Probes, func(block *checked.Probe) bool { return len(block.Targets) == 0 })
	special := func(block *checked.Probe) bool { return block.Kind == probe.Begin || block.Kind == probe.End }
	switch {
	case s.ProbeFilter != "" && !s.Interactive && program.Awaited == nil && !slices.ContainsFunc(program.Probes, func(block *checked.Probe) bool { return !special(block) }):
		return fmt.Errorf("%w: --probe-filter matches none", errNoProbes)
	case len(program.Probes) == 0 && program.Awaited == nil:
		return fmt.Errorf("%w%s", errNoProbes, hint)
	}
	return nil
}

func (s *Session) checkLimits(program *checked.Program) error {
	count := 0
	for _, unit := range s.units {
		count += unit.attached
	}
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

// warnOfHiddenSwitches catches the usual off-CPU script, which would never see its target come back.
func (s *Session) warnOfHiddenSwitches(program *checked.Program) {
	if s.PIDs == nil && !s.Follow && !s.OnlyCommand && s.Cgroup == "" && s.SystemdUnit == "" {
		return
	}
	for _, block := range program.Probes {
		// The next task is a raw tracepoint's third argument.
		readsNext := slices.ContainsFunc(block.ArgsRead, func(name string) bool { return strings.HasPrefix(name, "next") || name == "arg2" })
		for _, target := range block.Targets {
			if target.Name == "sched_switch" && !probes.Unfiltered(target) && readsNext {
				s.warn(diag.Warnf(target.Span, "The filter tests the task that is leaving the CPU, so this probe misses switches to the target").
					Hintf("write unfiltered=%s to see them all", target))
			}
		}
	}
}
