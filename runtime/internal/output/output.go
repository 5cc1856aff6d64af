// Package output carries out what a script's events ask for, prints its maps, and reports
// what was lost on the way.
package output

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"sonde/bpf/loader"
	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/values"
)

// Buffering says when results are written. It is spelt as for -B.
type Buffering string

// The kinds of buffering. The zero Buffering means Line.
const (
	// None writes after each event.
	None Buffering = "none"
	// Line writes after each batch of events, which is as soon as there is nothing else to do.
	Line Buffering = "line"
	// Full writes when the buffer is full.
	Full Buffering = "full"
)

// bufferSize is what a pipe holds.
const bufferSize = 64 << 10

// Options are what a Printer needs to know of the run.
type Options struct {
	// Stdout takes the results, and Stderr everything else.
	Stdout, Stderr io.Writer
	// Terminal is set if Stdout is one, and StderrTerminal if Stderr is.
	Terminal, StderrTerminal bool
	// Interactive says that later units may bring the maps that the format needs.
	Interactive bool
	Format      formats.Name
	Buffering   Buffering
	// Top, unless zero, cuts each map's final print to that many rows.
	Top        int
	NoWarnings bool
	Settings   *config.Config

	Loader *loader.Loader
	// Stacks may be nil if the script has no stack and no user symbol.
	Stacks *stacks.Service
	Kernel *ksyms.Table
	// Unwatch removes the watchpoint at an address.
	Unwatch func(address uint64)
}

// A Printer handles the events and the maps of one run. It is for one goroutine.
type Printer struct {
	options  Options
	streams  formats.Streams
	writer   *notingWriter
	renderer *values.Renderer
	kernel   *maps.Kernel
	replies  replies

	// handlers are indexed by the events' ids.
	handlers []handler
	// maps has those that have been declared and not dropped. Each is opened when first used.
	maps     map[*plan.Map]*maps.Map
	backlog  backlog
	losses   losses
	hurry    hurry
	sweeper  sweeper
	captures map[string]*capture

	// text is kept from one event to the next.
	text   []byte
	status int
	errors int
	exited bool
	// err is the first failure, which ends the run.
	err error
}

// A handler performs one Event, given a record of at least its size.
type handler struct {
	size    int
	perform func(record []byte)
}

// New returns a printer that knows no events or maps yet.
func New(options Options) *Printer {
	streams := formats.Streams{Results: bufio.NewWriterSize(options.Stdout, bufferSize), Messages: options.Stderr}
	renderer := &values.Renderer{Config: options.Settings, Stacks: options.Stacks, Kernel: options.Kernel}
	renderer.Warn = func(message string) {
		if !options.NoWarnings {
			streams.Messagef("WARNING: %s", message)
		}
	}
	switch {
	case options.Format.IsProfile():
		renderer.Terminal, renderer.ForProfile = options.StderrTerminal, true
	case options.Format != formats.JSON: // which has escapes of its own
		renderer.Terminal = options.Terminal
	}
	return &Printer{
		options: options, streams: streams, renderer: renderer,
		writer:   &notingWriter{Writer: formats.New(options.Format, streams, renderer), profile: options.Format.IsProfile()},
		kernel:   maps.NewKernel(options.Loader),
		maps:     map[*plan.Map]*maps.Map{},
		captures: map[string]*capture{},
	}
}

