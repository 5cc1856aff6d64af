package events

import (
	"sonde/codegen/plan"
	"sonde/runtime/internal/cgroups"
	"sonde/runtime/internal/values"
)

// UseCgroups comes before Add, for a unit that uses their names.
func (d *Dispatcher) UseCgroups(tree *cgroups.Tree) { d.cgroups, d.decoder.Cgroups = tree, tree }

// withNames returns what performs an event whose strings may be stand-ins.
func (d *Dispatcher) withNames(event *plan.Event, perform func(record []byte)) func(record []byte) {
	var spans []values.Span
	for _, arg := range event.Args {
		spans = append(spans, values.StandInSpans(arg.Type, arg.Offset)...)
	}
	return func(record []byte) {
		record, _ = d.decoder.ReplaceStandIns(record, spans)
		perform(record)
	}
}

// forgetCgroups starts to forget those that are long gone, if there are enough. Their stand-ins get their names first, in events and then in maps.
func (d *Dispatcher) forgetCgroups() (started bool) {
	tree := d.cgroups
	if tree == nil {
		return false
	}
	expired := tree.Expired()
	if expired != nil {
		d.afterPass(func() {
			d.output.Fail(d.Maps.TakeStandIns(expired))
			tree.Forget(expired)
		})
	}
	return expired != nil
}
