package session

// A file that a chosen process loads during the run gets the probes that name it. The unit's blocks
// are checked and compiled for that file, against the maps as they are. This extension of the unit
// joins its attachment.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/newfiles"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/tracee"
	"sonde/usym/procfs"
)

// A lateAttacher keeps the live units' user probes in step with the chosen processes.
type lateAttacher struct {
	log      *diagnostics.Log
	tracees  *tracee.Set
	probes   *probes.Set
	units    *unitList
	compiler *compiler
	attacher *attacher
	wakeups  wakeups

	// These come with the first unit that has a user probe, if the flags choose any process.
	watcher  *newfiles.Watcher
	rebinder *rebinder
}

// A lateState is what the lateAttacher keeps in each unit.
type lateState struct {
	interest probes.Interest
	// awaited has the probes that have had no target so far.
	awaited []checked.Awaited
	// missed counts the files in which events may have been missed, and reported has the paths of the first.
	missed   int
	reported []string
}

// watch comes before a unit's probes are attached.
func (l *lateAttacher) watch(u *Unit) {
	switch {
	case len(u.late.interest) == 0:
		return
	case l.watcher != nil:
		l.watcher.StartOver()
		return
	}
	var err error
	warn := func(err error) { l.log.Warnf("files that are loaded later may not be probed: %v", err) }
	options := newfiles.Options{List: l.tracees.Lister(), Descendants: l.tracees.Follows(), Wake: func() { l.wakeups.notify(nil) }, Warn: warn}
	if l.tracees.FirstPID() == 0 {
		options.Member, err = l.tracees.CgroupMembership()
	}
	if err == nil {
		l.watcher, err = newfiles.Start(options)
	}
	if err == nil {
		l.rebinder = &rebinder{log: l.log, tracees: l.tracees, probes: l.probes, units: l.units, watcher: l.watcher}
		err = l.rebinder.start()
	}
	if err != nil {
		warn(err)
	}
}

// beforeLoad returns a function for any goroutine, which waits until a file that a thread is about to map has its probes.
func (l *lateAttacher) beforeLoad() func(thread int, file *os.File) {
	watcher, command, follows := l.watcher, l.tracees.FirstPID(), l.tracees.Follows()
	return func(thread int, file *os.File) {
		if watcher != nil && (follows || unix.Tgkill(command, thread, 0) == nil) {
			watcher.Announce(thread, file)
		}
	}
}

// poll deals with what has changed in the chosen processes.
func (l *lateAttacher) poll() {
	if l.watcher != nil {
		l.rebinder.poll()
		l.handle(l.watcher.Take(), true)
	}
}

// stop ends the watch, and reports what came too late.
func (l *lateAttacher) stop() {
	if l.watcher == nil {
		return
	}
	l.rebinder.poll()
	last, lost := l.watcher.Close()
	l.wakeups.notify(l.rebinder.close())
	l.watcher, l.rebinder = nil, nil
	l.handle(last, false)
	for _, u := range l.units.live {
		if more := u.late.missed - len(u.late.reported); more > 0 {
			l.log.Warnf("Events may have been missed in %d more files that were loaded during the run", more)
		}
	}
	if lost && (l.tracees.Follows() || l.tracees.FirstPID() == 0) && !l.tracees.BlocksLoads() {
		l.log.Warnf("The kernel dropped reports of new mappings, so the files of a short-lived process may not have been probed")
	}
}

func (l *lateAttacher) handle(files []newfiles.Load, attach bool) {
	for _, file := range files {
		for _, u := range l.units.live {
			switch {
			case !u.started || u.stop.stopped:
			case file.File != nil:
				l.probes.Offer(u.late.interest, file.File, file.Thread, func() bool { return l.extend(u, file, attach) })
			case u.late.interest.Names(file.Path) && !slices.Contains(u.late.reported, file.Path):
				l.reportGap(u, file, nil, ": process %d ended before that file could be opened", file.PID)
			}
		}
		file.Done()
	}
}

// extend gives a unit its probes in the file that is on offer, unless the run is ending. It reports whether it has.
func (l *lateAttacher) extend(u *Unit, file newfiles.Load, attach bool) (attached bool) {
	extension, err := l.compiler.checkExtension(u)
	if err == nil {
		if extension == nil {
			return false
		}
		u.late.awaited = slices.DeleteFunc(u.late.awaited, func(awaited checked.Awaited) bool { return awaited.IsMetIn(extension.checked) })
		if attach {
			attached, err = l.compileAndAttach(u, extension)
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
		l.reportGap(u, file, cause, ", which cannot be probed: %s", cause.Message)
	case file.Blocked:
		l.log.Notef("Attached the probes in %s", file.Path)
	case !attached:
		l.reportGap(u, file, nil, ", which process %d loaded as the run ended", file.PID)
	case file.Time == 0:
		l.reportGap(u, file, nil, " until now: it was found in process %d, and is probed from here on", file.PID)
	default:
		gap := time.Duration(procfs.Now() - file.Time).Round(100 * time.Microsecond)
		l.reportGap(u, file, nil, " for %v: process %d has just loaded it, and it is probed from here on", gap, file.PID)
	}
	return attached
}

func (l *lateAttacher) compileAndAttach(u, extension *Unit) (attached bool, err error) {
	if err := l.compiler.compileExtension(u, extension); err != nil {
		return false, err
	}
	return l.attacher.attachExtension(u, extension)
}

// maxReported is how many files a unit's warnings name.
const maxReported = 20

// reportGap reports missed events in a file. The cause, if not nil, gives a place and a hint.
func (l *lateAttacher) reportGap(u *Unit, file newfiles.Load, cause *diag.Diagnostic, format string, args ...any) {
	if u.late.missed++; len(u.late.reported) == maxReported {
		return
	}
	u.late.reported = append(u.late.reported, file.Path)
	warning := diag.Warnf(diag.Span{}, "Missed any events in %s%s", report.Printable(file.Path), fmt.Sprintf(format, args...))
	if cause != nil {
		warning.Span, warning.Hint = cause.Span, cause.Hint
	}
	l.log.Warn(warning)
}

// reportNeverLoaded applies missing_probes to the probes whose files never came.
func (l *lateAttacher) reportNeverLoaded(u *Unit) error {
	var errs diag.List
	for _, awaited := range u.late.awaited {
		missing := *awaited.Missing
		missing.Hint = cmp.Or(missing.Hint, "no traced process loaded it during the run")
		switch u.checked.Config.MissingProbes {
		case config.Error:
			errs = append(errs, &missing)
		case config.Warn:
			missing.Severity = diag.Warning
			l.log.Warn(&missing)
		}
	}
	if errs == nil {
		return nil
	}
	return errs
}
