package session

// Outside the event loop, as after begin or at a prompt's entry, the session waits for the output, which may take long.
// So it is not what stops the probes when a run is to end. Each unit's own goroutine does.

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sonde/lang/probe"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/tracee"
)

// A stopper stops the probes on time, detaches them, and takes units through their end.
type stopper struct {
	interactive bool
	log         *diagnostics.Log
	kernel      *kernel
	tracees     *tracee.Set
	stacks      *stackSupport
	output      *runOutput
	threads     *threadsRunner
	wakeups     wakeups

	// deadline is done once the run is to end. duration is that of a script, until its countdown starts.
	deadline context.Context
	expire   context.CancelFunc
	duration time.Duration

	// detaching waits for the kernel to let go of the probes of the stopped units.
	detaching sync.WaitGroup
	stopped   []*Unit
	// skipped counts the runs of their programs that the kernel left out.
	skipped uint64
}

// A stopState is what the stopper keeps in each unit.
type stopState struct {
	stopped bool
	// cancel ends the unit's goroutine, and running waits for it.
	cancel  context.CancelFunc
	running sync.WaitGroup
	// clockRunning waits until the interval and self probes have had their last turn.
	clockRunning sync.WaitGroup
	// iteratingThreads is set once threads:end has begun.
	iteratingThreads atomic.Bool
	detach           sync.Once
	skips            []skip
}

func (s *stopper) setDeadline(ctx context.Context, duration time.Duration) context.Context {
	s.deadline, s.expire = context.WithCancel(ctx)
	if s.duration = duration; s.interactive {
		s.startCountdown()
	}
	return s.deadline
}

func (s *stopper) startCountdown() {
	if s.duration > 0 {
		time.AfterFunc(s.duration, s.expire)
	}
	s.duration = 0
}

// threadsEndGrace is how long a unit's probes stay live for the sake of its threads:end.
const threadsEndGrace = 100 * time.Millisecond

// supervise starts a unit's goroutine, which runs its interval and self probes, and stops all its probes on time.
func (s *stopper) supervise(u *Unit) {
	traceesEnded := s.tracees.Ended()
	if s.interactive {
		traceesEnded = nil
	}
	s.output.limitCommandsAfter(s.deadline)
	clock := u.triggers.StartClock()
	hasThreadsEnd := slices.ContainsFunc(u.attachment.ThreadIterators, func(v probes.ThreadIterator) bool { return v.Name == string(probe.End) })
	linksStillNeeded := hasThreadsEnd || len(u.attachment.Iterators) > 0
	live, cancel := context.WithCancel(context.Background())
	u.stop.cancel = cancel
	u.stop.clockRunning.Add(1)
	u.stop.running.Go(func() {
		clock.Run(s.wakeups.notify, s.deadline.Done(), live.Done(), traceesEnded)
		u.stop.clockRunning.Done()
		if hasThreadsEnd {
			select {
			case <-live.Done():
			case <-time.After(threadsEndGrace):
			}
		}
		if !u.stop.iteratingThreads.Load() {
			u.gate.Stop()
		}
		if !linksStillNeeded {
			s.detach(u)
		}
	})
	s.startCountdown()
}

// stop makes a unit's probes idle at once, and detaches them.
func (s *stopper) stop(u *Unit) {
	if u.stop.stopped {
		return
	}
	u.stop.stopped = true
	u.gate.Reset()
	if u.stop.cancel != nil {
		u.stop.cancel()
	}
	u.stop.running.Wait()
	s.detach(u)
	s.stopped = append(s.stopped, u)
}

// detach may be called from any goroutine, and goes on in the background: the kernel takes a
// tenth of a second over it, in which the maps can be printed.
func (s *stopper) detach(u *Unit) {
	u.stop.detach.Do(func() {
		u.stop.skips = countSkipped(&u.attachment)
		s.detaching.Go(func() { s.wakeups.notify(u.attachment.Close()) })
	})
}

func (s *stopper) awaitDetached() {
	left := func() (links int64) {
		for _, unit := range s.stopped {
			links += unit.attachment.Live.Load()
		}
		return links
	}
	defer s.log.ShowProgress("Detaching probes: %d left", left)()
	s.detaching.Wait()
}

// end stops the units, handles their last events, and runs their end probes. last says that the run ends with them.
func (s *stopper) end(units []*Unit, last bool) error {
	var errs []error
	for _, u := range units {
		if u.started && s.deadline.Err() != nil {
			u.stop.clockRunning.Wait()
		}
		errs = append(errs, s.runThreadsEnd(u))
	}
	for _, u := range units {
		u.gate.Reset()
	}
	for _, u := range units {
		s.stop(u)
	}
	s.output.finishPoll()
	for _, u := range units {
		s.reportSkipped(u)
	}
	if slices.ContainsFunc(units, (*Unit).Lasts) {
		errs = append(errs, s.kernel.words.Wait())
	}
	s.stacks.awaitNames()
	s.output.catchUp()
	if last {
		s.output.endCommandLimit()
	}
	for _, u := range units {
		u.gate.Reset() // A program that was still running may have called exit().
		if u.started {
			errs = append(errs, u.runTriggers(probe.End, s.output.catchUp))
		}
		errs = append(errs, u.triggers.Close())
	}
	return errors.Join(errs...)
}

// runThreadsEnd comes while the unit's other probes are live, unless exit() has stopped them.
func (s *stopper) runThreadsEnd(u *Unit) error {
	if !u.started || u.stop.stopped {
		return nil
	}
	if u.Exited() {
		u.gate.Reset()
	}
	u.stop.iteratingThreads.Store(true)
	return s.threads.run(u, probe.End)
}

func (s *stopper) reportSkipped(u *Unit) {
	for _, skip := range u.stop.skips {
		s.skipped += skip.runs
		s.log.Warn(skip.warning)
	}
	u.stop.skips = nil
}
