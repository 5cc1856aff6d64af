package session

// The steps of a unit's life, in order.

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"sonde/bpf/features"
	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/processor"
)

// CheckPrivileges says why this process cannot trace, if it cannot.
func CheckPrivileges() error { return features.CheckPrivileges() }

// Check parses and checks a unit, which may use what the attached ones have declared.
// It prints the warnings, and declares nothing.
func (s *Session) Check(script *diag.File) (*Unit, error) {
	s.compiler.dumpTree(script)
	defer s.log.ShowProgress("Finding probes", nil)()
	u, err := s.compiler.check(script)
	// Checking takes the command's files, so only now is it known how the command should have been started.
	if err == nil && s.commandNeedsOwnMounts(u.checked) {
		if err = s.restartCommand(); err == nil {
			u, err = s.compiler.check(script)
		}
	}
	if err != nil {
		return nil, err
	}
	s.compiler.reportOn(u.checked)
	return u, nil
}

// commandNeedsOwnMounts reports whether a program would lose events unless the command waits at each
// file that it loads, and a restart of the command would allow that.
func (s *Session) commandNeedsOwnMounts(program *checked.Program) bool {
	return s.tracees.MayGetOwnMounts() && s.isEmpty() &&
		(needsUnwindRules(program) || program.Awaited != nil || s.probes.Interest().ByName() && s.probes.CommandMayLoadMore()) &&
		s.kernel.features.Has(features.Fanotify)
}

func (s *Session) restartCommand() error {
	if err := s.reset(); err != nil {
		return err
	}
	err := s.tracees.RestartWithOwnMounts()
	s.probes.Reopen(s.probeOptions())
	return err
}

// Compile generates a unit's code, and does not load it.
func (s *Session) Compile(u *Unit) error { return s.compiler.compile(u) }

// Attach compiles a unit, loads its programs and attaches them. They do nothing until Start.
// After an error the run is as it was before.
func (s *Session) Attach(u *Unit) error {
	if err := s.resetForSettings(u.checked.Config); err != nil {
		return err
	}
	defer s.log.ShowProgress("Attaching probes: %d done", u.attachment.Live.Load)()
	if err := s.compiler.compile(u); err != nil {
		return err
	}
	if err := s.attach(u); err != nil {
		s.compiler.undo()
		return errors.Join(err, s.undoAttach(u))
	}
	s.units.add(u)
	s.compiler.commit(u)
	return nil
}

// resetForSettings makes the run fit for a unit with these settings. What is built from those
// that are not Late can only be built anew, and so only while that loses nothing.
func (s *Session) resetForSettings(wanted *config.Config) error {
	if !s.output.isOpen() {
		return nil
	}
	changed := slices.DeleteFunc(wanted.Differences(&s.units.settings), func(setting config.Setting) bool { return setting.Late })
	switch {
	case len(changed) == 0:
		return nil
	case !s.isEmpty():
		return diag.Errorf(diag.Span{}, "%s cannot change while there are maps or live probes", changed[0].Name).
			Hintf(":detach and :drop them first")
	}
	return s.reset()
}

func (s *Session) attach(u *Unit) error {
	if !s.output.isOpen() {
		if err := s.openShared(u); err != nil {
			return err
		}
	}
	u.lasts = s.tracees.HasCommand() && s.options.tracesScript() || s.options.Listen != "" || u.late.awaited != nil || u.hasLastingProbe()
	if err := s.attacher.prepare(u); err != nil {
		return err
	}
	s.late.watch(u)
	return s.attacher.attach(u)
}

// undoAttach undoes as much of attach as was done.
func (s *Session) undoAttach(u *Unit) error {
	if u.gate == nil {
		return nil
	}
	s.stopper.stop(u)
	err := u.triggers.Close()
	for _, m := range u.plan.Maps {
		err = errors.Join(err, s.output.dropMap(m))
	}
	return err
}

