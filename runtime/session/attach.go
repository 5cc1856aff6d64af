package session

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/cilium/ebpf"

	"sonde/codegen/plan"
	"sonde/lang"
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
)

// A Unit is a script, or one entry at a prompt.
type Unit struct {
	checked *checked.Program
	scope   *lang.Scope
	plan    *plan.Unit

	gate       *scope.Gate
	attachment probes.Attachment
	triggers   []trigger
	// triggered has the programs of triggers, which outlast the attachment so that end can run.
	triggered []*ebpf.Program
	// attached is the number of probes that the Attached line gives.
	attached int
	// lasts is set if something is yet to happen once begin has run.
	lasts bool
	// countsItself is set if its programs are wrapped by the run's Nesting.
	countsItself bool

	started, stopped bool
	stopping         chan struct{}
	running          sync.WaitGroup
	halting
	lateFiles
}

// Attach loads a unit's programs and attaches them. They do nothing until Start.
// After an error the run is as it was before.
func (s *Session) Attach(u *Unit) error {
	if err := s.suitSettings(u.checked.Config); err != nil {
		return err
	}
	if err := s.Compile(u); err != nil {
		return err
	}
	if err := s.add(u); err != nil {
		s.compiler.Undo()
		return errors.Join(err, s.remove(u))
	}
	s.units, s.scope = append(s.units, u), u.scope
	entry := u.scope.Entry()
	entry.Live = u.Stays()
	s.entries, s.settings = append(s.entries, entry), *u.checked.Config
	return nil
}

func (s *Session) add(u *Unit) (err error) {
	if s.printer == nil {
		if err := s.open(u); err != nil {
			return err
		}
	}
	if u.gate, err = scope.NewGate(u.plan, s.words); err != nil {
		return err
	}
	u.stopping = make(chan struct{})
	if err := s.printer.Add(u.plan); err != nil {
		return err
	}
	if err := s.prepareReplies(u); err != nil {
		return err
	}
	return s.attach(u)
}

// remove undoes as much of add as was done.
func (s *Session) remove(u *Unit) error {
	if u.stopping == nil {
		return nil
	}
	s.stop(u)
	err := u.closeTriggers()
	for _, m := range u.plan.Maps {
		err = errors.Join(err, s.forgetMap(m))
	}
	return err
}

// open sets up what all units share, by the settings of the first.
func (s *Session) open(first *Unit) (err error) {
	s.settings = *first.checked.Config
	if s.results == nil { // No setting bears on these, so they outlast closeShared.
		if err := s.chooseProcesses(); err != nil {
			return err
		}
		if s.results, err = openResults(s.Output, s.user); err != nil {
			return err
		}
	}
	if s.ring, err = openRing(s.loader, plan.Ring, s.ringSize(first), s.wake); err != nil {
		if pages := first.checked.Config.PerfRBPages; pages > 0 {
			return diag.Errorf(diag.Span{}, "The kernel cannot make an event buffer of %d pages", pages).
				Hintf("lower perf_rb_pages, or BPFTRACE_PERF_RB_PAGES")
		}
		return err
	}
	if s.shows(stageVerifier) {
		s.loader.Options.LogLevel = ebpf.LogLevelBranch | ebpf.LogLevelStats
	}
	if err := s.startStacks(first); err != nil {
		return err
	}
	stdout := s.Stdout
	if s.Output != "" {
		stdout = s.results.file
	}
	s.printer = output.New(output.Options{
		Stdout: s.results.to(stdout), Stderr: s.results.to(s.Stderr), Interactive: s.Interactive,
		Terminal: isTerminal(s.results.file), StderrTerminal: isTerminal(os.Stderr),
		Format: s.format, Buffering: output.Buffering(s.Buffering), Top: s.Top, NoWarnings: s.NoWarnings,
		Settings: &s.settings, Loader: s.loader, Stacks: s.stacks, Kernel: s.symbols, Unwatch: s.unwatch,
	})
	if s.Interactive {
		s.openReplies()
	}
	return nil
}

func (s *Session) unwatch(address uint64) {
	for _, unit := range s.units {
		if !unit.stopped {
			unit.attachment.Unwatch(address)
		}
	}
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

func (s *Session) attach(u *Unit) error {
	if err := s.prepareStacks(u); err != nil {
		return err
	}
	if err := s.settleEarlier(u); err != nil {
		return err
	}
	if err := s.prepareNesting(u); err != nil {
		return err
	}
	s.noteNeedOfRules(u.checked)
	s.watchFiles(u)
	u.lasts = s.child != nil && s.Mode == Trace && !s.Interactive || u.awaited != nil
	var inKernel []probes.Program
	for _, program := range u.plan.Programs {
		kind := program.Probe.Kind
		u.lasts = u.lasts || !slices.Contains([]probe.Kind{probe.Begin, probe.End, probe.Test, probe.Bench, probe.Iter, probe.Threads}, kind)
		load := func(shape ebpf.ProgramSpec, pid int) (*ebpf.Program, error) { return s.load(u, program, shape, pid) }
		if s.probes.InKernel(kind) {
			inKernel = append(inKernel, probes.Program{Targets: program.Targets, Cookies: program.ReadsCookie, Typed: program.TypedContext, Load: load})
			continue
		}
		loaded, err := load(ebpf.ProgramSpec{Type: probes.ProgramType(kind)}, 0)
		if err != nil {
			return err
		}
		u.triggered = append(u.triggered, loaded)
		for _, target := range program.Targets {
			t, err := newTrigger(target, loaded)
			if err != nil {
				return err
			}
			u.triggers = append(u.triggers, t)
		}
	}
	var err error
	s.showProgress("Attaching probes: %d done", u.attachment.Live.Load, func() { err = s.probes.Attach(inKernel, &u.attachment) })
	if err != nil {
		return err
	}
	if s.child == nil {
		u.attachment.Lock()
		err = s.probes.ExpectExec(&u.attachment)
		if u.attachment.Unlock(); err != nil {
			return err
		}
	}
	u.attached = len(u.triggers) + int(u.attachment.Live.Load())
	return s.judgeFailures(u)
}

// load loads one program behind the unit's gate and the run's filter.
func (s *Session) load(u *Unit, program *plan.Program, spec ebpf.ProgramSpec, pid int) (*ebpf.Program, error) {
	code, err := s.guarded(u, program, pid)
	if err != nil {
		return nil, err
	}
	spec.Name, spec.Instructions, spec.License = program.Spec.Name, code, u.checked.Config.License
	loaded, err := s.loader.Load(&spec)
	if err != nil {
		return nil, s.explainRefusal(program, err)
	}
	s.notef("Loaded %s", program.Targets[0])
	if s.shows(stageVerifier) {
		fmt.Fprintf(&s.stages, "Verifier log of %s:\n%s\n", program.Targets[0], loaded.VerifierLog)
	}
	return loaded, nil
}
