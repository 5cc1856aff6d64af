package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	maxResponseBytes = 64 << 10
	// maxDelay is the longest wait between two tries, unless the collector asks for more.
	maxDelay = 30 * time.Second
)

// A sender posts one signal's requests, one at a time.
type sender struct {
	signal     string
	url        *url.URL
	headers    map[string]string
	compresses bool
	client     *http.Client
	warn       func(string)

	// lost counts the lines, the samples or the series that the collector has not taken.
	lost atomic.Uint64
	// failing is set from a warning until the next success, so that an outage gives one.
	failing bool
}

// send tries until the collector takes or refuses a request of so many items, or ctx is done. The end of the run cuts one wait short.
func (s *sender) send(ctx context.Context, ending <-chan struct{}, body []byte, items uint64) {
	if s.compresses {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body) // A buffer takes everything.
		w.Close()
		body = packed.Bytes()
	}
	delays := backoff.NewExponentialBackOff()
	delays.MaxInterval = maxDelay
	for {
		rejected, wait, err := s.post(ctx, body)
		if err != nil && !s.failing {
			s.warn(fmt.Sprintf("Cannot send %s to %s: %v", s.signal, s.url.Redacted(), err))
		}
		if s.failing = err != nil; err == nil {
			s.lost.Add(min(rejected, items))
			return
		}
		if wait == never {
			s.lost.Add(items)
			return
		}
		select {
		case <-time.After(max(wait, delays.NextBackOff())):
		case <-ending:
			ending = nil
			delays.Reset()
		case <-ctx.Done():
			s.lost.Add(items)
			return
		}
	}
}

// never is the wait after a failure that another try would not mend.
const never = -1

// post returns how many items a collector that took the request has rejected, or else the least wait before another try.
func (s *sender) post(ctx context.Context, body []byte) (rejected uint64, wait time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url.String(), bytes.NewReader(body))
	if err != nil {
		return 0, never, err
	}
	for key, value := range s.headers {
		request.Header.Set(key, value)
	}
	if request.Header.Set("Content-Type", "application/x-protobuf"); s.compresses {
		request.Header.Set("Content-Encoding", "gzip")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return 0, 0, errors.Unwrap(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes)) // The status has said what matters.
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		wait = retryAfter(response.Header.Get("Retry-After"))
	default:
		if wait = never; response.StatusCode/100 == 2 {
			return rejectedIn(answer), 0, nil
		}
	}
	return 0, wait, fmt.Errorf("it answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	when, _ := http.ParseTime(header) // The zero time is long past.
	return max(time.Until(when), 0)
}

// rejectedIn reads the count that starts a response's partial_success, which is field 1 of field 1.
func rejectedIn(answer []byte) uint64 {
	const nestedFirst, numberFirst = 1<<3 | 2, 1 << 3
	r := bytes.NewReader(answer)
	var words [4]uint64
	for i := range words {
		words[i], _ = binary.ReadUvarint(r) // A short answer has no such count.
	}
	if words[0] != nestedFirst || words[2] != numberFirst {
		return 0
	}
	return words[3]
}
