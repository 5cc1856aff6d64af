// Package export gives a run's maps to readers on other goroutines, such as scrapes, as reports.
//
// Only the event loop may touch the maps. So a reader queues a request and waits. The loop makes one
// cut for all that are queued, serves them, and then rests, so that no number of readers holds it up.
package export

import (
	"context"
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

// A Source has methods with a context, which are for any goroutine, and others that are the event loop's.
type Source struct {
	options            Options
	metrics            metrics
	profiles           profiles
	started, notBefore time.Time

	mu      sync.Mutex
	pending []func()
	ended   chan struct{}
}

// New returns a source of the maps that the set has now.
func New(options Options) *Source {
	s := &Source{options: options, started: time.Now(), ended: make(chan struct{})}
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
	s.metrics.last, s.profiles.last = nil, nil
	s.notBefore = time.Now().Add(restFactor * time.Since(began))
	return nil
}

// Close serves the last requests, and fails all later ones.
func (s *Source) Close() error {
	s.notBefore = time.Time{}
	defer close(s.ended)
	return s.Poll()
}

// queue has the loop call serve after its next cut.
func (s *Source) queue(serve func()) {
	s.mu.Lock()
	s.pending = append(s.pending, serve)
	s.mu.Unlock()
	s.options.Wake()
}

// ask is queue, and waits for the answer.
func ask[T any](ctx context.Context, s *Source, serve func() (T, error)) (answer T, err error) {
	var served T
	done := make(chan error, 1)
	s.queue(func() {
		err := ctx.Err()
		if err == nil {
			served, err = serve()
		}
		done <- err
	})
	// Not on ctx: whoever has left a request behind could queue any number of them.
	select {
	case err = <-done:
		return served, err
	case <-s.ended:
		if len(done) > 0 {
			return served, <-done
		}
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
