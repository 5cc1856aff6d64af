package session

// The event loop may wait for long: for the reader of the output, a command of system() or a file.
// So it is not what stops the probes when a run is to end. Each unit's own goroutine does.

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
)

// An ending is the wish that the run end.
type ending struct {
	context.Context
	wish context.CancelFunc
	// duration is that of a script, which is yet to begin.
	duration time.Duration
}

// Until says when the probes are to stop: once ctx is done, or after a duration that is not zero.
// For a script that counts from when its probes are live, and at a prompt from now.
// The context that it returns is done from that moment. It comes before Start.
func (s *Session) Until(ctx context.Context, duration time.Duration) context.Context {
	s.ending.Context, s.ending.wish = context.WithCancel(ctx)
	if s.ending.duration = duration; s.Interactive {
		s.ending.startClock()
	}
	return s.ending.Context
}

func (e *ending) startClock() {
	if e.duration > 0 {
		time.AfterFunc(e.duration, e.wish)
	}
	e.duration = 0
}

// halting is a unit's part in that.
type halting struct {
	// visiting is set once threads:end has begun.
	visiting atomic.Bool
	// ticking is done when the interval and self probes have had their last turn.
	ticking  sync.WaitGroup
	detached sync.Once
	skips    []skip
}

// visitPatience is how long a unit's probes stay live for the sake of its threads:end.
const visitPatience = 100 * time.Millisecond

// keepTime runs a unit's interval and self probes, and stops all its probes on time.
func (s *Session) keepTime(u *Unit) {
	targetEnded := s.targetEnded
	if s.Interactive {
		targetEnded = nil
	}
	context.AfterFunc(s.ending.Context, s.printer.Hurry)
	serve := u.prepareTriggers(s.report)
	visits := slices.ContainsFunc(u.attachment.Visitors, func(v probes.Visitor) bool { return v.Name == string(probe.End) })
	stillNeeded := visits || len(u.attachment.Iterators) > 0
	u.ticking.Add(1)
	u.running.Go(func() {
		serve(s.ending.Done(), targetEnded)
		u.ticking.Done()
		if visits {
			select {
			case <-u.stopping:
			case <-time.After(visitPatience):
			}
		}
		if !u.visiting.Load() {
			u.gate.Halt()
		}
		if !stillNeeded {
			s.detach(u)
		}
	})
	s.ending.startClock()
}

// detach may be called from any goroutine, and goes on in the background: the kernel takes a
// tenth of a second over it, in which the maps can be printed.
func (s *Session) detach(u *Unit) {
	u.detached.Do(func() {
		u.skips = u.countSkipped()
		s.detaching.Go(func() { s.report(u.attachment.Close()) })
	})
}
