package tracee

// The command can be made to wait for sonde each time that it loads a program or a library.
// That takes a mount namespace of its own, which a command gets only if a script needs it.

import (
	"os"
	"strings"

	"sonde/bpf/features"
	"sonde/runtime/internal/fanotify"
)

type loadBlocking struct {
	// ownMounts says that the command has such a namespace, and refused that it could not be given one.
	ownMounts, refused bool
	blocker            *fanotify.Blocker
}

// MayGetOwnMounts reports whether RestartWithOwnMounts is possible, and has not been tried.
func (s *Set) MayGetOwnMounts() bool {
	return s.CommandIsSuspended() && !s.loads.ownMounts && !s.loads.refused
}

// RestartWithOwnMounts replaces the command, which has not run an instruction, by one whose loads can be blocked.
func (s *Set) RestartWithOwnMounts() error {
	hadFilter := s.hasFilter
	if err := s.Close(); err != nil {
		return err
	}
	s.command.Terminate()
	<-s.command.Done()
	s.loads.ownMounts = true
	err := s.startCommand()
	if err != nil { // A sandbox may forbid namespaces.
		s.loads = loadBlocking{refused: true}
		err = s.startCommand()
	}
	if err == nil && hadFilter {
		err = s.BuildFilter()
	}
	return err
}

// BlockLoads makes each thread of the command's family wait for prepare before it maps a file, if
// the command has mounts of its own. It comes before ResumeCommand. Many goroutines call prepare at once.
func (s *Set) BlockLoads(prepare func(thread int, file *os.File)) {
	if !s.loads.ownMounts || s.BlocksLoads() || !s.CommandIsSuspended() {
		return
	}
	var err error
	if s.loads.blocker, err = fanotify.BlockLoads(s.first, prepare); err != nil {
		s.options.Log.Warnf("%s cannot be made to wait at each file that it loads: %v", s.command.Name(), err)
	}
}

// BlocksLoads reports whether that is in force.
func (s *Set) BlocksLoads() bool { return s.loads.blocker != nil }

// UnblockLoads returns when no call of prepare is left.
func (s *Set) UnblockLoads() {
	if !s.BlocksLoads() {
		return
	}
	unshared, err := s.loads.blocker.Close()
	if s.loads.blocker = nil; err != nil {
		s.options.Log.Warnf("%s stopped waiting at each file that it loads: %v", s.command.Name(), err)
	}
	if len(unshared) > 0 {
		s.options.Log.Warnf("%s had a mount namespace of its own, and a change at %s did not cross it, as this machine's mounts are not shared; --no-feature %s avoids that",
			s.command.Name(), strings.Join(unshared, ", "), features.Fanotify)
	}
}
