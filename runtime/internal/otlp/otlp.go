// Package otlp pushes a run's metrics, profiles, spans and printed lines to an OpenTelemetry collector, for --otlp.
//
// Each signal has a goroutine that takes what is new, and tries until the collector has it. Meanwhile
// nothing more is taken: the maps' windows go on gathering, within their bounds. Only lines and spans need queues.
package otlp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

// batchStacks bounds the rows in one request for profiles.
const batchStacks = 8192

// A Source has the run's maps. Its methods may be called from many goroutines.
type Source interface {
	Metrics() ([]*report.Map, error)
	// NewSamples returns what the stack maps have gathered since its last call.
	NewSamples() ([]*report.Map, error)
}

// A Pusher is safe for concurrent use.
type Pusher struct {
	// A sender is nil if its signal is turned off.
	metrics, profiles, logs, traces *sender
	resource                        []sinks.Attribute
	interval, logDelay              time.Duration
	lines                           lines
	spans                           spans

	// ending is closed for the last push, and cancel gives that up.
	ending  chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New checks the settings. It sends nothing before Start, and calls warn from any goroutine.
func New(url string, warn func(string)) (*Pusher, error) {
	p := &Pusher{ending: make(chan struct{}), lines: lines{filled: make(chan struct{}, 1)}}
	p.spans = spans{make(chan *report.Span, maxQueuedSpans), make(chan struct{}, 1)}
	var errs [7]error
	p.metrics, errs[0] = newSender(url, "metrics", "/v1/metrics")
	p.profiles, errs[1] = newSender(url, "profiles", "/v1development/profiles")
	p.logs, errs[2] = newSender(url, "logs", "/v1/logs")
	p.resource, errs[3] = resource()
	p.interval, errs[4] = milliseconds("OTEL_METRIC_EXPORT_INTERVAL", time.Minute, 1)
	p.logDelay, errs[5] = milliseconds("OTEL_BLRP_SCHEDULE_DELAY", time.Second, 1)
	p.traces, errs[6] = newSender(url, "traces", "/v1/traces")
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, fmt.Errorf("--otlp: %w", err)
	}
	for _, s := range p.senders() {
		s.warn = warn
	}
	return p, nil
}

func (p *Pusher) senders() []*sender {
	return slices.DeleteFunc([]*sender{p.metrics, p.profiles, p.logs, p.traces}, func(s *sender) bool { return s == nil })
}

// PushesProfiles reports whether the source will be asked for NewSamples.
func (p *Pusher) PushesProfiles() bool { return p.profiles != nil }

// Printf takes what the script has printed. It does not wait.
func (p *Pusher) Printf(text []byte) {
	if p.logs != nil {
		p.logs.lost.Add(p.lines.write(text))
	}
}

// Start pushes from now on.
func (p *Pusher) Start(source Source) {
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.Background())
	p.repeat(p.metrics, p.interval, nil, func() {
		if maps, err := source.Metrics(); err == nil {
			p.metrics.send(ctx, p.ending, sinks.OTLPMetrics(p.resource, maps), countPoints(maps))
		}
	})
	p.repeat(p.profiles, p.interval, nil, func() {
		maps, _ := source.NewSamples() // The run reports its own failure.
		for _, m := range maps {
			p.pushProfile(ctx, *m)
		}
	})
	p.repeat(p.traces, p.logDelay, p.spans.filled, func() {
		for batch := p.spans.take(); len(batch) > 0; batch = p.spans.take() {
			p.traces.send(ctx, p.ending, sinks.OTLPSpans(p.resource, batch), uint64(len(batch)))
		}
	})
	p.repeat(p.logs, p.logDelay, p.lines.filled, func() {
		for batch := p.lines.take(); len(batch) > 0; batch = p.lines.take() {
			p.logs.send(ctx, p.ending, sinks.OTLPLogs(p.resource, batch), uint64(len(batch)))
		}
	})
}

// pushProfile splits what has gathered in a long outage, since a collector limits the size of a request.
func (p *Pusher) pushProfile(ctx context.Context, m report.Map) {
	if m.Refused > 0 {
		p.profiles.warn(fmt.Sprintf("%s had too many keys between two pushes, and its profile lacks %d updates to further ones. Raise max_map_keys", m.Name, m.Refused))
	}
	for m.Rows = range slices.Chunk(m.Rows, batchStacks) {
		if body := sinks.OTLPProfile(p.resource, &m); body != nil {
			p.profiles.send(ctx, p.ending, body, uint64(len(m.Rows)))
		}
	}
}

// repeat calls push at each interval, whenever early says so, and once after the run has ended.
func (p *Pusher) repeat(s *sender, interval time.Duration, early <-chan struct{}, push func()) {
	if s == nil {
		return
	}
	p.running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for ended := false; !ended; push() {
			select {
			case <-ticker.C:
			case <-early:
			case <-p.ending:
				ended = true
			}
		}
	})
}

func countPoints(maps []*report.Map) (points uint64) {
	for _, m := range maps {
		if points += uint64(len(m.Rows)); m.Kind == report.StatsMap {
			points += 2 * uint64(len(m.Rows))
		}
	}
	return points
}

// Finish makes the last push, for which it gives the collector the time of one request. The channel is closed when that is over.
func (p *Pusher) Finish() <-chan struct{} {
	var patience time.Duration
	for _, s := range p.senders() {
		patience = max(patience, cmp.Or(s.client.Timeout, defaultTimeout))
	}
	if p.logs != nil {
		p.logs.lost.Add(p.lines.end())
	}
	close(p.ending)
	done, timer := make(chan struct{}), time.AfterFunc(patience, p.cancel)
	go func() {
		defer close(done)
		defer timer.Stop()
		p.running.Wait()
	}()
	return done
}

// Losses returns a metric of what the collector has not taken.
func (p *Pusher) Losses() *report.Map {
	lost := report.NewOwn("@self_otlp_lost", "Lines, spans, rows of profiles and points of metrics that the collector has not taken.", true, "signal")
	for _, s := range p.senders() {
		lost.AddRow(s.lost.Load(), s.signal)
	}
	return lost
}

// ReportLosses warns of each signal that has had any.
func (p *Pusher) ReportLosses() {
	for _, s := range p.senders() {
		if lost := s.lost.Load(); lost > 0 {
			s.warn(fmt.Sprintf("The collector did not take %d %s", lost, itemNames[s.signal]))
		}
	}
}
