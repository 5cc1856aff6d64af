package events

// What a prompt shows because the user asked, apart from the run's results. It waits for the output.

import (
	"fmt"

	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/output"
	"sonde/runtime/internal/report"
)

// ReplyWith sends the values that an added unit prints elsewhere than the results.
func (d *Dispatcher) ReplyWith(unit *plan.Unit, to output.Destination) {
	for _, event := range unit.Events {
		if event.Action == plan.Print {
			d.handlers[event.ID].perform = func(record []byte) { d.output.Fail(d.output.WriteApart(to, d.printOf(event, record))) }
		}
	}
}

// Export writes a map as it is now, alone and in any format.
func (d *Dispatcher) Export(layout *plan.Map, to output.Destination) error {
	if to.Format.StacksOnly && !isStackMap(layout) {
		return fmt.Errorf("the %s format needs a map of numbers keyed by a stack, which %s is not", to.Format.Name, layout.Name)
	}
	defer func(before bool) { d.decoder.ForProfile = before }(d.decoder.ForProfile)
	d.decoder.ForProfile = to.Format.StacksOnly
	return d.Maps.With(layout, func(m *maps.Map) error {
		r, err := m.Read(maps.Everything, maps.View{ShowsZero: true})
		if err != nil {
			return err
		}
		return d.output.WriteApart(to, report.Declared{Schema: m.Schema}, r)
	})
}
