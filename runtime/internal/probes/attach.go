package probes

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"

	"sonde/lang/probe"
)

// A Program is generated code, and the targets that it is for. They are of one kind.
type Program struct {
	Targets []probe.Target
	// Cookies is set if the code reads the attach cookie: the index of its target.
	Cookies bool
	// Typed is set if the verifier must know the types of the arguments.
	Typed bool
	// Load loads the code with the type and attachment fields of shape. Given a pid, it runs only in that process.
	Load func(shape ebpf.ProgramSpec, pid int) (*ebpf.Program, error)
	// standsFor, if set, is the cookie of all the targets, which have been added for a program that was made for others.
	standsFor *int
}

// A Failure is a target that could not be attached.
type Failure struct {
	Target probe.Target
	Err    error
	// FromWildcard is set if only a wildcard named the target.
	FromWildcard bool
}

// Loaded is a program in the kernel, and the first of its targets.
type Loaded struct {
	*ebpf.Program
	Target probe.Target
}

// An Attachment holds what attaching has made. All of it is descriptors, so the kernel
// undoes it however the process ends.
type Attachment struct {
	// Mutex is for whatever uses the links once they are live, since any goroutine may call Close.
	sync.Mutex
	closed bool

	Programs []Loaded
	Failures []Failure
	// Iterators and ThreadIterators are run by the runtime, once.
	Iterators       []Iterator
	ThreadIterators []ThreadIterator
	// Live counts the targets while they are attached, and then the links while they are
	// detached. It may be read at any time, to show progress.
	Live atomic.Int64

	links []io.Closer
	// bindings have the links that are limited to a process.
	bindings []*binding
	// sampling has those of the links that follow the CPUs.
	sampling sampling
	// kprobes are those of the links that may count the hits that they miss.
	kprobes []kprobeLink
	// watchpoints has the links of each watched address.
	watchpoints map[uint64][]io.Closer
}

// ProgramType returns the type of the programs of a kind of probe.
func ProgramType(kind probe.Kind) ebpf.ProgramType {
	switch kind {
	case probe.Kprobe, probe.Kretprobe, probe.Uprobe, probe.Uretprobe, probe.USDT:
		return ebpf.Kprobe
	case probe.Profile, probe.Software, probe.Hardware, probe.Watchpoint:
		return ebpf.PerfEvent
	case probe.Fentry, probe.Fexit, probe.Iter, probe.Threads, probe.Tasks:
		return ebpf.Tracing
	case probe.Tracepoint:
		return ebpf.TracePoint
	}
	return ebpf.RawTracepoint // Every kernel can also run one of these on request.
}

// lastRunsFirst has the kinds for which the kernel runs a target's newest program first.
var lastRunsFirst = []probe.Kind{
	probe.Uprobe, probe.USDT, probe.Kprobe, probe.Fentry, probe.Fexit, probe.Software, probe.Watchpoint,
}

// Attach attaches the programs so that those of one target run in the order given. It stops
// at a program that does not load, and notes each target that refuses one in a.Failures.
// The caller closes the Attachment even after an error.
func (s *Set) Attach(programs []Program, a *Attachment) error {
	s.callers.expect(programs, a)
	var forward, backward, returns []Program
	for _, program := range programs {
		switch first := program.Targets[0]; {
		case first.Kind == probe.Uretprobe: // A function's first instruction may be its exit too.
			returns = append(returns, program)
		case slices.Contains(lastRunsFirst, first.Kind) && !isClock(first):
			backward = append(backward, program)
		default:
			forward = append(forward, program)
		}
	}
	slices.SortStableFunc(returns, func(a, b Program) int { return cmp.Compare(returnOrder(a), returnOrder(b)) })
	backward = append(backward, returns...)
	slices.Reverse(backward)
	for _, program := range slices.Concat(forward, backward) {
		// Without the program that faults pages in, a read of one fails, which is counted.
		first := program.Targets[0]
		if err := s.providers[first.Kind].attach(&job{Program: program, into: a, features: s.Features, warn: s.Warn}); err != nil && !first.Breakpoint.FaultsIn {
			return err
		}
	}
	return s.serveRequests()
}

// returnOrder puts the returns that one instruction may stand for in the order in which they happen.
func returnOrder(p Program) int {
	switch b := p.Targets[0].Breakpoint; {
	case b.Role == probe.AtCaller, b.Role == probe.Enters:
		return 0
	case b.Group == 0:
		return 1
	}
	return 2
}

// closers is how many links are closed at once. Each close waits for the kernel's
// grace periods, and those that wait together share them.
const closers = 64

// Closed reports whether it is too late to attach more. The caller holds the lock.
func (a *Attachment) Closed() bool { return a.closed }

// Close detaches everything.
func (a *Attachment) Close() error {
	a.Lock()
	defer a.Unlock()
	a.closed, a.watchpoints = true, nil
	a.sampling.stop()
	for _, at := range a.bindings {
		a.links = slices.Concat(a.links, at.links, at.idle)
	}
	a.bindings = nil
	errs := make([]error, len(a.links))
	slots := make(chan struct{}, closers)
	a.Live.Store(int64(len(a.links)))
	var wait sync.WaitGroup
	for i, link := range a.links {
		slots <- struct{}{}
		wait.Go(func() {
			errs[i] = link.Close()
			a.Live.Add(-1)
			<-slots
		})
	}
	wait.Wait()
	for _, program := range a.Programs {
		errs = append(errs, program.Close())
	}
	a.links, a.kprobes, a.Programs = nil, nil, nil
	return errors.Join(errs...)
}
