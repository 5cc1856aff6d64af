package session

// This file, ring.go, replies.go and results.go have all that touches the events and their output.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/events"
	"sonde/runtime/internal/otlp"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/stacks"
)

// A runOutput takes events from the kernel to the results, and prints the maps.
type runOutput struct {
	options *parsedOptions
	log     *diagnostics.Log
	kernel  *kernel
	probes  *probes.Set
	units   *unitList
	wakeups wakeups

	// These come with the first unit that is attached. results outlasts close.
	results *results
	ring    *eventRing
	events  *events.Dispatcher
	queue   *output.Queue
	// replyRing comes with the first entry at a prompt that needs it.
	replyRing *eventRing
	// handledBefore counts the events from before the last close.
	handledBefore uint64
}

// open comes after openResults and openRing. Both arguments may be nil.
func (o *runOutput) open(service *stacks.Service, pusher *otlp.Pusher) {
	options := o.options
	stdout := options.Stdout
	if options.Output != "" || stdout == os.Stdout {
		stdout = o.results.file
	}
	queue := output.Options{
		Results:  output.Destination{Writer: o.results.to(stdout), Format: options.format, Terminal: diagnostics.IsTerminal(o.results.file)},
		Messages: o.results.to(options.Stderr), MessagesTerminal: diagnostics.IsTerminal(os.Stderr),
		Buffering: output.Buffering(options.Buffering), Commit: o.results.commit, Subject: options.subject(),
	}
	if series := o.results.series; series != nil {
		queue.Results, queue.Series = output.Destination{Writer: series, Format: options.format}, series
	}
	o.queue = output.NewQueue(queue)
	dispatching := events.Options{
		Settings: &o.units.settings, Interactive: options.Interactive, Top: options.Top, NoWarnings: options.NoWarnings,
		Windowed: options.hasWindows(), Every: options.Every, HasFile: options.Output != "",
		Ring: o.ring.Reader, Kernel: o.kernel.words, Stacks: service, Symbols: o.kernel.symbols, Unwatch: o.units.unwatch,
		Reading: func(name string) func() { return o.log.ShowProgress("Reading "+name, nil) },
	}
	if pusher != nil {
		dispatching.Printf, dispatching.Spans = pusher.Printf, pusher.Span
	}
	o.events = events.NewDispatcher(dispatching, o.queue)
}

func (o *runOutput) isOpen() bool { return o.events != nil }

// close undoes open and openRing.
func (o *runOutput) close() (err error) {
	if o.isOpen() {
		o.handledBefore, err = o.handled(), o.queue.Close()
	}
	for _, r := range []*eventRing{o.ring, o.replyRing} {
		if r != nil {
			err = errors.Join(err, r.Close())
		}
	}
	o.events, o.queue, o.ring, o.replyRing = nil, nil, nil, nil
	return err
}

// add makes a unit's events and maps known, before its programs are loaded.
func (o *runOutput) add(u *Unit) error {
	if err := o.serveCgroupNames(u); err != nil {
		return err
	}
	if err := o.events.Add(u.plan); err != nil {
		return err
	}
	return o.prepareReplies(u)
}

// startWindows comes just before a unit's first probe runs.
func (o *runOutput) startWindows() {
	if o.options.hasWindows() {
		o.events.StartWindows()
	}
}

// untilWindowEnds shortens a wait so that it is over by then.
func (o *runOutput) untilWindowEnds(wait time.Duration) time.Duration {
	if end := o.events.WindowEnd(); time.Now().Before(end) {
		return min(wait, time.Until(end))
	}
	return wait
}

// announce says that so many probes are live.
func (o *runOutput) announce(probes int) {
	o.queue.Put(report.Attached{Probes: probes}, 0)
	o.queue.Flush()
}

// poll does the event loop's work as far as it can without waiting for the output, and returns the run's first failure.
func (o *runOutput) poll() error {
	o.events.Poll()
	return o.queue.Err()
}

// ready is closed when poll can go on with what it has left undone.
func (o *runOutput) ready() <-chan struct{} { return o.queue.Ready() }