// Until says when the probes are to stop: once ctx is done, or after a duration that is not zero.
// For a script that counts from when its probes are live, and at a prompt from now.
// The context that it returns is done from that moment. It comes before Start.
func (s *Session) Until(ctx context.Context, duration time.Duration) context.Context {
	return s.stopper.setDeadline(ctx, duration)
}

// Start runs a unit's begin probes, makes its other probes live, and resumes the command.
func (s *Session) Start(u *Unit) error {
	done := s.log.ShowProgress("Reading unwind rules", nil)
	s.stacks.awaitRules()
	done()
	s.output.startWindows()
	s.collectors.start()
	s.units.anyStarted, u.started = true, true
	if err := u.runTriggers(probe.Begin, func() {}); err != nil {
		return err
	}
	// A program that was under way might otherwise see the gate open, and the maps as they were before begin.
	if processor.Host.WeakOrder && len(u.triggers.Of(probe.Begin)) > 0 && u.hasLastingProbe() {
		if err := s.kernel.words.Wait(); err != nil {
			return err
		}
	}
	u.gate.Open()
	if err := s.threads.run(u, probe.Begin); err != nil {
		return err
	}
	if err := u.attachment.StartClocks(); err != nil {
		return err
	}
	s.stopper.supervise(u)
	if o := s.options; !o.Quiet && o.Mode == Trace && (!o.Interactive || u.Stays()) {
		s.output.announce(u.attached)
	}
	notifySystemd(s.log, "READY=1")
	if s.tracees.HasCommand() && u.lasts && !u.Exited() {
		s.resumeCommand(u)
	}
	s.output.drain()
	return s.output.runIterators(u.attachment.Iterators)
}

func (s *Session) resumeCommand(u *Unit) {
	attachProbes, loadRules := s.late.beforeLoad(), s.stacks.beforeLoad()
	s.tracees.BlockLoads(func(thread int, file *os.File) {
		attachProbes(thread, file)
		loadRules(thread, file)
	})
	s.tracees.ResumeCommand(u.watchesExec())
}

// Wait handles events until the context is done, or until the run is over: a script called
// exit(), or the traced processes ended. A prompt outlives those, so that its maps can be looked at.
func (s *Session) Wait(ctx context.Context) (over bool, err error) {
	over, err = s.loop.run(ctx)
	if s.output.isOpen() && !over && s.stopper.deadline.Err() == nil { // A prompt is about to answer an entry.
		s.output.finishPoll()
	}
	return over, err
}

// Detach ends one unit: it stops its probes, handles their last events, and runs its end
// probes. Its maps stay.
func (s *Session) Detach(u *Unit) error {
	defer s.units.removeStopped()
	if u.Stays() {
		s.compiler.forgetEntry(u)
	}
	return s.stopper.end([]*Unit{u}, false)
}

// Finish ends every unit and prints the maps. It returns the status that the script gave to exit().
func (s *Session) Finish() (status int, err error) {
	if !s.output.isOpen() || !s.units.anyStarted {
		return 0, nil
	}
	notifySystemd(s.log, "STOPPING=1")
	s.late.stop()
	units := slices.Clone(s.units.live)
	err = s.stopper.end(units, true)
	s.units.removeStopped()
	// The results come first, since a collector that is down may take longer than a service is given to stop.
	err = s.output.finish(cmp.Or(err, s.attacher.reportNested()))
	err = cmp.Or(err, s.collectors.stop())
	if s.options.Stats {
		s.PrintStats()
	}
	for _, u := range units {
		err = cmp.Or(err, s.late.reportNeverLoaded(u))
	}
	return s.output.exitStatus(), err
}

// WarmUp does what a prompt's first entry, and the first with a stack, would otherwise have to wait for.
func (s *Session) WarmUp() error {
	empty, err := s.Check(diag.NewFile("stdin", "begin {}"))
	if err == nil {
		err = s.Attach(empty)
	}
	if err != nil {
		return err
	}
	return errors.Join(s.Detach(empty), s.stacks.warmUp())
}
