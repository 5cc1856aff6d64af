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
	"time"

	"golang.org/x/sync/semaphore"

	"sonde/runtime/internal/export"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

const (
	healthPath = "/healthz"
	// The default is that of Go's own handler.
	defaultSeconds, maxSeconds = 30, 3600
	// Each profile that is under way holds a window, and each answer that is being made a copy of some maps.
	maxProfiles, maxEncoding = 16, 2
	// maxSending bounds the memory of the answers that slow clients have yet to take.
	maxSending = 32 << 20
	// pagePolicy lets the flame graph run its own script, and reach nothing.
	pagePolicy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; frame-ancestors 'none'"
)

type handler struct {
	source             Source
	profiles, encoding chan struct{}
	sending            *semaphore.Weighted
}

func newHandler(source Source) http.Handler {
	h := &handler{source, make(chan struct{}, maxProfiles), make(chan struct{}, maxEncoding), semaphore.NewWeighted(maxSending)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+healthPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /metrics", h.metrics)
	mux.HandleFunc("GET /debug/pprof/{map}", h.profile)
	mux.HandleFunc("GET /{$}", h.flameGraph)
	return mux
}

func (h *handler) metrics(w http.ResponseWriter, r *http.Request) {
	maps, err := h.source.Metrics(r.Context())
	h.answer(w, sinks.PrometheusType, sinks.WritePrometheus, maps, err)
}

func (h *handler) flameGraph(w http.ResponseWriter, r *http.Request) {
	maps, err := h.source.Recent(r.Context())
	if err == nil && maps == nil {
		fmt.Fprintln(w, "The script has no map of stacks to draw. Its other maps are at /metrics.")
		return
	}
	format, _ := sinks.Named("flamegraph")
	w.Header().Set("Content-Security-Policy", pagePolicy)
	h.answer(w, "text/html; charset=utf-8", format.WriteMaps, maps, err)
}

func (h *handler) profile(w http.ResponseWriter, r *http.Request) {
	seconds, err := strconv.ParseFloat(cmp.Or(r.FormValue("seconds"), strconv.Itoa(defaultSeconds)), 64)
	if err != nil || !(seconds > 0 && seconds <= maxSeconds) {
		http.Error(w, fmt.Sprint("seconds must be more than 0, and at most ", maxSeconds), http.StatusBadRequest)
		return
	}
	select {
	case h.profiles <- struct{}{}:
		defer func() { <-h.profiles }()
	default:
		refuse(w, fmt.Sprint(maxProfiles, " profiles are under way already."))
		return
	}
	name := "@" + strings.TrimPrefix(r.PathValue("map"), "@")
	if r.PathValue("map") == "profile" {
		name = ""
	}
	// The server would take the end of its wait for a further request as the client's going.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	m, err := h.source.Profile(r.Context(), name, time.Duration(seconds*float64(time.Second)))
	format, _ := sinks.Named("pprof")
	h.answer(w, "application/octet-stream", format.WriteMaps, []*report.Map{m}, err)
}

func refuse(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "5")
	http.Error(w, why, http.StatusServiceUnavailable)
}

// answer encodes the maps before it sends any of them, so that a slow client holds on only to the bytes.
func (h *handler) answer(w http.ResponseWriter, mediaType string, encode func(io.Writer, []*report.Map) error, maps []*report.Map, err error) {
	var body bytes.Buffer
	if err == nil {
		h.encoding <- struct{}{}
		err = encode(&body, maps)
		<-h.encoding
	}
	size := min(int64(body.Cap()), maxSending/2)
	switch {
	case errors.Is(err, export.ErrNoProfile):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		refuse(w, err.Error())
	case !h.sending.TryAcquire(size):
		refuse(w, "Too many clients have yet to take their answers.")
	default:
		defer h.sending.Release(size)
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Length", strconv.Itoa(body.Len()))
		// Both fail only if the client has gone.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(clientPatience))
		_, _ = body.WriteTo(w)
	}
}
