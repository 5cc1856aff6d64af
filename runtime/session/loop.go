package session

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/beat"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/tracee"
)

// wakeups is how other goroutines reach the event loop. Sending never waits.
type wakeups struct {
	wake   chan struct{}
	failed chan error
}

func newWakeups() wakeups { return wakeups{make(chan struct{}, 1), make(chan error, 1)} }

// notify wakes the event loop. An error that is not nil ends the run.
func (w wakeups) notify(err error) {
	if err != nil {
		select {
		case w.failed <- err:
		default:
		}
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Programs wake the loop only when the ring is filling or something must be done at once,
// since a wake-up costs the traced program more than an event does. So the loop also polls.
const (
	busyPoll = 5 * time.Millisecond
	idlePoll = 40 * time.Millisecond
	// silentPoll is for a run that has nothing to print: see pace.go.
	silentPoll = time.Second
)

// An eventLoop serves all the live units. It does not wait for the output.
type eventLoop struct {
	interactive bool
	log         *diagnostics.Log
	tracees     *tracee.Set
	units       *unitList
	output      *runOutput
	collectors  *collectors
	late        *lateAttacher
	wakeups     wakeups
	// silent is set for an unhurried run that sends no events.
	silent bool

	heap            heapTrimmer
	sawTraceesEnded bool
}

func (l *eventLoop) run(ctx context.Context) (over bool, err error) {
	if !l.output.isOpen() {
		<-ctx.Done()
		return false, nil
	}
	delay, longest, trimEvery := busyPoll, idlePoll, trimInterval
	if l.silent {
		longest, trimEvery = silentPoll, silentTrimInterval
	}
	poll := time.NewTimer(delay)
	defer poll.Stop()
	for {
		before := l.output.handled()
		l.late.poll()
		l.heap.poll(trimEvery)
		if err := cmp.Or(l.output.poll(), l.collectors.poll()); err != nil {
			return true, err
		}
		if l.units.any((*Unit).Exited) {
			return true, nil
		}
		if delay = min(2*delay, longest); l.output.handled() != before {
			delay = busyPoll
		}
		wait := delay
		if delay == silentPoll {
			wait = beat.Next(delay)
		}
		poll.Reset(l.output.untilWindowEnds(wait))
		select {
		case <-l.wakeups.wake:
			delay = min(delay, idlePoll) // A reader's request may have to wait for a later poll.
		case <-l.output.ready():
		case <-poll.C:
		case <-ctx.Done():
			return false, nil
		case err := <-l.wakeups.failed:
			return true, err
		case <-l.output.readerGone():
			return true, unix.EPIPE
		case <-l.traceesEnded():
			l.sawTraceesEnded = true
			if l.reportCommandFailure(ctx); !l.interactive {
				return true, nil
			}
			l.reportTraceesEnded()
		}
	}
}

func (l *eventLoop) traceesEnded() <-chan struct{} {
	if l.sawTraceesEnded {
		return nil
	}
	return l.tracees.Ended()
}

// reportCommandFailure keeps quiet about a command that the same Ctrl-C has ended.
func (l *eventLoop) reportCommandFailure(ctx context.Context) {
	failure := l.tracees.CommandFailure()
	if failure == nil {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(busyPoll):
		l.output.drain()
		l.log.Sayf("%v", failure)
	}
}

func (l *eventLoop) reportTraceesEnded() {
	l.output.drain()
	if count := len(l.tracees.PIDs()); count > 1 {
		l.log.Sayf("All %d processes have ended", count)
	} else {
		l.log.Sayf("Process %d has ended", l.tracees.FirstPID())
	}
}
