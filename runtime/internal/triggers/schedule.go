package triggers

import (
	"slices"
	"time"
)

// A schedule keeps interval probes on multiples of their periods, so that they do not drift.
type schedule struct {
	timers []timer
}

type timer struct {
	Trigger
	due time.Time
}

func newSchedule(triggers []Trigger, start time.Time) *schedule {
	s := &schedule{}
	for _, t := range triggers {
		s.timers = append(s.timers, timer{t, start.Add(time.Duration(t.Period()))})
	}
	return s
}

func (s *schedule) first() time.Time {
	return slices.MinFunc(s.timers, func(a, b timer) int { return a.due.Compare(b.due) }).due
}

// next returns a channel that is ready when a timer is due. With no timers it never is.
func (s *schedule) next() <-chan time.Time {
	if len(s.timers) == 0 {
		return nil
	}
	return time.After(time.Until(s.first()))
}

// maxLag is how far a timer catches up after a delay. Beyond it, as after a suspend, it skips ticks.
const maxLag = 100 * time.Millisecond

// take returns the probes that are due first, in the script's order.
func (s *schedule) take(now time.Time) []Trigger {
	first := s.first()
	var due []Trigger
	for i := range s.timers {
		if t := &s.timers[i]; t.due.Equal(first) {
			period := time.Duration(t.Period())
			due = append(due, t.Trigger)
			t.due = t.due.Add(period + max(0, now.Sub(first)-maxLag)/period*period)
		}
	}
	return due
}
