package server

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"sonde/runtime/internal/export"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

const (
	healthPath = "/healthz"
	// The default is that of Go's own handler.
	defaultSeconds, maxSeconds = 30, 3600
	// maxProfiles bounds the windows of the profiles that are under way.
	maxProfiles = 16
	// pagePolicy lets the flame graph run its own script, and reach nothing but its server.
	pagePolicy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'"
)

type handler struct {
	source              Source
	metrics, flameGraph sharedPage
	profiles            chan struct{}
	// encoding keeps profiles that end together from taking a processor each.
	encoding sync.Mutex
	sending  sending
}

func newHandler(source Source) http.Handler {
	h := &handler{source: source, profiles: make(chan struct{}, maxProfiles)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+healthPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /metrics", h.serveMetrics)
	mux.HandleFunc("GET /debug/pprof/{map}", h.serveProfile)
	mux.HandleFunc("GET /{$}", h.serveFlameGraph)
	return mux
}

func (h *handler) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	h.answer(w, sinks.PrometheusType, h.metrics.get(func() *page {
		maps, err := h.source.Metrics()
		return newPage(sinks.WritePrometheus, maps, err)
	}))
}

func (h *handler) serveFlameGraph(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Security-Policy", pagePolicy)
	h.answer(w, "text/html; charset=utf-8", h.flameGraph.get(func() *page {
		maps, err := h.source.Recent()
		if err == nil && maps == nil {
			return &page{body: []byte(`<!DOCTYPE html><title>sonde</title><p>The script has no map of stacks to draw. See its <a href="metrics">metrics</a>.`)}
		}
		return newPage(sinks.WriteLiveFlameGraph, maps, err)
	}))
}

func (h *handler) serveProfile(w http.ResponseWriter, r *http.Request) {
	seconds, err := strconv.ParseFloat(cmp.Or(r.FormValue("seconds"), strconv.Itoa(defaultSeconds)), 64)
	if inRange := seconds > 0 && seconds <= maxSeconds; err != nil || !inRange {
		fail(w, http.StatusBadRequest, fmt.Sprint("seconds must be more than 0, and at most ", maxSeconds))
		return
	}
	select {
	case h.profiles <- struct{}{}:
	default:
		fail(w, http.StatusServiceUnavailable, fmt.Sprint(maxProfiles, " profiles are under way already."))
		return
	}
	name := "@" + strings.TrimPrefix(r.PathValue("map"), "@")
	if r.PathValue("map") == "profile" {
		name = ""
	}
	// The server's own limits are shorter than a profile may be. These fail only if the client has gone.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	m, err := h.source.Profile(r.Context(), name, time.Duration(seconds*float64(time.Second)))
	h.encoding.Lock()
	profile := newPage(sinks.WritePprof, []*report.Map{m}, err)
	h.encoding.Unlock()
	<-h.profiles
	h.answer(w, "application/octet-stream", profile)
}

// newPage encodes the maps before any of them is sent, so that a slow client holds on only to the bytes.
func newPage(encode func(io.Writer, []*report.Map) error, maps []*report.Map, err error) *page {
	var body bytes.Buffer
	if err == nil {
		err = encode(&body, maps)
	}
	return &page{body.Bytes(), err}
}

func (h *handler) answer(w http.ResponseWriter, mediaType string, p *page) {
	switch {
	case errors.Is(p.err, export.ErrNoProfile):
		fail(w, http.StatusNotFound, p.err.Error())
	case p.err != nil:
		fail(w, http.StatusServiceUnavailable, p.err.Error())
	default:
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Length", strconv.Itoa(len(p.body)))
		h.sending.send(w, p)
	}
}

func fail(w http.ResponseWriter, status int, why string) {
	w.Header().Set("X-Go-Pprof", "1") // With it, go tool pprof shows the reason.
	http.Error(w, why, status)
}
