package events

import (
	"cmp"
	"maps"
	"slices"

	"sonde/codegen/plan"
	"sonde/runtime/internal/report"
)

// causeNames are labels. The causes that they leave out are failed reads.
var causeNames = map[plan.Cause]string{
	plan.RingFull: "buffer_full", plan.MapFull: "map_full", plan.MapBusy: "map_busy", plan.ScratchBusy: "scratch_busy",
	plan.ReturnMissed: "return_missed", plan.LoopTooSlow: "loop_stopped", plan.LoopTooLong: "loop_stopped", plan.BufferCut: "buffer_cut",
	plan.StackWithoutTable: "stack_undecided", plan.StackWithoutRule: "stack_undecided", plan.CgroupUnnamed: "container_unnamed",
	plan.EntryUnseen: "entry_unseen",
}

// Metrics returns what the programs have lost so far, and how many events they have sent.
func (d *Dispatcher) Metrics() []*report.Map {
	byCause := map[string]uint64{"failed_read": 0, "speculation_full": d.held.dropped}
	for _, name := range causeNames {
		byCause[name] = 0
	}
	for _, counter := range d.losses.counters {
		word, err := d.options.Kernel.Word(counter.Count)
		if d.output.Fail(err); err == nil {
			byCause[cmp.Or(causeNames[counter.Cause], "failed_read")] += word.Load()
		}
	}
	lost := report.NewOwn("@self_lost", "Events and updates that the probes could not complete.", true, "cause")
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		lost.AddRow(byCause[cause], cause)
	}
	return []*report.Map{lost, report.NewOwn("@self_events", "Events that the probes have sent to be printed.", true).AddRow(d.Handled)}
}
