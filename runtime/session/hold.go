package session

// The command of -c can be made to wait for sonde at each new program or library: see package hold.

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/codegen"
	"sonde/lang/checked"
	"sonde/lang/config"
	"sonde/runtime/internal/hold"
	"sonde/runtime/internal/scope"
)

// holding is the session's side of that.
type holding struct {
	// ownMounts says that the command was started so that it can be held, and refused that this failed.
	ownMounts, refused bool
	hold               *hold.Hold
	// forRules is set once a program depends on stacks.
	forRules atomic.Bool
}

// needsHold reports whether a program would lose events if the command did not wait.
func (s *Session) needsHold(program *checked.Program) bool {
	return needsRules(program) || program.Awaited != nil || s.probes.Interest().ByName() && s.probes.CommandMayLoadMore()
}

func needsRules(program *checked.Program) bool {
	return program.Config.Unwind != config.UnwindFP && codegen.DependsOnStacks(program)
}

// noteNeedOfRules makes the command wait for unwind rules from now on, if a program needs that.
func (s *Session) noteNeedOfRules(program *checked.Program) {
	if needsRules(program) {
		s.holding.forRules.Store(true)
	}
}

// suitCommand starts the command anew, with mounts of its own, if a program needs it held. That is
// known only once the program is checked, which takes the command's files. The first one has not
// run an instruction. The program must then be checked again.
func (s *Session) suitCommand(program *checked.Program) (restarted bool, err error) {
	if s.child == nil || s.holding.ownMounts || s.holding.refused || !s.child.Held() || len(s.units) > 0 || len(s.layouts()) > 0 ||
		!s.needsHold(program) || !s.features.Has(features.Fanotify) {
		return false, nil
	}
	if err := errors.Join(s.startAfresh(), s.filter.Close()); err != nil {
		return false, err
	}
	s.probes.Close()
	s.child.Terminate()
	<-s.child.Done()
	s.filter, s.holding.ownMounts = scope.Filter{}, true
	if err = s.startTarget(); err != nil { // A sandbox may forbid namespaces.
		s.holding.ownMounts, s.holding.refused = false, true
		err = s.startTarget()
	}
	if s.openProbes(); err == nil && s.results != nil {
		err = s.chooseProcesses()
	}
	return true, err
}

// startHold comes before the command is released.
func (s *Session) startHold() {
	if !s.holding.ownMounts || s.holding.hold != nil || !s.child.Held() {
		return
	}
	stacks, files := s.stacks, s.arrivals
	var err error
	s.holding.hold, err = hold.Start(s.pid, func(thread int, file *os.File) {
		if files != nil && (s.Follow || unix.Tgkill(s.pid, thread, 0) == nil) {
			files.Announce(thread, file)
		}
		if stacks != nil && s.holding.forRules.Load() { // --probe-filter may have left no stack.
			stacks.Require(thread, file)
		}
	})
	if err != nil {
		s.warnf("%s cannot be made to wait at each file that it loads: %v", s.child.Name(), err)
	}
}

// endHold comes before the services that it calls are closed.
func (s *Session) endHold() {
	if s.holding.hold == nil {
		return
	}
	unshared, err := s.holding.hold.Close()
	if s.holding.hold = nil; err != nil {
		s.warnf("%s stopped waiting at each file that it loads: %v", s.child.Name(), err)
	}
	if len(unshared) > 0 {
		s.warnf("%s had a mount namespace of its own, and a change at %s did not cross it, as this machine's mounts are not shared; --no-feature %s avoids that",
			s.child.Name(), strings.Join(unshared, ", "), features.Fanotify)
	}
}
