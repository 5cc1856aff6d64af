// Package session is one tracing run: a list of units that share maps, and the loop that
// handles their events. A script is one unit, and each entry at a prompt is another.
//
// A unit goes through Check, Attach and Start. Wait then serves all the units, Detach removes
// one, and Finish ends the run. The methods are for one goroutine.
//
// A Session only puts the steps in order. Each part owns its state, and uses only those that
// New has made before it.
package session

import (
	"errors"

	"sonde/bpf/features"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/kerneltypes"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/tracee"
	"sonde/runtime/internal/triggers"
)

// Main runs program, which must end the process, and keeps the main thread for the probes that
// sonde runs itself. It is for the main goroutine.
func Main(program func()) { triggers.Main(program) }

// A Session is one run.
type Session struct {
	options *parsedOptions
	log     *diagnostics.Log
	kernel  *kernel
	tracees *tracee.Set
	probes  *probes.Set
	units   *unitList

	compiler   *compiler
	stacks     *stackSupport
	output     *runOutput
	attacher   *attacher
	late       *lateAttacher
	threads    *threadsRunner
	stopper    *stopper
	collectors *collectors
	loop       *eventLoop
}

// New starts a run. The command of -c then exists, and is suspended until a unit starts.
func New(given Options) (*Session, error) {
	options, err := parseOptions(given)
	if err != nil {
		return nil, err
	}
	log, kernel, units, wakeups := options.log, newKernel(options), &unitList{}, newWakeups()
	tracees, err := tracee.Start(options.forTracees(kernel))
	if err != nil {
		return nil, err
	}
	s := &Session{options: options, log: log, kernel: kernel, tracees: tracees, units: units}
	s.probes = probes.New(s.probeOptions())
	s.compiler = &compiler{options: options, log: log, kernel: kernel, tracees: tracees, probes: s.probes, units: units}
	s.stacks = &stackSupport{options: options, log: log, kernel: kernel, tracees: tracees, probes: s.probes, units: units}
	s.output = &runOutput{options: options, log: log, kernel: kernel, probes: s.probes, units: units, wakeups: wakeups}
	s.attacher = &attacher{log: log, kernel: kernel, tracees: tracees, probes: s.probes, units: units, stacks: s.stacks, output: s.output}
	s.late = &lateAttacher{log: log, tracees: tracees, probes: s.probes, units: units, compiler: s.compiler, attacher: s.attacher, wakeups: wakeups}
	s.threads = &threadsRunner{tracees: tracees, stacks: s.stacks, output: s.output}
	s.stopper = &stopper{
		interactive: options.Interactive, log: log, kernel: kernel, tracees: tracees,
		stacks: s.stacks, output: s.output, threads: s.threads, wakeups: wakeups,
	}
	s.collectors = &collectors{options: options, log: log, units: units, stacks: s.stacks, output: s.output, stopper: s.stopper, wakeups: wakeups}
	s.loop = &eventLoop{interactive: options.Interactive, log: log, tracees: tracees, units: units, output: s.output, collectors: s.collectors, late: s.late, wakeups: wakeups}

	// Even a feature's trial counts against the limit. The command keeps the one that it was given.
	features.RaiseMemlock()
	kernel.implyContainers(options)
	if options.BTFPath != "" { // A wrong one is a mistake even if this script needs no types.
		if _, err := kernel.types.Spec(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	if err := kernel.findContainers(options); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Session) probeOptions() probes.Options {
	o, tracees := s.options, s.tracees
	return probes.Options{
		Features: s.kernel.features, Types: kerneltypes.New(s.kernel.types), Symbols: s.kernel.symbols, Loader: s.kernel.loader,
		PIDs: tracees.PIDs(), PID: tracees.FirstPID(), Processes: tracees.Lister(), OnlyPID: tracees.FirstPID() != 0 && !o.Follow,
		InContainers: tracees.InContainers(), Command: o.Command, Suspended: tracees.CommandIsSuspended,
		DebugFolders: o.DebugFolders, TraceableFunctions: o.TraceableFunctions, Unsafe: o.Unsafe, Warn: s.log.Warn,
	}
}

// Close undoes everything, and returns when the kernel has let go of it. It asks the command to end, and waits for that last.
func (s *Session) Close() error {
	errs := []error{s.log.DumpError(), s.collectors.stop()}
	for _, unit := range s.units.live {
		s.stopper.stop(unit)
		errs = append(errs, unit.triggers.Close())
	}
	s.tracees.TerminateCommand()
	defer s.tracees.AwaitCommand(s.options.Waiting)
	errs = append(errs, s.output.closeResults(), s.closeShared(), s.attacher.close())
	s.probes.Close()
	return errors.Join(append(errs, s.tracees.Close(), s.kernel.leaveCgroups(s.options, s.units.anyStarted))...)
}

// openShared sets up what all units share, by the settings of the first.
func (s *Session) openShared(first *Unit) error {
	s.units.settings = *first.checked.Config
	if err := s.tracees.BuildFilter(); err != nil {
		return err
	}
	if err := s.collectors.open(); err != nil {
		return err
	}
	if err := s.output.openResults(); err != nil {
		return err
	}
	if err := s.output.openRing(first); err != nil {
		return err
	}
	if s.log.Shows(diagnostics.Verifier) {
		s.kernel.keepVerifierLogs()
	}
	if err := s.stacks.open(first); err != nil {
		return err
	}
	if s.loop.silent = isUnhurried(s.stacks.options, first) && !first.sendsEvents(); s.loop.silent {
		collectOften()
	}
	s.output.open(s.stacks.service, s.collectors.pusher)
	return nil
}

// closeShared undoes that, once no unit is live, and frees the maps. It leaves the filter and the
// file of results, on which no setting bears.
func (s *Session) closeShared() error {
	s.late.stop()
	s.tracees.UnblockLoads()
	err := errors.Join(s.output.close(), s.stacks.close())
	s.stopper.awaitDetached()
	s.probes.StopServing()
	return errors.Join(err, s.kernel.closeObjects())
}

// reset undoes all that the units so far have set up, so that the next is like the first.
func (s *Session) reset() error {
	err := s.closeShared()
	s.kernel.newObjects()
	s.compiler.reset()
	s.probes.Loader = s.kernel.loader
	return err
}

// isEmpty reports whether reset would lose nothing.
func (s *Session) isEmpty() bool { return len(s.units.live) == 0 && len(s.output.maps()) == 0 }

// PrintStats prints the run's own counters.
func (s *Session) PrintStats() {
	show := func(name string, value uint64) { s.log.Sayf("%s: %d", name, value) }
	show("events.handled", s.output.handled())
	show("probes.skipped_by_kernel", s.stopper.skipped)
	s.stacks.eachCounter(show)
}