// finishPoll waits until that is done and written, so that no other text comes in the middle of it.
func (o *runOutput) finishPoll() { o.events.FinishPoll() }

// drain handles the events that are in the rings now, and waits for their output.
func (o *runOutput) drain() {
	o.events.Drain(o.ring.Reader)
	if o.replyRing != nil {
		o.events.Drain(o.replyRing.Reader)
	}
}

// catchUp is drain, and then the work that no event announces.
func (o *runOutput) catchUp() { o.events.CatchUp() }

// handled counts the run's events.
func (o *runOutput) handled() uint64 {
	if !o.isOpen() {
		return o.handledBefore
	}
	return o.handledBefore + o.events.Handled
}

// runIterators writes what iter probes print. It drains the ring meanwhile, since one pass can send more than that holds.
func (o *runOutput) runIterators(iterators []probes.Iterator) error {
	for _, iterator := range iterators {
		ctx, done := context.WithCancel(context.Background())
		var said strings.Builder
		var err error
		go func() {
			defer done()
			err = iterator.Run(&said)
		}()
		for ctx.Err() == nil {
			o.drain()
			time.Sleep(time.Millisecond)
		}
		o.drain()
		o.results.iterated = o.results.iterated || said.Len() > 0
		if _, writeErr := io.WriteString(o.results.destination(), said.String()); err != nil || writeErr != nil {
			return errors.Join(err, writeErr)
		}
	}
	return nil
}

// capture calls run, and returns what its events print instead of writing that, and whether any was an errorf.
func (o *runOutput) capture(run func()) (text string, hadErrors bool) {
	o.results.captured = &bytes.Buffer{}
	defer func() { o.results.captured = nil }()
	errorsBefore := o.events.Errors
	run()
	o.drain()
	return o.results.captured.String(), o.events.Errors != errorsBefore
}

// flush waits for the output, and returns the run's first failure.
func (o *runOutput) flush() error {
	o.queue.Sync()
	return o.queue.Err()
}

// limitCommandsAfter bounds the time that waiting commands of system() may take once the run is to end.
func (o *runOutput) limitCommandsAfter(deadline context.Context) {
	context.AfterFunc(deadline, o.queue.SetCommandDeadline)
}

// endCommandLimit lifts that for the end probes, and reports what it has cost.
func (o *runOutput) endCommandLimit() {
	if skipped := o.queue.LiftCommandDeadline(); skipped > 0 {
		o.log.Warnf("Left out %d commands of system() that were still waiting when the run was told to end", skipped)
	}
}

// finish prints the maps and commits the results. It returns failure, which is the run's so far, or else its own.
func (o *runOutput) finish(failure error) error {
	o.events.Finish()
	o.queue.Finish()
	err := cmp.Or(failure, o.queue.Err())
	if err == nil || o.results.iterated || o.queue.HasResults() {
		err = cmp.Or(err, o.results.file.Commit())
	}
	if err == nil && o.queue.IsEmpty() && !o.results.iterated && o.options.tracesScript() && !o.options.Quiet {
		o.log.Sayf("The run ended with nothing to print")
	}
	return err
}

// exitStatus returns that of the latest exit(), or 0.
func (o *runOutput) exitStatus() int { return o.events.Status }

// maps returns the run's maps, by name.
func (o *runOutput) maps() []*plan.Map {
	if !o.isOpen() {
		return nil
	}
	return o.events.Maps.Layouts()
}

// exportMap writes a map as it is now.
func (o *runOutput) exportMap(m *plan.Map, to output.Destination) error {
	o.drain()
	return o.events.Export(m, to)
}

// dropMap forgets a map, and frees it in the kernel.
func (o *runOutput) dropMap(m *plan.Map) error {
	o.events.Drop(m)
	loader := o.kernel.loader
	return errors.Join(loader.Drop(m.Main), loader.Drop(m.Hot), loader.Drop(m.Spare))
}

// finaliseStacks replaces the provisional identities in some maps. It returns one that still has any, or nil.
func (o *runOutput) finaliseStacks(maps []*plan.Map) (*plan.Map, error) {
	return o.events.Maps.Finalise(maps)
}
