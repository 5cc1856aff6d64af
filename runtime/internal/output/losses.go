package output

import (
	"fmt"
	"syscall"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/formats"
)

const reportInterval = time.Second

// A pace lets something happen once in each interval, but not when it is first asked.
type pace struct{ next time.Time }

func (p *pace) due(interval time.Duration) bool {
	now := time.Now()
	if now.Before(p.next) {
		return false
	}
	first := p.next.IsZero()
	p.next = now.Add(interval)
	return !first
}

// losses follows the counters of work that programs could not do.
type losses struct {
	pace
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
func (p *Printer) reportLosses() error {
	var events uint64
	for _, counter := range p.losses.counters {
		word, err := p.kernel.Word(counter.Count)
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
			p.losses.reads.add(counter.Loss, lost)
		default:
			p.notify(lossNotice(counter.Loss, lost))
		}
	}
	if p.options.Interactive { // whose end may be far off
		p.reportFailedReads(true)
	}
	if events == 0 {
		return nil
	}
	p.writer.Lost(events)
	if !p.losses.advised && !p.options.NoWarnings {
		p.streams.Messagef("HINT: Events came faster than they were printed. Raise perf_rb_pages, print less, or count in a map.")
	}
	p.losses.advised = true
	return nil
}

func lossNotice(loss *plan.Loss, lost uint64) *formats.Notice {
	notice := &formats.Notice{Action: plan.Fault, Span: loss.Span, Lost: lost}
	switch loss.Cause {
	case plan.MapFull:
		notice.Helper, notice.Code = "map_update_elem", -int64(syscall.E2BIG)
		notice.Message = fmt.Sprintf("Map full; can't update element. Try increasing max_map_keys config or manually setting "+
			"the max entries in a map declaration e.g. `let %s = hash(1000000)`", loss.Map.Name)
	case plan.MapBusy:
		notice.Helper, notice.Code = "map_update_elem", -int64(syscall.ENOMEM)
		notice.Message = fmt.Sprintf("Can't update element; the kernel had no memory or lock free for %s. "+
			"Try adding fewer new keys in one event, or smaller ones", loss.Map.Name)
	case plan.LoopTooSlow, plan.LoopTooLong:
		notice.Lost, notice.Times = 0, lost
		notice.Message, notice.Hint = describeStoppedLoop(loss, lost)
	case plan.ReturnMissed:
		notice.Message = "Return missed; the function ended by jumping to another, and its caller could not be probed in time, or is generated code. " +
			"Try a probe on the function that it jumps to, or on its caller"
	case plan.StackWithoutTable:
		notice.Message = "Event skipped; the script depends on this stack's value, and the unwind rules of a file were not in the kernel yet, or a perf map had just grown. " +
			"Try starting the program with -c, or attaching once it has loaded its libraries, or a larger unwind_table_bytes"
	case plan.StackWithoutRule:
		notice.Message = "Event skipped; the script depends on this stack's value, and the kernel could not walk through some of its code. " +
			"Try ustack(N) with fewer frames, or only print the stack or aggregate by it"
	default:
		notice.Message = "Probe skipped; interrupted probes held all scratch memory. Try smaller values (max_strlen config) or fewer probes"
	}
	return notice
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
