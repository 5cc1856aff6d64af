package probes

// The kernel stops an event that interrupts a CPU faster than kernel.perf_event_max_sample_rate
// until the next tick, and lowers that limit by itself when interrupts take long. The only sign
// is a record in the event's buffer at each end of the pause.

import (
	"encoding/binary"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sonde/lang/probe"
	"sonde/runtime/internal/perfevent"
)

// A buffer holds the records of so many pauses. There is at most one for each sample, and for each of the kernel's ticks.
const (
	bufferedPauses = 100
	shortestTick   = time.Millisecond
)

// readInterval returns how long the sampler's buffers last.
func (s *sampler) readInterval() time.Duration {
	if isClock(s.target) {
		return bufferedPauses * min(max(s.period(), shortestTick), time.Second)
	}
	return bufferedPauses * shortestTick
}

func throttleBytes() int { return max(8<<10, os.Getpagesize()) }

// shortestPeriod is the kernel's, for a clock.
const shortestPeriod = 10 * time.Microsecond

// A Throttling is what the kernel has kept from a target.
type Throttling struct {
	Target probe.Target
	// Paused is added up over all CPUs.
	Paused time.Duration
	// Samples is about how many are lost. It is 0 for a hardware counter, which does not count during a pause.
	Samples uint64
}

type throttleTotal struct {
	paused time.Duration
	// pauses were measured, and the ends of unseen ones found the buffer full.
	pauses, unseenEnds uint64
}

type throttleReader struct {
	buffer *perfevent.Buffer
	// since is the start of the present pause, or 0.
	since uint64
}

// canBeThrottled is false for software events and watchpoints, which raise no interrupt for a period.
func (s *sampler) canBeThrottled() bool { return isClock(s.target) || s.target.Kind == probe.Hardware }

func (r *throttleReader) read(total *throttleTotal) {
	r.buffer.Read(func(record []byte) {
		word := func(i int) uint64 { return binary.NativeEndian.Uint64(record[perfevent.HeaderSize+8*i:]) }
		switch binary.NativeEndian.Uint32(record) {
		case unix.PERF_RECORD_THROTTLE:
			r.since = word(0)
		case unix.PERF_RECORD_UNTHROTTLE:
			if r.since != 0 {
				total.paused += time.Duration(word(0) - r.since)
				total.pauses++
			}
			r.since = 0
		case unix.PERF_RECORD_LOST:
			total.unseenEnds += word(1)
			r.since = 0
		}
	})
}

// readEvery has the buffers read at least that often. It is called with the lock.
func (all *sampling) readEvery(interval time.Duration) {
	switch {
	case all.reading == nil:
		all.reading, all.readInterval = time.NewTicker(interval), interval
		all.stopReading = all.keepReading(all.reading.C)
	case interval < all.readInterval:
		all.reading.Reset(interval)
		all.readInterval = interval
	}
}

func (all *sampling) keepReading(tick <-chan time.Time) (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stopping:
				return
			case <-tick:
				all.readThrottling()
			}
		}
	})
	return func() {
		close(stopping)
		running.Wait()
	}
}

// Throttled returns the targets that have lost samples so far.
func (a *Attachment) Throttled() []Throttling { return a.sampling.readThrottling() }

func (all *sampling) readThrottling() (found []Throttling) {
	all.Lock()
	defer all.Unlock()
	for _, s := range all.samplers {
		for _, event := range s.events {
			if event.buffer != nil {
				event.read(&s.throttled)
			}
		}
		if total := s.throttled; total.pauses > 0 {
			unseen := total.paused / time.Duration(total.pauses) * time.Duration(total.unseenEnds/2)
			t := Throttling{Target: s.target, Paused: total.paused + unseen}
			if isClock(s.target) {
				t.Samples = uint64(t.Paused / s.period())
			}
			if t.Samples > 0 || !isClock(s.target) {
				found = append(found, t)
			}
		}
	}
	return found
}

// period is that of a clock.
func (s *sampler) period() time.Duration {
	if s.attr.Bits&unix.PerfBitFreq != 0 {
		return max(time.Second/time.Duration(s.attr.Sample), shortestPeriod)
	}
	return max(time.Duration(s.attr.Sample), shortestPeriod)
}
