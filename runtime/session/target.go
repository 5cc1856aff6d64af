package session

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/child"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
)

// startTarget starts the command of -c, or takes hold of the processes of -p.
func (s *Session) startTarget() (err error) {
	switch {
	case s.Command != "":
		stdout := os.Stdout
		if s.format.IsProfile() && s.Output == "" {
			stdout = os.Stderr
		}
		if s.child, err = child.Start(s.Command, child.Options{Stdout: stdout, User: s.user, Background: s.Interactive, OwnMounts: s.holding.ownMounts}); err != nil {
			return err
		}
		s.pid, s.pids, s.targetEnded = s.child.PID(), []int{s.child.PID()}, s.child.Done()
	case s.PIDs != nil:
		s.pid, s.pids = s.PIDs[0], slices.Compact(slices.Sorted(slices.Values(s.PIDs)))
		s.targetEnded, err = allEnded(s.pids)
	}
	return err
}

func (s *Session) reportTargetEnd() {
	if len(s.pids) > 1 {
		fmt.Fprintf(s.Stderr, "All %d processes have ended\n", len(s.pids))
	} else {
		fmt.Fprintf(s.Stderr, "Process %d has ended\n", s.pid)
	}
}

// allEnded returns a channel that is closed when each of the processes has ended.
func allEnded(pids []int) (<-chan struct{}, error) {
	ends := make([]<-chan struct{}, len(pids))
	for i, pid := range pids {
		var err error
		if ends[i], err = processEnd(pid); err != nil {
			return nil, err
		}
	}
	all := make(chan struct{})
	go func() {
		defer close(all)
		for _, end := range ends {
			<-end
		}
	}()
	return all, nil
}

// releaseChild lets the child run. It is held just after its exec, which a script may be waiting to see.
func (s *Session) releaseChild(u *Unit) {
	s.startHold()
	watchesExec := func(name string) bool { return strings.Contains(name, "exec") || strings.Contains(name, "bprm") }
	for _, program := range u.plan.Programs {
		for _, target := range program.Targets {
			if probes.BinaryOf(target) == nil && watchesExec(target.Name) {
				s.child.Restart()
				return
			}
		}
	}
	s.child.Release()
}

// processEnd returns a channel that is closed when all of a process's threads have ended.
func processEnd(pid int) (<-chan struct{}, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	switch {
	case errors.Is(err, unix.ESRCH) || pid > 1<<22:
		return nil, fmt.Errorf("-p: there is no process %d", pid)
	case errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT):
		return nil, fmt.Errorf("-p: %d is a thread; give its process's id, and filter by tid", pid)
	case err != nil:
		return nil, fmt.Errorf("-p: process %d: %w", pid, err)
	}
	return whenPolled(fd, unix.POLLIN), nil
}

// whenPolled returns a channel that is closed once a descriptor has the event, an error or a hang-up.
func whenPolled(fd int, event int16) <-chan struct{} {
	ready := make(chan struct{})
	go func() {
		defer close(ready)
		for {
			if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, -1); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	}()
	return ready
}

// chooseProcesses builds the filter. As in bpftrace, -c alone is none.
func (s *Session) chooseProcesses() (err error) {
	switch {
	case s.Follow:
		err = s.filter.OnlyFamily(s.pids, s.kernel)
	case s.PIDs != nil || s.OnlyCommand:
		err = s.filter.OnlyProcesses(s.pids...)
	}
	if err == nil && s.cgroup != "" {
		err = s.filter.OnlyCgroup(s.cgroup, s.warnf)
	}
	return err
}

func (s *Session) findCgroup() (err error) {
	switch {
	case s.Cgroup != "":
		s.cgroup, err = scope.FindCgroup(s.Cgroup)
	case s.SystemdUnit != "":
		s.cgroup, err = scope.FindUnit(s.SystemdUnit)
	}
	return err
}

// tracedProcesses returns a way to list the processes that the flags choose, the target first, or nil.
func (s *Session) tracedProcesses() func() []int {
	switch {
	case s.Follow:
		return func() []int {
			if s.child != nil && s.child.Held() {
				return s.pids
			}
			return slices.Concat(s.pids, scope.Family(s.pids))
		}
	case s.pid != 0:
		return func() []int { return s.pids }
	case s.cgroup != "":
		return func() []int { return scope.ProcessesIn(s.cgroup) }
	}
	return nil
}

// notifySystemd tells the service manager of a change of state, if sonde runs as a Type=notify service.
func (s *Session) notifySystemd(state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.Sendto(fd, []byte(state), unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: socket}), unix.Close(fd))
	}
	if err != nil {
		s.warnf("cannot notify systemd: %v", err)
	}
}
