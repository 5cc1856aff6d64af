package otlp

import (
	"sonde/runtime/internal/report"
)

// maxQueuedSpans bounds those that wait, and batchSpans those of one request.
const maxQueuedSpans, batchSpans = 1 << 14, 512

// spans is the queue of what span has recorded.
type spans struct {
	queued chan *report.Span
	// filled is signalled when there is a whole batch.
	filled chan struct{}
}

// Span takes one that the script has recorded. It does not wait.
func (p *Pusher) Span(span *report.Span) {
	if p.traces == nil {
		return
	}
	select {
	case p.spans.queued <- span:
	default:
		p.traces.lost.Add(1)
	}
	if len(p.spans.queued) >= batchSpans {
		select {
		case p.spans.filled <- struct{}{}:
		default:
		}
	}
}

// take returns the oldest batch. It is for one goroutine.
func (s *spans) take() (batch []*report.Span) {
	for range min(len(s.queued), batchSpans) {
		batch = append(batch, <-s.queued)
	}
	return batch
}