// Add makes a unit's events and maps known. It comes before the unit's programs run.
func (p *Printer) Add(unit *plan.Unit) error {
	if p.options.Format == formats.Pprof && p.options.Terminal {
		return errors.New("a pprof profile is binary: write it to a file (-o profile.pb.gz) or a pipe")
	}
	if p.options.Format.IsProfile() && !p.options.Interactive && len(p.maps) == 0 && !slices.ContainsFunc(unit.Maps, formats.IsStackMap) {
		return fmt.Errorf("the %s format needs a map of numbers keyed by a stack, such as @[ustack] = count()", p.options.Format)
	}
	p.renderer.AddTexts(unit.Texts, unit.Strings)
	for _, event := range unit.Events {
		perform, err := p.compile(event)
		if err != nil {
			return fmt.Errorf("%s: %w", event.Span, err)
		}
		// A unit that failed to load leaves a gap.
		p.handlers = append(p.handlers, make([]handler, max(0, int(event.ID)+1-len(p.handlers)))...)
		p.handlers[event.ID] = handler{event.Size, perform}
		if event.Missed != nil {
			p.backlog.events = append(p.backlog.events, &controlEvent{Event: event})
		}
	}
	for _, m := range unit.Maps {
		p.maps[m] = nil
	}
	for _, loss := range unit.Losses {
		p.losses.counters = append(p.losses.counters, &lossCounter{Loss: loss})
	}
	p.writer.Declare(unit.Maps)
	return nil
}

// Attached says that the probes are live.
func (p *Printer) Attached(probes int) {
	p.writer.Attached(probes)
	p.fail(p.streams.Results.Flush())
}

// Handle performs the event in one record of the ring. The record's stacks must have reached
// the stack service.
func (p *Printer) Handle(record []byte) {
	if len(record) >= plan.HeaderSize {
		id := binary.NativeEndian.Uint32(record)
		if int(id) < len(p.handlers) && p.handlers[id].perform != nil && len(record) >= p.handlers[id].size {
			p.handlers[id].perform(record)
			if p.options.Buffering == None {
				p.fail(p.streams.Results.Flush())
			}
			return
		}
	}
	p.fail(fmt.Errorf("the kernel sent a record of %d bytes that fits no event", len(record)))
}

// Poll does what no record announces: it performs the control events that found the ring
// full, reports losses, and tidies provisional stacks away. It costs little unless one is
// due. Calling drain must pass every record in the ring to Handle.
func (p *Printer) Poll(drain func()) {
	p.fail(p.catchUp(drain))
	if p.losses.due(reportInterval) {
		p.fail(p.reportLosses())
	}
	if p.options.Stacks != nil && p.sweeper.due(sweepInterval) {
		p.fail(p.sweepIfWorthwhile(drain))
	}
}

// Flush ends a batch of events. It returns the run's first failure, such as a write error.
func (p *Printer) Flush() error {
	if p.options.Buffering == Full {
		_, err := p.streams.Results.Write(nil) // only to learn of an earlier error
		p.fail(err)
	} else {
		p.fail(p.streams.Results.Flush())
	}
	return p.err
}

// Exited returns the status of the latest exit(), if there was one.
func (p *Printer) Exited() (status int, ok bool) { return p.status, p.exited }

// Errors returns the number of errorf events so far.
func (p *Printer) Errors() int { return p.errors }

// Finish writes the last of the output, once no program runs and the ring is empty.
func (p *Printer) Finish() error {
	p.fail(p.catchUp(func() {}))
	p.fail(p.reportLosses())
	p.writer.Ending()
	if p.options.Settings.PrintMapsOnExit {
		for _, m := range p.Maps() {
			p.fail(p.withMap(m, p.printLast))
		}
	}
	p.reportFailedReads(false)
	p.fail(p.writer.Close())
	p.fail(p.streams.Results.Flush())
	for _, c := range p.captures {
		p.fail(c.Flush())
	}
	return p.err
}

// Close releases the printer's own resources. It writes nothing.
func (p *Printer) Close() error {
	err := p.kernel.Close()
	for _, c := range p.captures {
		err = errors.Join(err, c.file.Close())
	}
	return err
}

// Maps returns the script's maps, by name.
func (p *Printer) Maps() []*plan.Map {
	var all []*plan.Map
	for m := range p.maps {
		all = append(all, m)
	}
	slices.SortFunc(all, func(a, b *plan.Map) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (p *Printer) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}
