// Package triggers runs the probes that the kernel does not: begin, end, interval, self, test and bench.
//
// It uses the kernel's test-run call. The kernel would skip a timer's program, uncounted, whenever
// another was running on that CPU.
package triggers

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sonde/lang/diag"
	"sonde/lang/probe"
)

// A Trigger is one such probe.
type Trigger struct {
	probe.Target
	Program *ebpf.Program
	// signal is that of a self:signal probe.
	signal unix.Signal
}

// Signals are those that a script can take, since neither sonde nor Go has another use for them.
var Signals = []unix.Signal{unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH}

// Run runs the probe on the main thread.
func (t Trigger) Run() (result uint32, err error) {
	OnMainThread(func() { result, err = t.RunHere() })
	return result, err
}

// RunHere runs the probe on the caller's thread.
func (t Trigger) RunHere() (uint32, error) {
	result, err := t.Program.Run(&ebpf.RunOptions{})
	if err != nil {
		return 0, fmt.Errorf("running %s: %w", t.Target, err)
	}
	return result, nil
}

// A Set is the triggers of one unit.
type Set struct {
	triggers []Trigger
	programs []*ebpf.Program
}

// Add makes a trigger of each of a program's targets. The set closes the program, even after an error.
func (s *Set) Add(program *ebpf.Program, targets []probe.Target) error {
	s.programs = append(s.programs, program)
	for _, target := range targets {
		t := Trigger{Target: target, Program: program}
		if target.Kind == probe.Self {
			if t.signal = unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(target.Name), "SIG")); !slices.Contains(Signals, t.signal) {
				return diag.Errorf(target.Span, "%s is not a signal that a script can take", target.Name).
					Hintf("use SIGUSR1, SIGUSR2, SIGALRM or SIGWINCH")
			}
		}
		s.triggers = append(s.triggers, t)
	}
	return nil
}

// Len returns the number of triggers.
func (s *Set) Len() int { return len(s.triggers) }

// Of returns the triggers of one kind, in the script's order.
func (s *Set) Of(kind probe.Kind) []Trigger {
	return slices.DeleteFunc(slices.Clone(s.triggers), func(t Trigger) bool { return t.Kind != kind })
}

// Close unloads the programs, and leaves the set empty.
func (s *Set) Close() (err error) {
	for _, program := range s.programs {
		err = errors.Join(err, program.Close())
	}
	*s = Set{}
	return err
}

// A Clock runs the interval and self probes of a set.
type Clock struct {
	schedule *schedule
	signals  chan os.Signal
	handlers map[os.Signal][]Trigger
}

// StartClock starts the periods, and takes the signals, from now. The caller goes on to Run it.
func (s *Set) StartClock() *Clock {
	c := &Clock{signals: make(chan os.Signal, 16), handlers: map[os.Signal][]Trigger{}}
	for _, t := range s.Of(probe.Self) {
		c.handlers[t.signal] = append(c.handlers[t.signal], t)
		signal.Notify(c.signals, t.signal)
	}
	c.schedule = newSchedule(s.Of(probe.Interval), time.Now())
	return c
}

// Run calls ran after each probe that it runs, and returns when any of the channels is closed.
// After deadline it first runs the probes that were due, since the tick that --duration ends on still counts.
func (c *Clock) Run(ran func(error), deadline, stopped, traceesEnded <-chan struct{}) {
	defer signal.Stop(c.signals)
	run := func(due []Trigger) {
		for _, t := range due {
			_, err := t.Run()
			ran(err)
		}
	}
	for {
		select {
		case received := <-c.signals:
			run(c.handlers[received])
			continue
		case <-c.schedule.next():
			run(c.schedule.take(time.Now()))
			continue
		case <-stopped:
		case <-traceesEnded:
		case <-deadline:
			for end := time.Now(); len(c.schedule.timers) > 0 && c.schedule.first().Before(end) && time.Since(end) < maxLag; {
				run(c.schedule.take(end))
			}
		}
		return
	}
}
