package session

import (
	"fmt"
	"slices"
	"strings"

	"sonde/codegen/plan"
	"sonde/lang"
	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/triggers"
)

// A Unit is a script, or one entry at a prompt.
type Unit struct {
	// These are the compiler's work.
	checked *checked.Program
	scope   *lang.Scope
	plan    *plan.Unit

	// These are the attacher's. The triggers outlast the attachment, so that end can run.
	gate       *scope.Gate
	attachment probes.Attachment
	triggers   triggers.Set
	// attached is the number of probes that the Attached line gives.
	attached int
	// tracksNesting is set if its programs are wrapped by the run's scope.Nesting.
	tracksNesting bool

	// lasts is set if something is yet to happen once begin has run.
	lasts   bool
	started bool
	late    lateState
	stop    stopState
}

// Lasts reports whether the unit has probes that are yet to fire once it has started.
func (u *Unit) Lasts() bool { return u.lasts }

// Stays reports whether the unit has a probe that runs later: one that lasts, or end.
func (u *Unit) Stays() bool { return u.lasts || len(u.triggers.Of(probe.End)) > 0 }

// Exited reports whether the unit has called exit().
func (u *Unit) Exited() bool { return u.gate.Exited() }

// Parameters describes the named parameters that the unit reads, a line for each.
func (u *Unit) Parameters() []string {
	var lines []string
	for _, option := range u.checked.Options {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("--%s: %s", option.Name, option.Description), ": "))
	}
	return lines
}

// Probes returns the names of the unit's probes.
func (u *Unit) Probes() []string {
	var names []string
	for _, program := range u.plan.Programs {
		for _, target := range program.Targets {
			if !target.Breakpoint.Extra {
				names = append(names, report.Printable(target.String()))
			}
		}
	}
	return names
}

// runOnce has the kinds of probe that do not keep a run going.
var runOnce = []probe.Kind{probe.Begin, probe.End, probe.Test, probe.Bench, probe.Iter, probe.Threads, probe.Tasks}

func (u *Unit) hasLastingProbe() bool {
	return slices.ContainsFunc(u.plan.Programs, func(p *plan.Program) bool { return !slices.Contains(runOnce, p.Probe.Kind) })
}

// watchesExec reports whether the unit has a probe that the command's exec would fire.
func (u *Unit) watchesExec() bool {
	return slices.ContainsFunc(u.plan.Programs, func(p *plan.Program) bool { return slices.ContainsFunc(p.Targets, probes.FiresDuringExec) })
}

func (u *Unit) countAttached() { u.attached = u.triggers.Len() + int(u.attachment.Live.Load()) }

// runTriggers runs the unit's probes of one kind in order, up to the first that calls exit().
func (u *Unit) runTriggers(kind probe.Kind, afterEach func()) error {
	for _, t := range u.triggers.Of(kind) {
		if u.Exited() {
			break
		}
		if _, err := t.Run(); err != nil {
			return err
		}
		afterEach()
	}
	return nil
}

// refers reports whether a program names a map or a library function.
func refers(program *plan.Program, name string) bool {
	for i := range program.Spec.Instructions {
		if program.Spec.Instructions[i].Reference() == name {
			return true
		}
	}
	return false
}

// A unitList has the units that are attached. Only the Session changes it.
type unitList struct {
	live []*Unit
	// settings are those of the unit that was added last.
	settings   config.Config
	anyStarted bool
}

func (l *unitList) add(u *Unit) { l.live, l.settings = append(l.live, u), *u.checked.Config }

func (l *unitList) removeStopped() {
	l.live = slices.DeleteFunc(l.live, func(u *Unit) bool { return u.stop.stopped })
}

func (l *unitList) any(is func(*Unit) bool) bool { return slices.ContainsFunc(l.live, is) }

func (l *unitList) attachedProbes() (count int) {
	for _, u := range l.live {
		count += u.attached
	}
	return count
}

// unwatch removes every watchpoint at an address.
func (l *unitList) unwatch(address uint64) {
	for _, u := range l.live {
		if !u.stop.stopped {
			u.attachment.Unwatch(address)
		}
	}
}
