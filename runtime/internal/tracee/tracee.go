// Package tracee has the processes that the flags choose: the command of -c, those of -p, their
// descendants, and the members of cgroups or containers. It starts and ends the command, and builds the filter.
package tracee

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"sonde/bpf/ktypes"
	"sonde/runtime/internal/cgroups"
	"sonde/runtime/internal/child"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/engines"
	"sonde/runtime/internal/fdpoll"
	"sonde/runtime/internal/scope"
	"sonde/usym/procfs"
)

// Options says which processes are chosen.
type Options struct {
	// Command is run as a child, as User if that is set, with this Stdout. PIDs are processes that already run.
	Command string
	User    *child.User
	Stdout  *os.File
	PIDs    []int
	// Named are those of PIDs that were found by a name. It is no mistake if some have ended since.
	Named []int
	// Background keeps the terminal's input and its Ctrl-C from the command.
	Background bool
	// Follow adds the descendants, and limits every probe to them.
	Follow bool
	// OnlyCommand limits every probe to the command, as PIDs does to its processes.
	OnlyCommand bool
	// Cgroup is the folder of a group of processes to limit every probe to.
	Cgroup string
	// Containers, unless nil, limits every probe to those. The Tree that follows them is not asked for by Start.
	Containers *cgroups.Choice
	Tree       func() *cgroups.Tree

	Types *ktypes.Kernel
	Log   *diagnostics.Log
}

// A Set is the chosen processes of one run. It may be empty.
type Set struct {
	options Options
	// pids are the processes of -c or -p, and first is the one that was given first, or 0.
	pids    []int
	first   int
	command *child.Child
	ended   <-chan struct{}

	filter    scope.Filter
	hasFilter bool
	loads     loadBlocking
}

// Start starts the command of -c, which is suspended until ResumeCommand, or finds the processes of -p.
func Start(options Options) (*Set, error) {
	s := &Set{options: options}
	var err error
	switch {
	case options.Command != "":
		err = s.startCommand()
	case options.PIDs != nil:
		s.first, s.pids = options.PIDs[0], slices.Compact(slices.Sorted(slices.Values(options.PIDs)))
		s.ended, err = allEnded(s.pids, options.Named)
	}
	return s, err
}

// PIDs returns the processes of -c or -p.
func (s *Set) PIDs() []int { return s.pids }

// FirstPID returns the one of those that was given first, or 0.
func (s *Set) FirstPID() int { return s.first }

// Follows reports whether their descendants are chosen too.
func (s *Set) Follows() bool { return s.options.Follow }

// InCgroup reports whether a cgroup is chosen, or containers.
func (s *Set) InCgroup() bool { return s.options.Cgroup != "" || s.InContainers() }

// InContainers reports whether it is containers.
func (s *Set) InContainers() bool { return s.options.Containers != nil }

func (s *Set) folders() []string {
	if s.InContainers() {
		return s.options.Tree().ChosenFolders()
	}
	return []string{s.options.Cgroup}
}

// isSettingUp reports whether a process is an engine's own, which is in a container's cgroup with the machine's files.
func (s *Set) isSettingUp(pid int) bool { return s.InContainers() && engines.IsRuntime(pid) }

// Lister returns a way to list the processes that are chosen now, those of PIDs first. It is nil if no flag chooses any.
func (s *Set) Lister() func() []int {
	switch {
	case s.options.Follow:
		return func() []int {
			if s.CommandIsSuspended() {
				return s.pids
			}
			return slices.Concat(s.pids, scope.Family(s.pids))
		}
	case s.first != 0:
		return func() []int { return s.pids }
	case s.InCgroup():
		return func() []int { return slices.DeleteFunc(scope.ProcessesIn(s.folders()), s.isSettingUp) }
	}
	return nil
}

// Any reports whether a flag chooses any process.
func (s *Set) Any() bool { return s.Lister() != nil }

// FiltersByPID reports whether the filter limits every probe to PIDs, or to their families. As in bpftrace, -c alone does not.
func (s *Set) FiltersByPID() bool {
	return s.options.PIDs != nil || s.options.OnlyCommand || s.options.Follow
}

// Filter returns the test for the chosen processes. It admits all until BuildFilter.
func (s *Set) Filter() *scope.Filter { return &s.filter }

// BuildFilter makes the kernel objects that the filter needs, unless it has them.
func (s *Set) BuildFilter() (err error) {
	switch {
	case s.hasFilter:
		return nil
	case s.options.Follow:
		err = s.filter.OnlyFamily(s.pids, s.options.Types)
	case s.FiltersByPID():
		err = s.filter.OnlyProcesses(s.pids...)
	}
	if s.InContainers() {
		chosen, pending := s.options.Containers.Maps()
		s.filter.OnlyCgroups(chosen, pending, s.folders)
	} else if err == nil && s.InCgroup() {
		err = s.filter.OnlyCgroup(s.options.Cgroup, s.options.Log.Warnf)
	}
	s.hasFilter = err == nil
	return err
}

// CgroupMembership returns a way to ask whether a process was in the chosen cgroups at a recent time.
func (s *Set) CgroupMembership() (func(pid int, time uint64) bool, error) {
	isMember, err := s.filter.CgroupMembership(s.folders)
	return func(pid int, time uint64) bool { return isMember(pid, time) && !s.isSettingUp(pid) }, err
}

// Close releases the filter.
func (s *Set) Close() error {
	err := s.filter.Close()
	s.filter, s.hasFilter = scope.Filter{}, false
	return err
}

// Ended returns a channel that is closed once all of PIDs have ended. With none it never is.
func (s *Set) Ended() <-chan struct{} { return s.ended }

// allEnded returns a channel that is closed when each of the processes has ended.
func allEnded(pids, mayHaveEnded []int) (<-chan struct{}, error) {
	var ends []<-chan struct{}
	for _, pid := range pids {
		if end, err := processEnd(pid); err == nil {
			ends = append(ends, end)
		} else if !slices.Contains(mayHaveEnded, pid) || procfs.IsLive(procfs.LiveThread(pid)) {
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
	return fdpoll.Ready(fd, unix.POLLIN), nil
}
