package session

import (
	"fmt"

	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/tracee"
)

// A threadsRunner runs threads and tasks probes, whose programs stop at each thread for user space to do its part.
type threadsRunner struct {
	tracees *tracee.Set
	stacks  *stackSupport
	output  *runOutput
}

// run runs those of a unit's probes that are for the beginning or the end in order, up to a call of exit().
// It only drains the output: catching up would forget a stack that the probe is about to use.
func (t *threadsRunner) run(u *Unit, moment probe.Kind) error {
	for _, iterator := range u.attachment.ThreadIterators {
		if iterator.Name != string(moment) || u.Exited() {
			continue
		}
		filter := t.tracees.Filter()
		if probes.Unfiltered(iterator.Target) {
			filter = new(scope.Filter)
		}
		resume, err := t.stacks.startThreadIteration(iterator.Kind, filter.ThreadTest())
		if err == nil {
			err = iterator.Run(func() (bool, error) {
				if t.output.ringIsFilling() {
					if moment == probe.End {
						u.gate.Stop() // The output may keep it waiting.
					}
					t.output.drain()
				}
				return !u.Exited(), resume()
			})
		}
		if err != nil {
			return fmt.Errorf("running %s: %w", iterator.Target, err)
		}
	}
	return nil
}
