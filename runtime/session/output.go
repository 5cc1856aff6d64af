package session

// This file, ring.go, replies.go and results.go have all that touches the printer and the rings.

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
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/probes"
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
	printer *output.Printer
	// replyRing comes with the first entry at a prompt that needs it.
	replyRing *eventRing
	// handled counts the events.
	handled uint64
}

// openPrinter comes after openResults and openRing. The service may be nil.
func (o *runOutput) openPrinter(service *stacks.Service) {
	options := o.options
	stdout := options.Stdout
	if options.Output != "" {
		stdout = o.results.file
	}
	o.printer = output.New(output.Options{
		Stdout: o.results.to(stdout), Stderr: o.results.to(options.Stderr), Interactive: options.Interactive,
		Terminal: diagnostics.IsTerminal(o.results.file), StderrTerminal: diagnostics.IsTerminal(os.Stderr),
		Format: options.format, Buffering: output.Buffering(options.Buffering), Top: options.Top, NoWarnings: options.NoWarnings,
		Settings: &o.units.settings, Loader: o.kernel.loader, Stacks: service, Kernel: o.kernel.symbols, Unwatch: o.units.unwatch,
	})
	if options.Interactive {
		o.openReplies()
	}
}

func (o *runOutput) isOpen() bool { return o.printer != nil }

// close undoes openPrinter and openRing.
func (o *runOutput) close() (err error) {
	if o.printer != nil {
		err = o.printer.Close()
	}
	for _, r := range []*eventRing{o.ring, o.replyRing} {
		if r != nil {
			err = errors.Join(err, r.Close())
		}
	}
	o.printer, o.ring, o.replyRing = nil, nil, nil
	return err
}

// add makes a unit's events and maps known, before its programs are loaded.
func (o *runOutput) add(u *Unit) error {
	if err := o.printer.Add(u.plan); err != nil {
		return err
	}
	return o.prepareReplies(u)
}

// announce says that so many probes are live.
func (o *runOutput) announce(probes int) { o.printer.Attached(probes) }

// drain handles the events that are in the ring now. Later ones wait for the next call, so
// that it returns however fast they come.
func (o *runOutput) drain() {
	o.drainRing(o.ring)
	if o.replyRing != nil {
		o.drainRing(o.replyRing)
	}
}

func (o *runOutput) drainRing(r *eventRing) {
	if r.Pending() == 0 {
		return
	}
	r.Drain(func(record []byte) {
		o.printer.Handle(record)
		o.handled++
	})
	_ = o.printer.Flush() // The printer keeps its first error, and Wait or Finish returns it.
}

// catchUp is drain, and then the work that no event announces.
func (o *runOutput) catchUp() {
	o.drain()
	o.printer.Poll(o.drain)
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
		if _, writeErr := io.WriteString(o.results.file, said.String()); err != nil || writeErr != nil {
			return errors.Join(err, writeErr)
		}
	}
	return nil
}

// capture calls run, and returns what its events print instead of writing that, and whether any was an errorf.
func (o *runOutput) capture(run func()) (text string, hadErrors bool) {
	o.results.captured = &bytes.Buffer{}
	defer func() { o.results.captured = nil }()
	errorsBefore := o.printer.Errors()
	run()
	o.drain()
	return o.results.captured.String(), o.printer.Errors() != errorsBefore
}

// flushPrinter writes what is buffered, and returns the printer's first failure.
func (o *runOutput) flushPrinter() error { return o.printer.Flush() }

// limitCommandsAfter bounds the time that waiting commands of system() may take once the run is to end.
func (o *runOutput) limitCommandsAfter(deadline context.Context) {
	context.AfterFunc(deadline, o.printer.Hurry)
}

// endCommandLimit lifts that for the end probes, and reports what it has cost.
func (o *runOutput) endCommandLimit() {
	if skipped := o.printer.EndHurry(); skipped > 0 {
		o.log.Warnf("Left out %d commands of system() that were still waiting when the run was told to end", skipped)
	}
}

// finish prints the maps and commits the results. It returns failure, which is the run's so far, or else its own.
func (o *runOutput) finish(failure error) error {
	err := cmp.Or(failure, o.printer.Finish())
	if err == nil || o.hasResults() {
		err = cmp.Or(err, o.results.file.Commit())
	}
	if err == nil && o.printer.IsEmpty() && !o.results.iterated && o.options.tracesScript() && !o.options.Quiet {
		o.log.Sayf("The run ended with nothing to print")
	}
	return err
}

// exitStatus returns that of the latest exit(), or 0.
func (o *runOutput) exitStatus() int {
	status, _ := o.printer.Exited()
	return status
}

// maps returns the run's maps, by name.
func (o *runOutput) maps() []*plan.Map {
	if o.printer == nil {
		return nil
	}
	return o.printer.Maps()
}

// exportMap writes a map as it is now. With forTerminal the text is safe on one.
func (o *runOutput) exportMap(m *plan.Map, format formats.Name, w io.Writer, forTerminal bool) error {
	o.drain()
	return o.printer.Export(m, format, w, forTerminal)
}

// replyWithMap shows a map, as it is now, at the prompt.
func (o *runOutput) replyWithMap(m *plan.Map) error {
	o.drain()
	return o.printer.ReplyMap(m)
}

// dropMap forgets a map, and frees it in the kernel.
func (o *runOutput) dropMap(m *plan.Map) error {
	o.printer.Drop(m)
	loader := o.kernel.loader
	return errors.Join(loader.Drop(m.Main), loader.Drop(m.Hot), loader.Drop(m.Spare))
}

// finaliseStacks replaces the provisional identities in some maps. It returns one that still has any, or nil.
func (o *runOutput) finaliseStacks(maps []*plan.Map) (*plan.Map, error) {
	return o.printer.Finalise(maps)
}
