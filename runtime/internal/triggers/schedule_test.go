package triggers

import (
	"strings"
	"testing"
	"time"

	"sonde/lang/probe"
)

func every(milliseconds uint64, name string) Trigger {
	return Trigger{Target: probe.Target{AttachPoint: probe.AttachPoint{Unit: "ms", Count: milliseconds, Name: name}}}
}

// runUntil names the probes that a goroutine would run if it woke only at now.
func runUntil(s *schedule, now time.Time) string {
	var names strings.Builder
	for !s.first().After(now) {
		for _, due := range s.take(now) {
			names.WriteString(due.Name)
		}
	}
	return names.String()
}

func TestALateScheduleCatchesUpInOrder(t *testing.T) {
	start := time.Now()
	s := newSchedule([]Trigger{every(20, "a"), every(10, "b"), every(50, "c")}, start)
	if got, want := runUntil(s, start.Add(65*time.Millisecond)), "babbabbcab"; got != want {
		t.Errorf("ran %s, want %s", got, want)
	}
}

func TestAScheduleSkipsALongSleepAndKeepsItsPhase(t *testing.T) {
	start := time.Now()
	s := newSchedule([]Trigger{every(1000, "a")}, start)
	if got := runUntil(s, start.Add(time.Hour+500*time.Millisecond)); got != "a" {
		t.Errorf("ran %s after an hour's sleep, want one run", got)
	}
	if got := s.first().Sub(start); got != time.Hour+time.Second {
		t.Errorf("next run at %v", got)
	}
}
