package session

// This file and exact.go have all that touches the stack service and the walker's library.

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"

	"sonde/bpf/features"
	"sonde/bpf/walker"
	"sonde/codegen"
	"sonde/codegen/plan"
	"sonde/lang/probe"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/tracee"
)

// A stackSupport gives units what they need to take stacks.
type stackSupport struct {
	options *parsedOptions
	log     *diagnostics.Log
	kernel  *kernel
	tracees *tracee.Set
	probes  *probes.Set
	units   *unitList

	// service is nil if the run has no use for it.
	service *stacks.Service
	// commandWaitsForRules is set once a program depends on stacks.
	commandWaitsForRules atomic.Bool
}

// stackNeeds returns what a unit's programs call in the walker's library.
func stackNeeds(u *Unit) stacks.Needs {
	calls := u.plan.Calls
	return stacks.Needs{
		UserStacks: calls[walker.UserStack] || len(u.plan.Switches) > 0, UserSymbols: calls[walker.UserSymbol] || calls[walker.IteratedUserSymbol],
		KernelStacks: calls[walker.KernelStack] || calls[walker.IteratedKernelStack],
		Threads:      calls[walker.EnterThread] || calls[walker.EnterTask], ThreadStacks: calls[walker.AskUserStack] || calls[walker.EnterTask],
		NamespacedPIDs: calls[walker.ProcessID] || calls[walker.ThreadID],
	}
}

func usesWalker(u *Unit) bool { return stackNeeds(u) != stacks.Needs{} }

// open creates the service, unless the run is known to have no use for it.
func (s *stackSupport) open(first *Unit) (err error) {
	o := s.options
	if !usesWalker(first) && !o.Interactive && !first.checked.Dormant {
		return nil
	}
	settings := *first.checked.Config
	// Collectors get the lines that cost little. DWARF's take tens of megabytes for libc alone.
	withDWARF := settings.ShowDebugInfo || o.format.SourceLines
	settings.ShowDebugInfo = withDWARF || o.hasCollectors()
	s.service, err = stacks.New(stacks.Options{
		Config: &settings, Loader: s.kernel.loader, Features: s.kernel.features, Types: s.kernel.types, KernelSymbols: s.kernel.symbols,
		DebugFolders: o.DebugFolders, Target: s.tracees.FirstPID(), TargetIsChild: s.tracees.HasCommand(), OnlyTarget: s.seesOnlyTracees(first),
		AboutTarget: s.isAboutCommand(first),
		Family:      s.tracees.Lister(),
		Interactive: o.Interactive, Unhurried: isUnhurried(o, first), Sparing: o.hasWindows() && !withDWARF,
		Warn: func(message string) { s.log.Warnf("%s", message) },
	})
	return err
}

func (s *stackSupport) close() (err error) {
	if s.service != nil {
		err = s.service.Close()
	}
	s.service = nil
	return err
}

// canServe reports whether open has foreseen what a later unit needs.
func (s *stackSupport) canServe(u *Unit) bool { return s.service != nil || !usesWalker(u) }

// seesOnlyTracees reports whether no process that already runs, except the chosen ones, can have a user stack taken.
func (s *stackSupport) seesOnlyTracees(u *Unit) bool {
	if s.tracees.FirstPID() == 0 || s.options.Interactive {
		return false
	}
	return !slices.ContainsFunc(u.plan.Programs, func(program *plan.Program) bool {
		target := program.Targets[0]
		return namesUserCode(program) && s.probes.InKernel(target.Kind) && (!s.limitedByPID(target) || probes.Unfiltered(target))
	})
}

// isAboutCommand reports whether each probe that takes user stacks names cpid.
func (s *stackSupport) isAboutCommand(u *Unit) bool {
	return s.tracees.HasCommand() && !s.options.Interactive && !slices.ContainsFunc(u.plan.Programs, func(program *plan.Program) bool {
		return namesUserCode(program) && !codegen.NamesCommand(program.Probe)
	})
}

// limitedByPID reports whether -c or -p limits a probe, as it does any in a user file.
func (s *stackSupport) limitedByPID(target probe.Target) bool {
	return s.tracees.FirstPID() != 0 && (s.tracees.FiltersByPID() || probes.BinaryOf(target) != nil)
}

func namesUserCode(program *plan.Program) bool {
	functions := []string{walker.UserStack, walker.UserSymbol, walker.AskUserStack, walker.IteratedUserSymbol, walker.EnterTask}
	return slices.ContainsFunc(functions, func(function string) bool { return refers(program, function) })
}

// prepare comes before a unit's programs are loaded.
func (s *stackSupport) prepare(u *Unit, finalise stackFinaliser) error {
	if err := s.prepareWalker(u); err != nil {
		return err
	}
	if err := s.makeEarlierExact(u, finalise); err != nil {
		return err
	}
	if needsUnwindRules(u.checked) {
		s.commandWaitsForRules.Store(true)
	}
	return nil
}

func (s *stackSupport) prepareWalker(u *Unit) error {
	if !usesWalker(u) {
		return nil
	}
	needs := s.exactNeeds(u)
	needs.TailCalls = !s.options.Unsafe && s.kernel.features.Has(features.TailCalls) // A program with override makes none.
	if err := s.service.Prepare(needs); err != nil {
		return err
	}
	for _, program := range u.plan.Programs {
		if !namesUserCode(program) {
			continue
		}
		for _, target := range program.Targets {
			if binary, offset := probes.PlaceOf(target); binary != nil && !binary.Foreign {
				if err := s.service.AddUprobe(program.ProbeID, binary.File, offset, target.Kind == probe.Uretprobe); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// warmUp does what the first unit with a stack would otherwise have to wait for.
func (s *stackSupport) warmUp() error {
	return s.service.Prepare(stacks.Needs{UserStacks: true, KernelStacks: true})
}

// awaitRules comes before a unit's probes go live.
func (s *stackSupport) awaitRules() {
	if s.service != nil {
		s.service.AwaitRules()
	}
}

// beforeLoad returns a function for any goroutine, which waits until the kernel has the unwind
// rules of a file that a thread is about to map, if a program depends on them.
func (s *stackSupport) beforeLoad() func(thread int, file *os.File) {
	service := s.service
	return func(thread int, file *os.File) {
		if service != nil && s.commandWaitsForRules.Load() { // --probe-filter may have left no stack.
			service.Require(thread, file)
		}
	}
}

// startThreadIteration prepares for one pass of a threads probe. The caller calls resume whenever its program has stopped.
func (s *stackSupport) startThreadIteration(kind probe.Kind, admits scope.ThreadTest) (resume func() error, err error) {
	if kind == probe.Tasks {
		return s.service.StartTasks(admits)
	}
	return s.service.StartThreads(admits)
}

// awaitNames lets downloads of debug files finish before the last stacks are printed. A signal cuts it short.
func (s *stackSupport) awaitNames() {
	if s.service == nil {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	s.service.AwaitNames(ctx, s.log.ProgressTerminal())
}

func (s *stackSupport) eachCounter(show func(name string, value uint64)) {
	if s.service != nil {
		for name, value := range s.service.Counters() {
			show(name, value)
		}
	}
}
