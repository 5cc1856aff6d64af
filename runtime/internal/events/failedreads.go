package events

import (
	"fmt"

	"sonde/codegen/plan"
	"sonde/lang/diag"
)

const gaveZeros = "failed here, and gave zeros or an empty string: "

var readFailures = map[plan.Cause]struct{ cause, remedy string }{
	plan.BufferCut: {"got only as much here as a buffer can hold", "Raise max_strlen, or give buf() a smaller length."},
	plan.NullRead:  {gaveZeros + "the pointer was null", "Test the pointer before reading through it."},
	plan.AbsentUserPage: {
		gaveZeros + "the program's memory at that address was not paged in, or not mapped",
		"Only a probe in a program can wait for a page, from Linux 6.0, and not after writing a map that the read depends on. Keep the pointer, and read it once the program has used it, such as when the call returns.",
	},
	plan.BadKernelAddress:    {gaveZeros + "the kernel has no memory at that address", "Check that the value is a pointer, and with is_err() that it is not an error."},
	plan.UserAddressAsKernel: {gaveZeros + "the address is not the kernel's", "If it points into a program, mark it with uptr()."},
	plan.KernelAddressAsUser: {gaveZeros + "the address is not a program's", "If it points into the kernel, mark it with kptr()."},
}

// failedReads adds up the counters of each place in the script, which has several if it
// is unrolled, in a macro, or compiled for several probes.
type failedReads struct {
	places []*failedRead
	byKey  map[failedReadKey]*failedRead
}

type failedReadKey struct {
	file       *diag.File
	start, end int
	cause      plan.Cause
}

type failedRead struct {
	*plan.Loss
	count, reported uint64
}

func (f *failedReads) add(loss *plan.Loss, count uint64) {
	key := failedReadKey{loss.Span.File, loss.Span.Start, loss.Span.End, loss.Cause}
	if f.byKey == nil {
		f.byKey = map[failedReadKey]*failedRead{}
	}
	if f.byKey[key] == nil {
		f.byKey[key] = &failedRead{Loss: loss}
		f.places = append(f.places, f.byKey[key])
	}
	f.byKey[key].count += count
}

// reportFailedReads gives the total of each place whose count has changed, or only of those that are new.
func (d *Dispatcher) reportFailedReads(onlyNew bool) {
	for _, place := range d.losses.reads.places {
		if place.count == place.reported || onlyNew && place.reported > 0 {
			continue
		}
		place.reported = place.count
		reads, failure := "reads", readFailures[place.Cause]
		if place.count == 1 {
			reads = "read"
		}
		d.notify(fault{
			span: place.Span, times: place.count, hint: failure.remedy,
			message: fmt.Sprintf("%d %s of memory %s", place.count, reads, failure.cause),
		}.notice())
	}
}
