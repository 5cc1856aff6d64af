// Package events empties the kernel's buffer of events. It decodes and names each, reads the maps
// that they ask for, counts what was lost, and puts the reports in the output's queue.
package events

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"sonde/bpf/ring"
	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/runtime/internal/cgroups"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/values"
)

// Options are what a Dispatcher needs to know of the run.
type Options struct {
	Settings *config.Config
	// Interactive says that later units may bring the maps that the format needs.
	Interactive bool
	// Top, unless zero, cuts each map's final print to that many rows.
	Top        int
	NoWarnings bool
	// Windowed is set if the maps were compiled for windows. Every, unless zero, prints them so often.
	Windowed bool
	Every    time.Duration
	// HasFile is set if the results go to one.
	HasFile bool

	Ring   *ring.Reader
	Kernel *maps.Kernel
	// Stacks may be nil if the script has no stack and no user symbol.
	Stacks  *stacks.Service
	Symbols *ksyms.Table
	// Printf, unless nil, gets the text of each printf too. It must not keep that, or wait.
	Printf func(text []byte)
	// Spans, unless nil, gets each span too. It must not wait.
	Spans func(*report.Span)
	// Reading is told when a map is read and named, and what it returns when that is done.
	Reading func(name string) (done func())
	// Unwatch removes the watchpoint at an address.
	Unwatch func(address uint64)
}

// A Dispatcher handles the events of one run. It is for one goroutine. A failure goes to the output's Fail.
type Dispatcher struct {
	// Maps has those that have been added and not dropped.
	Maps *maps.Set
	// Handled counts the events, and Errors those of errorf. Status is that of the latest exit().
	Handled        uint64
	Errors, Status int

	options Options
	output  *output.Queue
	decoder *values.Decoder
	// cgroups is nil until a unit uses their names.
	cgroups *cgroups.Tree
	// handlers are indexed by the events' ids.
	handlers []handler
	// text is kept from one event to the next.
	text []byte

	pass            pass
	missed          missedEvents
	losses          losses
	held            speculations
	windows         windows
	collector       maps.StackCollector
	collectionTimer timer
}

// A handler performs one Event, given a record of at least its size.
type handler struct {
	size    int
	perform func(record []byte)
}

// NewDispatcher returns one that knows no events or maps yet.
func NewDispatcher(options Options, to *output.Queue) *Dispatcher {
	decoder := &values.Decoder{Config: options.Settings, Stacks: options.Stacks, Kernel: options.Symbols, ForProfile: to.Results.Format.StacksOnly}
	decoder.Warn = func(message string) {
		if !options.NoWarnings {
			to.Messagef("WARNING: %s", message)
		}
	}
	set := maps.NewSet(options.Kernel, decoder)
	d := &Dispatcher{Maps: set, options: options, output: to, decoder: decoder}
	d.collector = maps.StackCollector{Maps: set, EachHeld: d.held.eachIdentity}
	return d
}

// Add makes a unit's events and maps known. It comes before the unit's programs run.
func (d *Dispatcher) Add(unit *plan.Unit) error {
	format := d.output.Results.Format
	if format.Binary && d.output.Results.Terminal {
		return fmt.Errorf("a %s profile is binary: write it to a file (-o profile%s) or a pipe", format.Name, format.Extensions[0])
	}
	if format.StacksOnly && !d.options.Interactive && len(d.Maps.Layouts()) == 0 && !slices.ContainsFunc(unit.Maps, isStackMap) {
		return fmt.Errorf("the %s format needs a map of numbers keyed by a stack, such as @[ustack] = count()", format.Name)
	}
	d.decoder.AddTexts(unit.Texts, unit.Strings)
	for _, event := range unit.Events {
		perform, err := d.compile(event)
		if err != nil {
			return fmt.Errorf("%s: %w", event.Span, err)
		}
		if event.Origin != nil && event.Action != plan.Span {
			perform = d.withOrigin(event, perform)
		}
		if event.Speculation != nil {
			perform = d.withSpeculation(event, perform)
		}
		if unit.CgroupNames != nil {
			perform = d.withNames(event, perform)
		}
		// A unit that failed to load leaves a gap.
		d.handlers = append(d.handlers, make([]handler, max(0, int(event.ID)+1-len(d.handlers)))...)
		d.handlers[event.ID] = handler{event.Size, perform}
		if event.Missed != nil {
			d.missed.events = append(d.missed.events, &controlEvent{Event: event})
		}
	}
	for _, layout := range unit.Maps {
		d.output.Put(report.Declared{Schema: d.Maps.Add(layout).Schema}, 0)
		d.openWindow(layout)
	}
	for _, loss := range unit.Losses {
		d.losses.counters = append(d.losses.counters, &lossCounter{Loss: loss})
	}
	return nil
}

func isStackMap(layout *plan.Map) bool { return maps.SchemaOf(layout).IsStackMap() }

// Drop forgets a map. Events about it that are still on their way do nothing.
func (d *Dispatcher) Drop(layout *plan.Map) {
	if m := d.Maps.Drop(layout); m != nil {
		d.output.Put(report.Dropped{Schema: m.Schema}, 0)
	}
}

// handle performs the event in one record of a ring.
func (d *Dispatcher) handle(record []byte) {
	d.Handled++
	if len(record) >= plan.HeaderSize {
		id := binary.NativeEndian.Uint32(record)
		if int(id) < len(d.handlers) && d.handlers[id].perform != nil && len(record) >= d.handlers[id].size {
			d.handlers[id].perform(record)
			return
		}
	}
	d.output.Fail(fmt.Errorf("the kernel sent a record of %d bytes that fits no event", len(record)))
}

// Finish makes the last reports, once no program runs and the ring is empty. It waits for the output.
func (d *Dispatcher) Finish() {
	perform, err := d.findMissed()
	if d.output.Fail(err); perform != nil {
		d.output.Fail(perform())
	}
	d.output.Fail(d.reportLosses())
	d.output.Put(report.Ending{}, 0)
	d.cutForPrint()
	for _, layout := range d.Maps.Layouts() {
		if d.options.Settings.PrintMapsOnExit || d.isPrintedByWindows(layout) {
			d.printWhole(layout)
			d.output.Wait() // so that only one map's report is in memory
		}
	}
	d.reportFailedReads(false)
}
