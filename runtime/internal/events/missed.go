package events

import (
	"sync/atomic"

	"sonde/codegen/plan"
)

// missedEvents follows the control events that found no room in the ring. See plan.Missed.
type missedEvents struct {
	events []*controlEvent
	// raised is the programs' word, and served is ours.
	raised, served *atomic.Uint64
}

type controlEvent struct {
	*plan.Event
	// performed is the event's count of misses when it was last performed.
	performed uint64
}

// findMissed returns nil unless control events have been missed. Otherwise perform is to be called
// once the events that have been sent by now are handled.
func (d *Dispatcher) findMissed() (perform func() error, err error) {
	m, kernel := &d.missed, d.options.Kernel
	if len(m.events) == 0 {
		return nil, nil
	}
	if m.served == nil {
		if m.raised, err = kernel.Word(plan.Word{Map: plan.Backlog}); err != nil {
			return nil, err
		}
		if m.served, err = kernel.Word(plan.Word{Map: plan.Backlog, Offset: 8}); err != nil {
			return nil, err
		}
	}
	noted := m.raised.Load()
	if noted == m.served.Load() {
		return nil, nil
	}
	if err := kernel.Wait(); err != nil {
		return nil, err
	}
	return func() error {
		for _, exits := range []bool{false, true} {
			for _, event := range m.events {
				if (event.Action == plan.Exit) != exits {
					continue
				}
				if err := d.performIfMissed(event); err != nil {
					return err
				}
			}
		}
		m.served.Store(noted)
		return nil
	}, nil
}

func (d *Dispatcher) performIfMissed(event *controlEvent) error {
	count, err := d.options.Kernel.Word(event.Missed.Count)
	if err != nil || count.Load() == event.performed {
		return err
	}
	argument, err := d.options.Kernel.Word(event.Missed.Argument)
	if err != nil {
		return err
	}
	event.performed = count.Load()
	d.control(event.Event, argument.Load())
	return nil
}
