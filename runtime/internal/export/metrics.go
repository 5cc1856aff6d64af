package export

import (
	"time"

	"sonde/codegen/plan"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

// idleSeries is how long a series that is not updated keeps its place from others, such as those of new pods.
const idleSeries = 15 * time.Minute

type metric struct {
	layout *plan.Map
	// window is nil for a gauge that is what the script sees.
	window *maps.Window
	rows   int
}

func (s *Source) addMetric(layout *plan.Map) {
	schema := maps.SchemaOf(layout)
	m := metric{layout: layout, rows: max(1, s.options.MaxSeries/sinks.SeriesPerRow(schema))}
	if layout.Windowed == layout || layout.Windowed != nil && (schema.Adds || schema.Kind == report.HistogramMap) {
		m.window = s.options.Maps.Open(layout, m.rows)
		m.window.ForgetIdle(idleSeries)
	}
	s.metrics = append(s.metrics, m)
}

// Metrics returns sonde's own, and then the maps that are metrics. Counts, sums and histograms are those of the whole run.
func (s *Source) Metrics() ([]*report.Map, error) { return ask(s, s.readMetrics) }

func (s *Source) readMetrics() (reports []*report.Map, err error) {
	refused := report.NewOwn("@self_refused_updates", "Updates to keys beyond max_series, or in a profile beyond max_map_keys.", true, "map")
	forgotten := report.NewOwn("@self_forgotten_keys", "Idle keys that have made room for new ones at max_series.", true, "map")
	omitted := report.NewOwn("@self_omitted_keys", "Keys of a gauge that are beyond max_series.", false, "map")
	for _, m := range s.metrics {
		view := maps.View{Top: uint64(m.rows), CountsOmitted: true, ShowsZero: true}
		var r *report.Map
		if m.window != nil {
			r = m.window.Read(view)
			refused.AddRow(r.Refused, m.layout.Name)
			forgotten.AddRow(m.window.Forgotten, m.layout.Name)
		} else if r, err = s.current(m.layout, view); err != nil {
			return nil, err
		} else {
			omitted.AddRow(uint64(r.Omitted), m.layout.Name)
		}
		reports = append(reports, r)
	}
	for _, p := range s.profiles.all {
		refused.AddRow(p.refused, p.layout.Name)
	}
	open := report.NewOwn("@self_open_profiles", "Profiles that are being taken for a client.", false).AddRow(s.profiles.open)
	own := append(s.options.Own(), refused, forgotten, omitted, open)
	for _, r := range own {
		r.Start = s.started
	}
	return append(own, reports...), nil
}
