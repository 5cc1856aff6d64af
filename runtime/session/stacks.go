package session

import (
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"sonde/bpf/walker"
	"sonde/codegen/plan"
	"sonde/lang/probe"
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/stacks"
)

// needs returns what a unit's programs call in the walker's library.
func (u *Unit) needs() stacks.Needs {
	calls := u.plan.Calls
	return stacks.Needs{
		UserStacks: calls[walker.UserStack] || len(u.plan.Switches) > 0, UserSymbols: calls[walker.UserSymbol],
		KernelStacks: calls[walker.KernelStack] || calls[walker.VisitedKernelStack],
		Visits:       calls[walker.Visit], VisitedStacks: calls[walker.AskUserStack],
		NamespacedPIDs: calls[walker.ProcessID] || calls[walker.ThreadID],
	}
}

// startStacks creates the stack service, unless the run is known to have no use for it.
func (s *Session) startStacks(first *Unit) (err error) {
	if first.needs() == (stacks.Needs{}) && !s.Interactive && !first.checked.Dormant {
		return nil
	}
	settings := *first.checked.Config
	settings.ShowDebugInfo = settings.ShowDebugInfo || s.format == formats.Pprof // A profile always has room for lines.
	s.stacks, err = stacks.New(stacks.Options{
		Config: &settings, Loader: s.loader, Features: s.features, Types: s.kernel, KernelSymbols: s.symbols,
		DebugFolders: s.DebugFolders, Target: s.pid, TargetIsChild: s.child != nil, OnlyTarget: s.seesOnlyTarget(first),
		Family:      s.tracedProcesses(),
		PythonLines: s.format == formats.Pprof, Interactive: s.Interactive,
		Warn: func(message string) { s.warnf("%s", message) },
	})
	return err
}

// seesOnlyTarget reports whether no process that already runs, except those of tracedProcesses, can have a user stack taken.
func (s *Session) seesOnlyTarget(u *Unit) bool {
	if s.pid == 0 || s.Interactive {
		return false
	}
	return !slices.ContainsFunc(u.plan.Programs, func(program *plan.Program) bool {
		target := program.Targets[0]
		limited := s.PIDs != nil || s.OnlyCommand || s.Follow || probes.BinaryOf(target) != nil
		return namesUserCode(program) && s.probes.InKernel(target.Kind) && (!limited || probes.Unfiltered(target))
	})
}

func namesUserCode(program *plan.Program) bool {
	return refers(program, walker.UserStack) || refers(program, walker.UserSymbol) || refers(program, walker.AskUserStack)
}

// prepareStacks comes before the unit's programs are loaded.
func (s *Session) prepareStacks(u *Unit) error {
	if u.needs() == (stacks.Needs{}) {
		return nil
	}
	if err := s.stacks.Prepare(s.withExactness(u)); err != nil {
		return err
	}
	for _, program := range u.plan.Programs {
		if !namesUserCode(program) {
			continue
		}
		for _, target := range program.Targets {
			if binary, offset := probes.PlaceOf(target); binary != nil && !binary.Foreign {
				if err := s.stacks.AddUprobe(program.ProbeID, binary.File, offset, target.Kind == probe.Uretprobe); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// awaitNames lets downloads of debug files finish before the last stacks are printed. A signal cuts it short.
func (s *Session) awaitNames() {
	if s.stacks == nil {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	var terminal io.Writer
	if !s.Quiet && isTerminal(os.Stderr) {
		terminal = os.Stderr
	}
	s.stacks.AwaitNames(ctx, terminal)
}
