package session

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

// A trigger is a probe that the runtime runs itself, by the kernel's test-run call. The kernel
// would skip a timer's program, uncounted, whenever another was running on that CPU.
type trigger struct {
	probe.Target
	program *ebpf.Program
	// signal is that of a self:signal probe.
	signal unix.Signal
}

// selfSignals are those that neither sonde nor Go has another use for.
var selfSignals = []unix.Signal{unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH}

func newTrigger(target probe.Target, program *ebpf.Program) (trigger, error) {
	t := trigger{Target: target, program: program}
	if target.Kind != probe.Self {
		return t, nil
	}
	if t.signal = unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(target.Name), "SIG")); !slices.Contains(selfSignals, t.signal) {
		return t, diag.Errorf(target.Span, "%s is not a signal that a script can take", target.Name).
			Hintf("use SIGUSR1, SIGUSR2, SIGALRM or SIGWINCH")
	}
	return t, nil
}

func (t trigger) run() (result uint32, err error) {
	onMainThread(func() { result, err = t.runHere() })
	return result, err
}

func (t trigger) runHere() (uint32, error) {
	result, err := t.program.Run(&ebpf.RunOptions{})
	if err != nil {
		return 0, fmt.Errorf("running %s: %w", t.Target, err)
	}
	return result, nil
}

func (u *Unit) triggersOf(kind probe.Kind) []trigger {
	return slices.DeleteFunc(slices.Clone(u.triggers), func(t trigger) bool { return t.Kind != kind })
}

func (u *Unit) closeTriggers() (err error) {
	for _, program := range u.triggered {
		err = errors.Join(err, program.Close())
	}
	u.triggered, u.triggers = nil, nil
	return err
}

// runAll runs the unit's probes of one kind in order, up to the first that calls exit().
func (u *Unit) runAll(kind probe.Kind, after func()) error {
	for _, t := range u.triggersOf(kind) {
		if u.gate.Exited() {
			break
		}
		if _, err := t.run(); err != nil {
			return err
		}
		after()
	}
	return nil
}

// prepareTriggers returns a function that runs the interval and self probes, until the unit stops or
// either channel is closed. It gets its own goroutine, so that a slow reader of the output does not make them late.
func (u *Unit) prepareTriggers(ran func(error)) func(told, targetEnded <-chan struct{}) {
	signals := make(chan os.Signal, 16)
	handlers := map[os.Signal][]trigger{}
	for _, t := range u.triggersOf(probe.Self) {
		handlers[t.signal] = append(handlers[t.signal], t)
		signal.Notify(signals, t.signal)
	}
	clock := newSchedule(u.triggersOf(probe.Interval), time.Now())
	run := func(due []trigger) {
		for _, t := range due {
			_, err := t.run()
			ran(err)
		}
	}
	return func(told, targetEnded <-chan struct{}) {
		defer signal.Stop(signals)
		for {
			select {
			case received := <-signals:
				run(handlers[received])
				continue
			case <-clock.next():
				run(clock.take(time.Now()))
				continue
			case <-u.stopping:
			case <-targetEnded:
			case <-told:
				// The tick that --duration ends on still counts.
				for end := time.Now(); len(clock.timers) > 0 && clock.first().Before(end) && time.Since(end) < maxLag; {
					run(clock.take(end))
				}
			}
			return
		}
	}
}

// A schedule keeps interval probes on multiples of their periods, so that they do not drift.
type schedule struct {
	timers []timer
}

type timer struct {
	trigger
	due time.Time
}

func newSchedule(triggers []trigger, start time.Time) *schedule {
	s := &schedule{}
	for _, t := range triggers {
		s.timers = append(s.timers, timer{t, start.Add(time.Duration(t.Period()))})
	}
	return s
}

func (s *schedule) first() time.Time {
	return slices.MinFunc(s.timers, func(a, b timer) int { return a.due.Compare(b.due) }).due
}

// next returns a channel that is ready when a timer is due. With no timers it never is.
func (s *schedule) next() <-chan time.Time {
	if len(s.timers) == 0 {
		return nil
	}
	return time.After(time.Until(s.first()))
}

// maxLag is how far a timer catches up after a delay. Beyond it, as after a suspend, it skips ticks.
const maxLag = 100 * time.Millisecond

// take returns the probes that are due first, in the script's order.
func (s *schedule) take(now time.Time) []trigger {
	first := s.first()
	var due []trigger
	for i := range s.timers {
		if t := &s.timers[i]; t.due.Equal(first) {
			period := time.Duration(t.Period())
			due = append(due, t.trigger)
			t.due = t.due.Add(period + max(0, now.Sub(first)-maxLag)/period*period)
		}
	}
	return due
}
