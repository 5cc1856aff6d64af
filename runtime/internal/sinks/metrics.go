package sinks

// The formats of metrics see a map as a family of series: numbers or histograms, with labels.

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"sonde/runtime/internal/report"
)

type metricKind string

const (
	counterMetric   metricKind = "counter"
	gaugeMetric     metricKind = "gauge"
	histogramMetric metricKind = "histogram"
)

// A metric is one family.
type metric struct {
	*report.Map
	// name has no suffix for the kind.
	name   string
	kind   metricKind
	labels []string
	series []metricSeries
	// perSecond is how many of the map's own units make a second, or 1 if those are no time.
	perSecond float64
	// first and last are the buckets between which any series has samples. All have the same bounds, so that they can be added up.
	first, last uint64
}

type metricSeries struct {
	labels []string
	// value is a report.Int, Uint or Histogram.
	value report.Value
}

// A bound has the number of a histogram's samples up to some value.
type bound struct {
	// upTo is included, and is infinite in the last.
	upTo  float64
	count uint64
}

var perSecond = map[string]float64{"nanoseconds": 1e9, "microseconds": 1e6, "milliseconds": 1e3}

// metricsOf gives a map of stats three families. Of two with one name, the later gets a number.
func metricsOf(maps []*report.Map) (metrics []*metric) {
	taken := map[string]bool{}
	for _, m := range maps {
		add := func(suffix string, scaled bool, value func(report.Value) report.Value) {
			family := newMetric(m, suffix, scaled, value)
			family.name = unique(family.name, taken)
			metrics = append(metrics, family)
		}
		if m.Kind != report.StatsMap {
			add("", true, func(v report.Value) report.Value { return v })
			continue
		}
		add("_samples", false, func(v report.Value) report.Value { return v.(report.Stats).Count })
		add("_average", true, func(v report.Value) report.Value { return v.(report.Stats).Average })
		add("_summed", true, func(v report.Value) report.Value { return v.(report.Stats).Total })
	}
	return metrics
}

func newMetric(m *report.Map, suffix string, scaled bool, value func(report.Value) report.Value) *metric {
	family := &metric{Map: m, kind: gaugeMetric, perSecond: 1, first: math.MaxUint64}
	name, unit := "_"+snakeCase(strings.TrimPrefix(m.Name, "@")), ""
	if m.Kind == report.HistogramMap {
		family.kind = histogramMetric
	} else if m.Adds {
		family.kind, name = counterMetric, strings.TrimSuffix(name, "_total")
	}
	if factor := perSecond[m.Unit]; factor != 0 { // Collectors expect seconds.
		if name = name[:strings.LastIndexByte(name, '_')]; scaled {
			family.perSecond, unit = factor, "_seconds"
		}
	}
	family.name = "sonde" + cmp.Or(strings.TrimSuffix(name, "_")+suffix+unit, "_samples")
	// Those endings belong to the series of counters and histograms.
	if family.kind == gaugeMetric && slices.Contains([]string{"_total", "_count", "_sum", "_bucket"}, family.name[strings.LastIndexByte(family.name, '_'):]) {
		family.name += "_value"
	}
	taken := map[string]bool{"le": true, "quantile": true}
	for _, key := range m.Keys {
		family.labels = append(family.labels, unique(strings.TrimLeft(snakeCase(key.Name), "_"), taken))
	}
	family.addSeries(value)
	return family
}

func (f *metric) addSeries(value func(report.Value) report.Value) {
	var labelled []*sample
	var parts []report.Value
	var s sampler
	for _, row := range f.Rows {
		parts = report.AppendParts(parts[:0], row.Key)
		labelled = append(labelled, &sample{labels: s.labels(f.Keys, parts)})
	}
	quoteCollidingLabels(labelled, report.Printable)
	alike := map[string]int{}
	for i, row := range f.Rows {
		series := metricSeries{value: value(row.Value)}
		if h, _ := series.value.(report.Histogram); len(h.Buckets) > 0 {
			f.first, f.last = min(f.first, h.Buckets[0].Index), max(f.last, h.Buckets[len(h.Buckets)-1].Index)
		}
		for _, l := range labelled[i].labels {
			series.labels = append(series.labels, report.Printable(l.text))
		}
		// Keys that are spelt alike even so, such as two addresses in one function, would have the whole scrape refused.
		key := strings.Join(series.labels, "\n")
		if alike[key]++; alike[key] > 1 {
			series.labels[len(series.labels)-1] += fmt.Sprint(" #", alike[key])
		}
		f.series = append(f.series, series)
	}
	slices.SortFunc(f.series, func(a, b metricSeries) int { return slices.Compare(a.labels, b.labels) })
}

func snakeCase(name string) string {
	return strings.ToLower(regexp.MustCompile(`([a-z0-9])([A-Z])`).ReplaceAllString(name, "${1}_$2"))
}

func unique(name string, taken map[string]bool) string {
	name = cmp.Or(name, "key")
	free := name
	for number := 2; taken[free]; number++ {
		free = fmt.Sprint(name, "_", number)
	}
	taken[free] = true
	return free
}

// bounds returns how many samples a histogram has up to each.
func (f *metric) bounds(h report.Histogram) (bounds []bound) {
	var count uint64
	for index, rest := f.first, h.Buckets; index <= f.last; index++ {
		if len(rest) > 0 && rest[0].Index == index {
			count, rest = count+rest[0].Value, rest[1:]
		}
		if r := h.Scale.Range(index); !r.OpenAbove {
			bounds = append(bounds, bound{float64(r.Last) / f.perSecond, count})
		}
	}
	return append(bounds, bound{math.Inf(1), count})
}

func (f *metric) help() string { return cmp.Or(f.Help, "The script's map "+f.Name+".") }

// scaled returns an Int or a Uint in the family's unit.
func (f *metric) scaled(v report.Value) float64 {
	if unsigned, ok := v.(report.Uint); ok {
		return float64(unsigned) / f.perSecond
	}
	return float64(v.(report.Int)) / f.perSecond
}
