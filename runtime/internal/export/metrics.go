package export

import (
	"context"
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/report"
)

const (
	// idleSeries is how long a series that is not updated keeps its place from others, such as those of new pods.
	idleSeries = 15 * time.Minute
	// usualBuckets is how many series a row of a histogram counts as.
	usualBuckets = 16
)

type metrics struct {
	all []metric
	// last serves all the requests of one cut.
	last []*report.Map
}

type metric struct {
	layout *plan.Map
	// window is nil for a gauge that is what the script sees.
	window *maps.Window
	rows   int
}

func (s *Source) addMetric(layout *plan.Map) {
	m, schema := metric{layout: layout, rows: s.options.MaxSeries}, maps.SchemaOf(layout)
	if schema.Kind == report.HistogramMap {
		m.rows = max(1, m.rows/usualBuckets)
	}
	if layout.Windowed == layout || layout.Windowed != nil && (schema.Adds || schema.Kind == report.HistogramMap) {
		m.window = s.options.Maps.Open(layout, m.rows)
		m.window.ForgetIdle(idleSeries)
	}
	s.metrics.all = append(s.metrics.all, m)
}

// Metrics returns the maps that are metrics, and then sonde's own. Counts, sums and histograms are those of the whole run.
func (s *Source) Metrics(ctx context.Context) ([]*report.Map, error) {
	return ask(ctx, s, func() (_ []*report.Map, err error) {
		if s.metrics.last == nil {
			s.metrics.last, err = s.readMetrics()
		}
		return s.metrics.last, err
	})
}

func (s *Source) readMetrics() (reports []*report.Map, err error) {
	refused := report.NewOwn("@self_refused_updates", "Updates to keys beyond max_series, or in a profile beyond max_map_keys.", true, "map")
	omitted := report.NewOwn("@self_omitted_series", "Rows of a gauge that are beyond max_series.", false, "map")
	for _, m := range s.metrics.all {
		view := maps.View{Top: uint64(m.rows), CountsOmitted: true, ShowsZero: true}
		var r *report.Map
		if m.window != nil {
			r = m.window.Read(view)
			refused.AddRow(m.window.Refused, m.layout.Name)
		} else if r, err = s.current(m.layout, view); err != nil {
			return nil, err
		} else {
			omitted.AddRow(uint64(r.Omitted), m.layout.Name)
		}
		reports = append(reports, r)
	}
	for _, p := range s.profiles.all {
		if p.unsent != nil {
			refused.AddRow(p.unsent.Refused, p.layout.Name)
		}
	}
	open := report.NewOwn("@self_open_profiles", "Profiles that are being taken for a client.", false).AddRow(s.profiles.open)
	for _, own := range append([]*report.Map{refused, omitted, open}, s.options.Own()...) {
		own.Start, reports = s.started, append(reports, own)
	}
	return reports, nil
}
