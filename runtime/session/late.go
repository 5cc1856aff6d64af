package session

// A file that a chosen process loads during the run gets the probes that name it. The unit's blocks
// are checked and compiled for that file, against the maps as they are, and join its attachment.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"sonde/lang"
	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/arrivals"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/values"
	"sonde/usym/procfs"
)

// following is what the session keeps for that.
type following struct {
	// arrivals comes with the first unit that has a user probe, if the flags choose any process.
	arrivals  *arrivals.Watcher
	takeovers []*takeovers
	// takeoverWatch only holds their programs.
	takeoverWatch scope.Filter
	// looking is held while files are searched, which completion does on a goroutine of its own.
	looking sync.Mutex
}

// lateFiles is what a unit keeps.
type lateFiles struct {
	interest probes.Interest
	awaited  []checked.Awaited
	// missed counts the files in which events may have been missed, and told has the paths of the first.
	missed int
	told   []string
}

// awaits returns the checker's way to ask whether a missing probe's file may yet come, or nil if no file is attached later.
func (s *Session) awaits() func(probe.AttachPoint) bool {
	if s.tracedProcesses() == nil {
		return nil
	}
	return func(point probe.AttachPoint) bool {
		return !s.Interactive && s.Mode == Trace && s.probes.Awaits(point, s.Follow && !s.FollowImplied || s.cgroup != "")
	}
}

// tellOfAwaited says which probes have no target yet.
func (s *Session) tellOfAwaited(program *checked.Program) {
	told := map[string]bool{}
	for _, awaited := range program.Awaited {
		if missing := awaited.Missing; program.Config.MissingProbes != config.Ignore && !s.NoWarnings && !told[missing.Message] {
			told[missing.Message] = true
			fmt.Fprintf(s.Stderr, "Waiting for a file that is loaded later, since so far: %s\n", values.Printable(missing.Message))
		}
	}
}

// watchFiles comes before a unit's probes are attached.
func (s *Session) watchFiles(u *Unit) {
	switch {
	case len(u.interest) == 0:
		return
	case s.arrivals != nil:
		s.arrivals.StartOver()
		return
	}
	var err error
	warn := func(err error) { s.warnf("files that are loaded later may not be probed: %v", err) }
	options := arrivals.Options{List: s.tracedProcesses(), Descendants: s.Follow, Wake: func() { s.report(nil) }, Warn: warn}
	if s.pid == 0 {
		options.Member, err = s.filter.Census(s.cgroup)
	}
	if err == nil {
		s.arrivals, err = arrivals.Start(options)
	}
	if err == nil {
		err = s.watchThreads()
	}
	if err != nil {
		warn(err)
	}
}

// follow keeps the probes in step with the chosen processes.
func (s *Session) follow() {
	if s.arrivals == nil {
		return
	}
	s.followThreads()
	s.takeIn(s.arrivals.Take(), true)
}

// stopFollowing reports what came too late.
func (s *Session) stopFollowing() {
	if s.arrivals == nil {
		return
	}
	s.followThreads()
	last, lost := s.arrivals.Close()
	s.report(s.takeoverWatch.Close())
	s.arrivals, s.takeovers, s.takeoverWatch = nil, nil, scope.Filter{}
	s.takeIn(last, false)
	for _, u := range s.units {
		if more := u.missed - len(u.told); more > 0 {
			s.warnf("Events may have been missed in %d more files that were loaded during the run", more)
		}
	}
	if lost && (s.Follow || s.pid == 0) && s.holding.hold == nil {
		s.warnf("The kernel dropped reports of new mappings, so the files of a short-lived process may not have been probed")
	}
}

func (s *Session) takeIn(files []arrivals.Arrival, attach bool) {
	s.looking.Lock()
	defer s.looking.Unlock()
	for _, file := range files {
		for _, u := range s.units {
			switch {
			case !u.started || u.stopped:
			case file.File != nil:
				s.probes.Offer(u.interest, file.File, file.Thread, func() bool { return s.extend(u, file, attach) })
			case u.interest.Names(file.Path) && !slices.Contains(u.told, file.Path):
				s.tellOfGap(u, file, nil, ": process %d ended before that file could be opened", file.PID)
			}
		}
		file.Done()
	}
}

// maxTold is how many files a unit's warnings name.
const maxTold = 20

