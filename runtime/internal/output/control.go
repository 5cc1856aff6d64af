package output

import (
	"fmt"
	"sync/atomic"

	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
)

// control performs an exit, or a print, clear or zero of a map.
func (p *Printer) control(event *plan.Event, argument uint64) {
	if event.Action == plan.Exit {
		p.status, p.exited = int(argument), true
		return
	}
	p.fail(p.withMap(event.Map, func(m *maps.Map) (err error) {
		var earlier []uint64
		if event.Action == plan.PrintMap && event.Then != plan.PrintMap && m.Kind == plan.Plain {
			// Repeats merge while the ring is full, but assigned values do not add up.
			earlier, err = m.Waiting(argument)
		}
		for _, generation := range append(earlier, argument) {
			if err == nil {
				err = p.performOn(m, event, generation)
			}
		}
		return err
	}))
}

func (p *Printer) performOn(m *maps.Map, event *plan.Event, generation uint64) error {
	reset := event.Action
	if event.Action == plan.PrintMap {
		if err := p.print(m, generation, event.Top, event.Div); err != nil {
			return err
		}
		reset = event.Then
	}
	switch reset {
	case plan.ClearMap:
		p.writer.Cleared(m.Map)
		return m.Clear(generation)
	case plan.ZeroMap:
		p.writer.Cleared(m.Map)
		return m.Zero(generation)
	}
	return nil
}

func (p *Printer) print(m *maps.Map, generation, top, div uint64) error {
	table, err := m.Read(generation)
	if err != nil {
		return err
	}
	table.FillScalar()
	table.KeepTop(top)
	table.Div = max(div, 1)
	p.writer.Map(table)
	return nil
}

// printLast prints a map as the run ends.
func (p *Printer) printLast(m *maps.Map) error {
	table, err := m.Read(maps.Everything)
	if err != nil {
		return err
	}
	table.Omitted = table.KeepTop(uint64(p.options.Top))
	p.writer.Map(table)
	return nil
}

// withMap calls use with a map, unless that has been dropped.
func (p *Printer) withMap(layout *plan.Map, use func(*maps.Map) error) (err error) {
	m, known := p.maps[layout]
	if !known {
		return nil
	}
	if m == nil {
		m, err = p.kernel.Open(layout, p.renderer)
	}
	if err == nil {
		p.maps[layout] = m
		err = use(m)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", layout.Name, err)
	}
	return nil
}

// backlog follows the control events that found no room in the ring. See plan.Missed.
type backlog struct {
	events []*controlEvent
	// raised is the programs' word, and served is ours.
	raised, served *atomic.Uint64
}

type controlEvent struct {
	*plan.Event
	// performed is the event's count of misses when it was last performed.
	performed uint64
}

func (p *Printer) catchUp(drain func()) (err error) {
	b := &p.backlog
	if len(b.events) == 0 {
		return nil
	}
	if b.served == nil {
		if b.raised, err = p.kernel.Word(plan.Word{Map: plan.Backlog}); err != nil {
			return err
		}
		if b.served, err = p.kernel.Word(plan.Word{Map: plan.Backlog, Offset: 8}); err != nil {
			return err
		}
	}
	noted := b.raised.Load()
	if noted == b.served.Load() {
		return nil
	}
	if err := p.kernel.Wait(); err != nil {
		return err
	}
	drain()
	for _, exits := range []bool{false, true} {
		for _, event := range b.events {
			if (event.Action == plan.Exit) != exits {
				continue
			}
			if err := p.performIfMissed(event); err != nil {
				return err
			}
		}
	}
	b.served.Store(noted)
	return nil
}

func (p *Printer) performIfMissed(event *controlEvent) error {
	count, err := p.kernel.Word(event.Missed.Count)
	if err != nil || count.Load() == event.performed {
		return err
	}
	argument, err := p.kernel.Word(event.Missed.Argument)
	if err != nil {
		return err
	}
	event.performed = count.Load()
	p.control(event.Event, argument.Load())
	return nil
}
