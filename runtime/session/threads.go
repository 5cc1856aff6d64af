package session

import (
	"fmt"

	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
)

// visitThreads runs a unit's threads:begin or threads:end probes in order, up to a call of exit().
// It must not poll the printer, which would forget a stack that the probe is about to use.
func (s *Session) visitThreads(u *Unit, moment probe.Kind) error {
	for _, visitor := range u.attachment.Visitors {
		if visitor.Name != string(moment) || u.gate.Exited() {
			continue
		}
		filter := &s.filter
		if probes.Unfiltered(visitor.Target) {
			filter = new(scope.Filter)
		}
		resume, err := s.stacks.StartVisits(filter.ThreadTest())
		if err == nil {
			err = visitor.Run(func() (bool, error) {
				if s.ring.filling() {
					if moment == probe.End {
						u.gate.Halt() // The output may keep it waiting.
					}
					s.drain()
				}
				return !u.gate.Exited(), resume()
			})
		}
		if err != nil {
			return fmt.Errorf("running %s: %w", visitor.Target, err)
		}
	}
	return nil
}

// visitThreadsAtEnd comes while the unit's other probes are live, unless exit() has stopped them.
func (s *Session) visitThreadsAtEnd(u *Unit) error {
	if !u.started || u.stopped {
		return nil
	}
	if u.gate.Exited() {
		u.gate.Shut()
	}
	u.visiting.Store(true)
	return s.visitThreads(u, probe.End)
}