// tellOfGap reports missed events in a file. The cause, if not nil, gives a place and a hint.
func (s *Session) tellOfGap(u *Unit, file arrivals.Arrival, cause *diag.Diagnostic, format string, args ...any) {
	if u.missed++; len(u.told) == maxTold {
		return
	}
	u.told = append(u.told, file.Path)
	warning := diag.Warnf(diag.Span{}, "Missed any events in %s%s", values.Printable(file.Path), fmt.Sprintf(format, args...))
	if cause != nil {
		warning.Span, warning.Hint = cause.Span, cause.Hint
	}
	s.warn(warning)
}

// extend gives a unit its probes in the file that is on offer, unless the run is ending. It reports whether it has.
func (s *Session) extend(u *Unit, file arrivals.Arrival, attach bool) (attached bool) {
	program, latest, err := lang.CheckLate(u.scope, s.scope, s.checkerOptions())
	if err == nil {
		if s.selectProbes(program) != nil || len(program.Probes) == 0 {
			return false
		}
		u.awaited = slices.DeleteFunc(u.awaited, func(awaited checked.Awaited) bool { return awaited.IsMetIn(program) })
		if attach {
			attached, err = s.attachLate(u, program, latest)
		}
	}
	switch {
	case err != nil:
		cause := diag.Errorf(diag.Span{}, "%v", err)
		if list, ok := errors.AsType[diag.List](err); ok {
			cause = list[0]
		} else {
			errors.As(err, &cause)
		}
		s.tellOfGap(u, file, cause, ", which cannot be probed: %s", cause.Message)
	case file.Held:
		s.notef("Attached the probes in %s", file.Path)
	case !attached:
		s.tellOfGap(u, file, nil, ", which process %d loaded as the run ended", file.PID)
	case file.Time == 0:
		s.tellOfGap(u, file, nil, " until now: it was found in process %d, and is probed from here on", file.PID)
	default:
		gap := time.Duration(procfs.Now() - file.Time).Round(100 * time.Microsecond)
		s.tellOfGap(u, file, nil, " for %v: process %d has just loaded it, and it is probed from here on", gap, file.PID)
	}
	return attached
}

// attachLate reports whether anything may have been attached. After an error, that stays idle.
func (s *Session) attachLate(u *Unit, program *checked.Program, latest *lang.Scope) (attached bool, err error) {
	if err := s.checkLimits(program); err != nil {
		return false, err
	}
	late := &Unit{checked: program, countsItself: u.countsItself}
	if late.plan, err = s.compiler.Extend(program, u.plan.Gate); err != nil {
		return false, err
	}
	if err := s.declare(late); err != nil {
		return false, err
	}
	if s.scope = latest; s.stacks == nil && late.needs() != (stacks.Needs{}) {
		return false, errors.New("its probes take stacks, and no other did")
	}
	if late.gate, err = u.gate.Behind(late.plan, s.words); err != nil {
		return false, err
	}
	if err := errors.Join(s.printer.Add(late.plan), s.prepareStacks(late), s.settleEarlier(late)); err != nil {
		return false, err
	}
	s.noteNeedOfRules(program)
	var programs []probes.Program
	for _, p := range late.plan.Programs {
		load := func(shape ebpf.ProgramSpec, pid int) (*ebpf.Program, error) { return s.load(late, p, shape, pid) }
		programs = append(programs, probes.Program{Targets: p.Targets, Cookies: p.ReadsCookie, Load: load})
	}
	u.attachment.Lock()
	defer u.attachment.Unlock()
	if u.attachment.Closed() {
		return false, nil
	}
	u.attachment.Failures = nil
	if err := s.probes.Attach(programs, &u.attachment); err != nil {
		return true, err
	}
	late.gate.Open()
	u.attached, u.plan.Programs = len(u.triggers)+int(u.attachment.Live.Load()), append(u.plan.Programs, late.plan.Programs...)
	if failures := u.attachment.Failures; failures != nil && program.Config.MissingProbes != config.Ignore {
		s.warn(diag.Warnf(failures[0].Target.Span, "Skipped %d of the probes in a file that was loaded later, such as %s: %v",
			len(failures), failures[0].Target, firstLine(failures[0].Err)))
	}
	return true, nil
}

// judgeAwaited applies missing_probes to those whose files never came.
func (s *Session) judgeAwaited(u *Unit) error {
	var errs diag.List
	for _, awaited := range u.awaited {
		missing := *awaited.Missing
		missing.Hint = cmp.Or(missing.Hint, "no traced process loaded it during the run")
		switch u.checked.Config.MissingProbes {
		case config.Error:
			errs = append(errs, &missing)
		case config.Warn:
			missing.Severity = diag.Warning
			s.warn(&missing)
		}
	}
	if errs == nil {
		return nil
	}
	return errs
}
