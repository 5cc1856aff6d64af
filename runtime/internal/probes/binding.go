package probes

// The kernel limits a uprobe to a process by way of one thread, to which it is bound: breakpoints
// go in the address space that this thread has. So when the thread ends, or loses its place to
// another's exec, the probes must be bound to a new one.
//
// A multi-attach link takes only the main thread. From Linux 6.12 it goes on running its program
// for the other threads, and the breakpoints that are there stay. Then idle perf events on the
// new thread are enough to get new ones set. Otherwise the probes are made anew, as perf events.

import (
	"errors"
	"io"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/lang/probe"
	"sonde/usym/procfs"
)

// A binding is what an Attachment has in one process.
type binding struct {
	pid, thread int
	programs    []Program
	// links run the programs, and idle are the events that only get breakpoints set.
	links, idle []io.Closer
	// ready has the threads that have idle events too, since they were about to call exec.
	ready []int
}

// linksOutliveThread goes by a member that came in the same release, since a trial would need a process without a main thread.
func (s *Set) linksOutliveThread() bool {
	if !s.Features.Has(features.UprobeMulti) {
		return false
	}
	_, err := s.Types.Offset("uprobe_consumer", "cons_node")
	return err == nil
}

// attachToEach attaches the job to each process of -c or -p.
func (u uprobe) attachToEach(j job) error {
	for i, pid := range u.PIDs {
		if len(j.into.bindings) == i {
			j.into.bindings = append(j.into.bindings, &binding{pid: pid, thread: procfs.LiveThread(pid)})
		}
		at := j.into.bindings[i]
		at.ready = nil
		at.programs, j.repeats = append(at.programs, j.Program), j.repeats || i > 0
		if err := u.bind(j, at); err != nil {
			return err
		}
	}
	return nil
}

func (u uprobe) bind(j job, at *binding) error {
	defer j.into.moveLinks(len(j.into.links), &at.links)
	switch {
	case at.thread == at.pid && u.Features.Has(features.UprobeMulti):
		return u.attachTogether(&j, at.pid)
	case u.linksOutliveThread():
		return errors.Join(u.attachTogether(&j, at.pid), u.bindIdle(j, at))
	}
	j.onlyIn = at.pid // The kernel runs a perf event's uretprobe in every process that has any on that function.
	return u.attachSingly(&j, at.thread)
}

func (u uprobe) bindIdle(j job, at *binding) error {
	defer j.into.moveLinks(len(j.into.links), &at.idle)
	j.Load, j.Cookies, j.repeats, u.onReturn = loadIdle, false, true, false
	return u.attachSingly(&j, at.thread)
}

// moveLinks hands over the links from the first'th on.
func (a *Attachment) moveLinks(first int, to *[]io.Closer) {
	*to, a.links = append(*to, a.links[first:]...), a.links[:first]
}

func loadIdle(shape ebpf.ProgramSpec, _ int) (*ebpf.Program, error) {
	shape.Name, shape.License, shape.Instructions = "sonde_idle", "GPL", asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}
	return ebpf.NewProgram(&shape)
}

// BoundThread returns the thread that the probes in a process are bound to, or 0 if there are none.
func (a *Attachment) BoundThread(pid int) int {
	if at := a.bindingIn(pid); at != nil {
		return at.thread
	}
	return 0
}

func (a *Attachment) bindingIn(pid int) *binding {
	if i := slices.IndexFunc(a.bindings, func(at *binding) bool { return at.pid == pid }); i >= 0 {
		return a.bindings[i]
	}
	return nil
}

// Rebind binds the probes in a process to another of its threads. It reports whether they
// have gone on firing meanwhile, in the code that the process had.
func (s *Set) Rebind(a *Attachment, pid, thread int) (unbroken bool, err error) {
	at, unbroken := a.bindingIn(pid), s.linksOutliveThread()
	at.thread, at.ready = thread, nil
	bind, old := uprobe.bindIdle, Attachment{links: at.idle}
	if at.idle = nil; !unbroken {
		bind, old.links, at.links = uprobe.bind, at.links, nil
		err = old.Close() // Or old and new could both fire.
	}
	for _, program := range at.programs {
		u := uprobe{s, program.Targets[0].Kind == probe.Uretprobe}
		err = errors.Join(err, bind(u, job{Program: program, into: a, features: s.Features, repeats: true}, at))
	}
	return unbroken, errors.Join(err, old.Close())
}
