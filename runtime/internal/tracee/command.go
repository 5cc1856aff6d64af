package tracee

import (
	"time"

	"sonde/runtime/internal/child"
)

func (s *Set) startCommand() (err error) {
	o := s.options
	s.command, err = child.Start(o.Command, child.Options{Stdout: o.Stdout, User: o.User, Background: o.Background, OwnMounts: s.loads.ownMounts})
	if err == nil {
		s.first, s.pids, s.ended = s.command.PID(), []int{s.command.PID()}, s.command.Done()
	}
	return err
}

// HasCommand reports whether there is a command of -c. It is then FirstPID.
func (s *Set) HasCommand() bool { return s.command != nil }

// CommandIsSuspended reports whether there is one, which has yet to run an instruction.
func (s *Set) CommandIsSuspended() bool { return s.command != nil && s.command.Suspended() }

// ResumeCommand lets the command run. It is suspended just after its exec, so it repeats that if a probe is to see it.
func (s *Set) ResumeCommand(repeatExec bool) {
	if repeatExec {
		s.command.ResumeWithExec()
	} else {
		s.command.Resume()
	}
}

// CommandFailure waits for the command to end, and says how it went wrong. It is nil if it succeeded, or there is none.
func (s *Set) CommandFailure() error {
	if s.command == nil {
		return nil
	}
	return s.command.Failure()
}

// TerminateCommand asks the command to end, if there is one.
func (s *Set) TerminateCommand() {
	if s.command != nil {
		s.command.Terminate()
	}
}

// slowEnd is how long the command may take to end before the user is told of it.
const slowEnd = time.Second

// AwaitCommand waits for the command to end, and calls slow, unless that is nil, if it takes long.
// It sets no limit: a command that is killed while it cleans up may lose data.
func (s *Set) AwaitCommand(slow func()) {
	if s.command == nil {
		return
	}
	select {
	case <-s.command.Done():
		return
	case <-time.After(slowEnd):
	}
	if slow != nil {
		slow()
	}
	s.options.Log.Sayf("Waiting for %s (pid %d) to end after SIGTERM. Ctrl-C or another signal kills it.", s.command.Name(), s.command.PID())
	<-s.command.Done()
}
