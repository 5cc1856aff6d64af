package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sonde/lang"
	"sonde/lang/probe"
)

// Start runs a unit's begin probes, makes its other probes live, and lets the child go.
func (s *Session) Start(u *Unit) error {
	if s.stacks != nil {
		s.stacks.AwaitRules()
	}
	s.results.begun, u.started = true, true
	if err := u.runAll(probe.Begin, func() {}); err != nil {
		return err
	}
	u.gate.Open()
	if err := s.visitThreads(u, probe.Begin); err != nil {
		return err
	}
	if err := u.attachment.StartClocks(); err != nil {
		return err
	}
	s.keepTime(u)
	if !s.Quiet && s.Mode == Trace && (!s.Interactive || u.Stays()) {
		s.printer.Attached(u.attached)
	}
	s.notifySystemd("READY=1")
	if s.child != nil && u.lasts && !u.gate.Exited() {
		s.releaseChild(u)
	}
	s.drain()
	return s.runIterators(u)
}

// runIterators serves the ring meanwhile, since one pass can send more than that holds.
func (s *Session) runIterators(u *Unit) error {
	for _, iterator := range u.attachment.Iterators {
		ctx, done := context.WithCancel(context.Background())
		var said strings.Builder
		var err error
		go func() {
			defer done()
			err = iterator.Run(&said)
		}()
		for ctx.Err() == nil {
			s.drain()
			time.Sleep(time.Millisecond)
		}
		s.drain()
		s.results.iterated = s.results.iterated || said.Len() > 0
		if _, writeErr := io.WriteString(s.results.file, said.String()); err != nil || writeErr != nil {
			return errors.Join(err, writeErr)
		}
	}
	return nil
}

// Lasts reports whether the unit has probes that are yet to fire once it has started.
func (u *Unit) Lasts() bool { return u.lasts }

// Exited reports whether the unit has called exit().
func (u *Unit) Exited() bool { return u.gate.Exited() }

