package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

const (
	maxResponseBytes = 64 << 10
	// maxDelay is the longest wait between two tries, unless the collector asks for more.
	maxDelay = 30 * time.Second
)

var itemNames = map[string]string{"logs": "lines", "traces": "spans", "profiles": "rows of profiles", "metrics": "points of metrics"}

// A sender posts one signal's requests, one at a time.
type sender struct {
	signal     string
	url        *url.URL
	headers    http.Header
	compresses bool
	client     *http.Client
	warn       func(string)

	// lost counts the items that the collector has not taken.
	lost atomic.Uint64
	// failing is set from a warning until the next success, so that an outage gives one.
	failing bool
}

// An outcome is that of one try. Without an error, the collector has taken everything.
type outcome struct {
	err error
	// rejected counts the items for which another try would do no good.
	rejected uint64
	// retry is set if it may do for all, after at least that wait.
	retry bool
	wait  time.Duration
}

// send tries until the collector takes or refuses a request of so many items, or ctx is done.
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
	for ctx.Err() == nil {
		o := s.post(ctx, body, items)
		if o.err != nil && !s.failing {
			s.warn(report.Printable(fmt.Sprintf("Cannot send %s to %s: %v", s.signal, s.shownURL(), o.err)))
		}
		if s.failing = o.err != nil; !o.retry {
			s.lost.Add(o.rejected)
			return
		}
		// The end of the run cuts sonde's own delay short, but not the one that the collector has asked for.
		asked, own := time.After(o.wait), time.After(delays.NextBackOff())
		select {
		case <-own:
		case <-ending:
			ending = nil
			delays.Reset()
		case <-ctx.Done():
		}
		select {
		case <-asked:
		case <-ctx.Done():
		}
	}
	s.lost.Add(items)
}

// shownURL has none of the parts that may hold a secret.
func (s *sender) shownURL() *url.URL {
	return &url.URL{Scheme: s.url.Scheme, Host: s.url.Host, Path: s.url.Path}
}

func (s *sender) post(ctx context.Context, body []byte, items uint64) outcome {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url.String(), bytes.NewReader(body))
	if err != nil {
		return outcome{err: err, rejected: items}
	}
	request.Header = s.headers.Clone()
	response, err := s.client.Do(request)
	if ctx.Err() != nil && err != nil {
		return outcome{err: errors.New("it has not answered by the end of the run"), retry: true}
	} else if err != nil {
		return outcome{err: errors.Unwrap(err), retry: true}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes)) // The status has said what matters.
	if response.StatusCode/100 == 2 {
		if rejected, why := sinks.OTLPRejected(answer); rejected > 0 {
			return outcome{err: because(fmt.Sprint("it has rejected ", rejected, " ", itemNames[s.signal]), why), rejected: min(rejected, items)}
		}
		return outcome{}
	}
	err = because(fmt.Sprint("it answers ", response.StatusCode, " ", http.StatusText(response.StatusCode)), sinks.OTLPFailure(answer))
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return outcome{err: err, retry: true, wait: retryAfter(response.Header.Get("Retry-After"))}
	case http.StatusNotFound:
		err = fmt.Errorf("%w. If it takes no %s, set %s=none", err, s.signal, exporterVariable(s.signal))
	}
	return outcome{err: err, rejected: items}
}

func because(what, why string) error {
	if why == "" {
		return errors.New(what)
	}
	return fmt.Errorf("%s: %.300s", what, why)
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	when, _ := http.ParseTime(header) // The zero time is long past.
	return max(time.Until(when), 0)
}
