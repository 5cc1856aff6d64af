package events

import (
	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
)

// control performs an exit, or a print, clear or zero of a map.
func (d *Dispatcher) control(event *plan.Event, argument uint64) {
	if event.Action == plan.Exit {
		d.Status = int(argument)
		return
	}
	d.output.Fail(d.Maps.With(event.Map, func(m *maps.Map) (err error) {
		var earlier []uint64
		if event.Action == plan.PrintMap && event.Then != plan.PrintMap && m.Kind == plan.Plain {
			// Repeats merge while the ring is full, but assigned values do not add up.
			earlier, err = m.Waiting(argument)
		}
		for _, generation := range append(earlier, argument) {
			if err == nil {
				err = d.performOn(m, event, generation)
			}
		}
		return err
	}))
}

func (d *Dispatcher) performOn(m *maps.Map, event *plan.Event, generation uint64) error {
	reset := event.Action
	if event.Action == plan.PrintMap {
		if !d.isPrintedByWindows(event.Map) {
			if err := d.print(m, generation, maps.View{Top: event.Top, Div: event.Div, ShowsZero: true}); err != nil {
				return err
			}
		}
		reset = event.Then
	}
	switch reset {
	case plan.ClearMap:
		return m.Clear(generation)
	case plan.ZeroMap:
		return m.Zero(generation)
	}
	return nil
}

func (d *Dispatcher) print(m *maps.Map, generation uint64, view maps.View) error {
	done := func() {}
	if generation == maps.Everything {
		done = d.options.Reading(m.Name)
	}
	r, err := m.Read(generation, view)
	done()
	if err == nil {
		d.output.Put(r, r.Size())
	}
	return err
}

func (d *Dispatcher) printRow(event *plan.Event, record []byte) {
	if d.isPrintedByWindows(event.Map) {
		return
	}
	d.output.Fail(d.Maps.With(event.Map, func(m *maps.Map) error {
		r := m.ReportRow(record[event.Args[0].Offset:], maps.View{Div: event.Div})
		d.output.Put(r, r.Size())
		return nil
	}))
}