// report takes the outcome of work on another goroutine, and prompts the event loop.
func (s *Session) report(err error) {
	if err != nil {
		select {
		case s.failed <- err:
		default:
		}
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Programs wake the loop only when the ring is filling or something must be done at once,
// since a wake-up costs the traced program more than an event does. So the loop also polls.
const (
	busyPoll = 5 * time.Millisecond
	idlePoll = 40 * time.Millisecond
)

// Wait handles events until the context is done, or until the run is over: a script called
// exit(), or the target ended. A prompt outlives the target, so that its maps can be looked at.
func (s *Session) Wait(ctx context.Context) (over bool, err error) {
	if s.printer == nil {
		<-ctx.Done()
		return false, nil
	}
	delay := busyPoll
	poll := time.NewTimer(delay)
	defer poll.Stop()
	for {
		before := s.events
		s.follow()
		s.drain()
		s.printer.Poll(s.drain)
		s.thrift.poll()
		if err := s.flush(); err != nil {
			return true, err
		}
		if slices.ContainsFunc(s.units, (*Unit).Exited) {
			return true, nil
		}
		if delay = min(2*delay, idlePoll); s.events != before {
			delay = busyPoll
		}
		poll.Reset(delay)
		select {
		case <-s.wake:
		case <-poll.C:
		case <-ctx.Done():
			return false, nil
		case err := <-s.failed:
			return true, err
		case <-s.results.readerGone:
			return true, unix.EPIPE
		case <-s.targetEnded:
			s.targetEnded = nil
			if s.reportChild(ctx); !s.Interactive {
				return true, nil
			}
			s.drain()
			s.reportTargetEnd()
		}
	}
}

// reportChild keeps quiet about a child that the same Ctrl-C has ended.
func (s *Session) reportChild(ctx context.Context) {
	if s.child == nil || s.child.Failure() == nil {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(busyPoll):
		s.drain()
		fmt.Fprintln(s.Stderr, s.child.Failure())
	}
}

// childPatience is how long the child may take to end before the user is told of it.
const childPatience = time.Second

// awaitChild sets no limit: a command that is killed while it cleans up may lose data.
func (s *Session) awaitChild() {
	select {
	case <-s.child.Done():
		return
	case <-time.After(childPatience):
	}
	if s.Waiting != nil {
		s.Waiting()
	}
	fmt.Fprintf(s.Stderr, "Waiting for %s (pid %d) to end after SIGTERM. Ctrl-C or another signal kills it.\n", s.child.Name(), s.child.PID())
	<-s.child.Done()
}

// drain handles the events that are in the ring now. Later ones wait for the next call, so
// that it returns however fast they come.
func (s *Session) drain() {
	s.drainRing(s.ring)
	if s.replyRing != nil {
		s.drainRing(s.replyRing)
	}
}

func (s *Session) drainRing(r *eventRing) {
	if r.Pending() == 0 {
		return
	}
	r.Drain(func(record []byte) {
		s.printer.Handle(record)
		s.events++
	})
	_ = s.printer.Flush() // The printer keeps its first error, and Wait or Finish returns it.
}

// stop makes a unit's probes idle at once, and detaches them.
func (s *Session) stop(u *Unit) {
	if u.stopped {
		return
	}
	u.stopped = true
	u.gate.Shut()
	close(u.stopping)
	u.running.Wait()
	s.detach(u)
	s.leaving = append(s.leaving, u)
}

func (s *Session) awaitDetach() {
	left := func() (links int64) {
		for _, unit := range s.leaving {
			links += unit.attachment.Live.Load()
		}
		return links
	}
	s.showProgress("Detaching probes: %d left", left, s.detaching.Wait)
}

// Detach ends one unit: it stops its probes, handles their last events, and runs its end
// probes. Its maps stay.
func (s *Session) Detach(u *Unit) error {
	if u.Stays() {
		s.entries = slices.DeleteFunc(s.entries, func(e *lang.Entry) bool { return e == u.scope.Entry() })
	}
	return s.end([]*Unit{u}, false)
}

func (s *Session) end(units []*Unit, last bool) error {
	var errs []error
	for _, u := range units {
		if u.started && s.ending.Err() != nil {
			u.ticking.Wait()
		}
		errs = append(errs, s.visitThreadsAtEnd(u))
	}
	for _, u := range units {
		u.gate.Shut()
	}
	for _, u := range units {
		s.stop(u)
		s.reportSkipped(u)
	}
	if slices.ContainsFunc(units, (*Unit).Lasts) {
		errs = append(errs, s.words.Wait())
	}
	catchUp := func() {
		s.drain()
		s.printer.Poll(s.drain)
	}
	s.awaitNames()
	catchUp()
	if last {
		if skipped := s.printer.EndHurry(); skipped > 0 {
			s.warnf("Left out %d commands of system() that were still waiting when the run was told to end", skipped)
		}
	}
	for _, u := range units {
		u.gate.Shut() // A program that was still running may have called exit().
		if u.started {
			errs = append(errs, u.runAll(probe.End, catchUp))
		}
		errs = append(errs, u.closeTriggers())
	}
	s.units = slices.DeleteFunc(s.units, func(u *Unit) bool { return u.stopped })
	return errors.Join(errs...)
}

// Finish ends every unit and prints the maps. It returns the status that the script gave to exit().
func (s *Session) Finish() (status int, err error) {
	if s.printer == nil || !s.results.begun {
		return 0, nil
	}
	s.notifySystemd("STOPPING=1")
	s.stopFollowing()
	units := slices.Clone(s.units)
	err = s.end(units, true)
	err = cmp.Or(err, s.countNested(), s.printer.Finish())
	if err == nil || s.hasResults() {
		err = cmp.Or(err, s.results.file.Commit())
	}
	if err == nil && s.printer.IsEmpty() && !s.results.iterated && s.Mode == Trace && !s.Interactive && !s.Quiet {
		fmt.Fprintln(s.Stderr, "The run ended with nothing to print")
	}
	if s.Stats {
		s.PrintStats()
	}
	for _, u := range units {
		err = cmp.Or(err, s.judgeAwaited(u))
	}
	status, _ = s.printer.Exited()
	return status, err
}
