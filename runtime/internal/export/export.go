// Package export gives a run's maps to readers on other goroutines, such as scrapes, as reports.
//
// Only the event loop may touch the maps. So a reader queues a request and waits. The loop makes one
// cut for all that are queued, serves them, and then rests, so that no number of readers holds it up.
package export

import (
	"errors"
	"sync"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/report"
)

// restFactor is how many times as long as it has served requests the loop leaves the next ones waiting.
const restFactor = 3

// ErrEnded is for a request that the run has not lasted for.
var ErrEnded = errors.New("the run has ended")

// Options are what a Source needs of the run.
type Options struct {
	Maps *maps.Set
	// Own returns sonde's own metrics.
	Own func() []*report.Map
	// Wake has the loop call Poll. It must not wait.
	Wake func()
	// MaxSeries bounds the rows of one metric.
	MaxSeries int
	// KeepsRecent is needed for Recent, and KeepsNew for NewSamples.
	KeepsRecent, KeepsNew bool
}

// A Source's Poll and Close are for the event loop. Its other methods wait for that, and are for any other goroutine.
type Source struct {
	options            Options
	metrics            []metric
	profiles           profiles
	started, notBefore time.Time

	mu      sync.Mutex
	pending []func()
	// ending is closed when the run is over, and ended once the last requests are served.
	ending, ended chan struct{}
}

// New returns a source of the maps that the set has now.
func New(options Options) *Source {
	s := &Source{options: options, started: time.Now(), ending: make(chan struct{}), ended: make(chan struct{})}
	for _, layout := range options.Maps.Layouts() {
		s.add(layout)
	}
	return s
}

func (s *Source) add(layout *plan.Map) {
	switch schema := maps.SchemaOf(layout); {
	case layout.Temporary && layout.Windowed == nil:
	case schema.IsStackMap():
		s.addProfile(layout)
	case schema.IsMetric():
		s.addMetric(layout)
	}
}

// Poll serves the requests that are due.
func (s *Source) Poll() error {
	began := time.Now()
	if s.profiles.rotate(began); began.Before(s.notBefore) {
		return nil
	}
	s.mu.Lock()
	pending := s.pending
	s.pending = nil
	s.mu.Unlock()
	if pending == nil {
		return nil
	}
	if err := s.options.Maps.Cut(); err != nil {
		return err
	}
	for _, serve := range pending {
		serve()
	}
	s.notBefore = time.Now().Add(restFactor * time.Since(began))
	return nil
}

// Close cuts short the profiles that are under way, serves the last requests, and fails all later ones.
func (s *Source) Close() error {
	close(s.ending)
	defer close(s.ended)
	for {
		s.notBefore = time.Time{}
		if err := s.Poll(); err != nil || s.profiles.open == 0 {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// ask has the loop call serve after its next cut, and waits for the answer. A caller that could
// give up waiting could queue any number of requests.
func ask[T any](s *Source, serve func() (T, error)) (answer T, err error) {
	done := make(chan struct{})
	s.mu.Lock()
	s.pending = append(s.pending, func() {
		answer, err = serve()
		close(done)
	})
	s.mu.Unlock()
	s.options.Wake()
	select {
	case <-done:
	case <-s.ended:
	}
	select {
	case <-done:
		return answer, err
	default:
		return answer, ErrEnded
	}
}

// current reads a map that has no windows, or the script's own view of one.
func (s *Source) current(layout *plan.Map, view maps.View) (r *report.Map, err error) {
	err = s.options.Maps.With(layout, func(m *maps.Map) (err error) {
		r, err = m.Read(maps.Everything, view)
		return err
	})
	return r, err
}
