package otlp

import (
	"bytes"
	"sync"
	"time"

	"sonde/runtime/internal/sinks"
)

const (
	// maxQueuedBytes bounds the lines that wait, and batchBytes those of one request. A line ends once it has maxLineBytes.
	maxQueuedBytes, batchBytes, maxLineBytes = 8 << 20, 512 << 10, 64 << 10
	// lineBytes is about what a line takes besides its text.
	lineBytes = 64
)

// lines is the queue of what printf has written. It is safe for concurrent use.
type lines struct {
	// filled is signalled when there is a whole batch.
	filled chan struct{}

	mu sync.Mutex
	// partial is a line that has not ended.
	partial []byte
	queued  []sinks.LogLine
	bytes   int
}

// write returns how many lines found the queue full.
func (l *lines) write(text []byte) (dropped uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for piece := range bytes.Lines(text) {
		piece, ends := bytes.CutSuffix(piece, []byte("\n"))
		if l.partial = append(l.partial, piece...); !ends && len(l.partial) < maxLineBytes {
			continue
		}
		if l.bytes < maxQueuedBytes {
			l.queued, l.bytes = append(l.queued, sinks.LogLine{Time: now, Text: string(l.partial)}), l.bytes+lineBytes+len(l.partial)
		} else {
			dropped++
		}
		l.partial = l.partial[:0]
	}
	if l.bytes >= batchBytes {
		select {
		case l.filled <- struct{}{}:
		default:
		}
	}
	return dropped
}

// end finishes the last line.
func (l *lines) end() (dropped uint64) {
	l.mu.Lock()
	unfinished := len(l.partial) > 0
	l.mu.Unlock()
	if !unfinished {
		return 0
	}
	return l.write([]byte("\n"))
}

// take returns the oldest batch.
func (l *lines) take() (batch []sinks.LogLine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	count, size := 0, 0
	for ; count < len(l.queued) && size < batchBytes; count++ {
		size += lineBytes + len(l.queued[count].Text)
	}
	batch, l.queued, l.bytes = l.queued[:count:count], l.queued[count:], l.bytes-size
	return batch
}
