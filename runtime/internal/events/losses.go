package events

import (
	"fmt"
	"syscall"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/report"
)

const reportInterval = time.Second

// losses follows the counters of work that programs could not do.
type losses struct {
	timer    timer
	counters []*lossCounter
	reads    failedReads
	// advised is set once the remedy for lost events has been named.
	advised bool
}

type lossCounter struct {
	*plan.Loss
	reported uint64
}

// reportLosses reports what was lost since the last report.
func (d *Dispatcher) reportLosses() error {
	var events uint64
	for _, counter := range d.losses.counters {
		word, err := d.options.Kernel.Word(counter.Count)
		if err != nil {
			return err
		}
		lost := word.Load() - counter.reported
		counter.reported += lost
		switch {
		case counter.Cause == plan.RingFull:
			events += lost
		case lost == 0:
		case readFailures[counter.Cause].cause != "":
			d.losses.reads.add(counter.Loss, lost)
		default:
			d.notify(lossFault(counter.Loss, lost).notice())
		}
	}
	d.reportDroppedSpeculations()
	if d.options.Interactive { // whose end may be far off
		d.reportFailedReads(true)
	}
	if events == 0 {
		return nil
	}
	d.output.Put(report.Lost{Events: events}, 0)
	if !d.losses.advised && !d.options.NoWarnings {
		d.output.Messagef("HINT: Events came faster than they were printed. Raise perf_rb_pages, print less, or count in a map.")
	}
	d.losses.advised = true
	return nil
}

func lossFault(loss *plan.Loss, lost uint64) fault {
	f := fault{span: loss.Span, lost: lost}
	switch loss.Cause {
	case plan.MapFull:
		f.helper, f.code = "map_update_elem", -int64(syscall.E2BIG)
		f.message = fmt.Sprintf("Map full; can't update element. Try increasing max_map_keys config or manually setting "+
			"the max entries in a map declaration e.g. `let %s = hash(1000000)`", loss.Map.Name)
	case plan.MapBusy:
		f.helper, f.code = "map_update_elem", -int64(syscall.ENOMEM)
		f.message = fmt.Sprintf("Can't update element; the kernel had no memory or lock free for %s. "+
			"Try adding fewer new keys in one event, or smaller ones", loss.Map.Name)
	case plan.LoopTooSlow, plan.LoopTooLong:
		f.lost, f.times = 0, lost
		f.message, f.hint = describeStoppedLoop(loss, lost)
	case plan.ReturnMissed:
		f.message = "Return missed; the function ended by jumping to another, and its caller could not be probed in time, or is generated code. " +
			"Try a probe on the function that it jumps to, or on its caller"
	case plan.StackWithoutTable:
		f.message = "Event skipped; the script depends on this stack's value, and the unwind rules of a file were not in the kernel yet, or a perf map had just grown. " +
			"Try starting the program with -c, or attaching once it has loaded its libraries, or a larger unwind_table_bytes"
	case plan.StackWithoutRule:
		f.message = "Event skipped; the script depends on this stack's value, and the kernel could not walk through some of its code. " +
			"Try ustack(N) with fewer frames, or only print the stack or aggregate by it"
	case plan.EntryUnseen:
		f.message = "Event skipped; the script needs values from the call's entry, and that was before the probe was live, or in a parent process, " +
			"or too many calls are open. For the last, try a larger max_map_keys"
	case plan.CgroupUnnamed:
		f.message = "Event skipped; the script depends on this name, and its cgroup was so new that sonde had not read it yet. " +
			"Try only printing the name or aggregating by it, and choosing with --container or --pod"
	default:
		f.message = "Probe skipped; interrupted probes held all scratch memory. Try smaller values (max_strlen config) or fewer probes"
	}
	return f
}

func describeStoppedLoop(loss *plan.Loss, events uint64) (message, hint string) {
	message = fmt.Sprintf("The loop was stopped in %d events", events)
	if events == 1 {
		message = "The loop was stopped in 1 event"
	}
	if loss.Cause == plan.LoopTooLong {
		return fmt.Sprintf("%s, after the %d turns that this kernel can give it", message, loss.Turns), "Use fewer turns."
	}
	return fmt.Sprintf("%s. A loop may hold a CPU for %v, or for %v if it has been stopped before", message, plan.LoopTime, plan.EndlessLoopTime),
		"Check that it ends, or do less in one event."
}
