package events

// A poll is a pass over the ring, and then the work that no record announces: control events that
// found the ring full, losses, and the collection of stacks. The first and the last need another
// pass halfway. Any pass may find the output full. The poll then pauses, and its next step is kept.

import (
	"time"

	"sonde/bpf/ring"
)

const collectionInterval = 100 * time.Millisecond

// A pass is the reading of the ring up to a position, and the step that follows.
type pass struct {
	end  uint64
	then func()
}

// Poll starts a poll or goes on with one, as far as it can without waiting for the output.
// It costs little unless something is due.
func (d *Dispatcher) Poll() {
	if d.pass.then == nil {
		d.afterPass(d.performMissed)
	}
	if d.advance(d.output.Send) {
		d.output.Send()
	}
}

// FinishPoll waits until the last poll is over, and its output is written.
func (d *Dispatcher) FinishPoll() {
	for !d.advance(d.output.Sync) {
		d.output.Wait()
	}
	d.output.Sync()
}

// CatchUp makes a whole new poll, and waits until its output is written.
func (d *Dispatcher) CatchUp() {
	d.FinishPoll()
	d.afterPass(d.performMissed)
	d.FinishPoll()
}

// Drain only handles the events that are in a ring now, and waits until their output is written.
// Later ones wait for the next call, so that it returns however fast they come.
func (d *Dispatcher) Drain(r *ring.Reader) {
	for end := r.End(); !d.read(r, end); {
		d.output.Wait()
	}
	d.output.Sync()
}

// advance reports whether the poll is over. It calls endBatch after each pass.
func (d *Dispatcher) advance(endBatch func()) bool {
	for d.pass.then != nil && d.read(d.options.Ring, d.pass.end) {
		step := d.pass.then
		d.pass.then = nil
		endBatch()
		step()
	}
	return d.pass.then == nil
}

// read reports whether it got to the end, and the output has room for more.
func (d *Dispatcher) read(r *ring.Reader, end uint64) bool {
	return d.performCommitted() && r.DrainTo(end, func(record []byte) bool {
		d.handle(record)
		return d.performCommitted()
	}) && d.held.committed == nil
}

func (d *Dispatcher) afterPass(step func()) { d.pass = pass{d.options.Ring.End(), step} }

func (d *Dispatcher) performMissed() {
	perform, err := d.findMissed()
	if d.output.Fail(err); perform == nil {
		d.doPeriodicWork()
		return
	}
	d.afterPass(func() {
		d.output.Fail(perform())
		d.doPeriodicWork()
	})
}

func (d *Dispatcher) doPeriodicWork() {
	if d.losses.timer.due(reportInterval) {
		d.output.Fail(d.reportLosses())
	}
	d.pollWindows()
	if !d.forgetCgroups() && d.options.Stacks != nil && d.collectionTimer.due(collectionInterval) {
		finish, err := d.collector.Begin()
		if d.output.Fail(err); finish != nil {
			d.afterPass(func() { d.output.Fail(finish()) })
		}
	}
}

// A timer lets something happen once in each interval, but not when it is first asked.
type timer struct{ next time.Time }

func (t *timer) due(interval time.Duration) bool {
	now := time.Now()
	if now.Before(t.next) {
		return false
	}
	first := t.next.IsZero()
	t.next = now.Add(interval)
	return !first
}
