package sinks

// The formats of metrics see a map as a family of series: numbers or histograms, with labels.

import (
	"cmp"
	"fmt"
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
	// name has no ending for the kind.
	name   string
	kind   metricKind
	labels []string
	series []*metricSeries
	// perSecond is how many of the map's own units make a second, or 1 if those are no time.
	perSecond float64
}

type metricSeries struct {
	labels []string
	// number is a report.Int or a report.Uint. For a histogram it is the sum.
	number report.Value
	// buckets has the samples of a histogram up to each of its bounds and above the one before, and then the rest.
	buckets []uint64
}

var perSecond = map[string]float64{"nanoseconds": 1e9, "microseconds": 1e6, "milliseconds": 1e3}

// SeriesPerRow returns how many series Prometheus keeps for each key of a map.
func SeriesPerRow(schema *report.Schema) int {
	switch schema.Kind {
	case report.HistogramMap:
		first, last := schema.Scale.Bounds()
		return int(last-first+1) + 3 // +Inf, the sum and the count
	case report.StatsMap:
		return 3
	}
	return 1
}

// metricsOf gives a map of stats three families. Of two with one name, the later gets a number.
func metricsOf(maps []*report.Map) (metrics []*metric) {
	taken := map[string]bool{}
	for _, m := range maps {
		add := func(part string, hasUnit bool, value func(report.Value) report.Value) {
			family := newMetric(m, part, hasUnit)
			family.name = unique(family.name, taken)
			family.addSeries(value)
			metrics = append(metrics, family)
		}
		if m.Kind != report.StatsMap {
			add("", true, func(v report.Value) report.Value { return v })
			continue
		}
		add("samples", false, func(v report.Value) report.Value { return v.(report.Stats).Count })
		add("average", true, func(v report.Value) report.Value { return v.(report.Stats).Average })
		add("summed", true, func(v report.Value) report.Value { return v.(report.Stats).Total })
	}
	return metrics
}

func newMetric(m *report.Map, part string, hasUnit bool) *metric {
	family, words := &metric{Map: m, kind: gaugeMetric, perSecond: 1}, wordsOf(m.Name)
	if m.Kind == report.HistogramMap {
		family.kind = histogramMetric
	} else if m.Adds {
		family.kind = counterMetric
	}
	factor, isTime := perSecond[m.Unit]
	if last := len(words) - 1; isTime || m.Adds && last >= 0 && words[last] == "total" {
		words = words[:last]
	}
	if words = append(words, wordsOf(part)...); isTime && hasUnit { // Collectors expect seconds.
		family.perSecond, words = factor, append(words, "seconds")
	}
	family.name = metricName(words, family.kind)
	taken := map[string]bool{"le": true, "quantile": true}
	for _, key := range m.Keys {
		family.labels = append(family.labels, unique(labelName(key.Name), taken))
	}
	return family
}

// addSeries makes sure that no two have the same labels, which would have the whole scrape refused. Keys can be spelt alike
// even in quotes, as two times in one second are. Their counts then add up, and their gauges get a number.
func (f *metric) addSeries(value func(report.Value) report.Value) {
	rows := f.Rows
	if len(rows) == 0 && f.Keys == nil && f.kind == histogramMetric { // A rate needs the zeros before the first sample.
		rows = []report.Row{{Value: report.Histogram{}}}
	}
	var labelled []*sample
	var parts []report.Value
	var s sampler
	for _, row := range rows {
		parts = report.AppendParts(parts[:0], row.Key)
		labelled = append(labelled, &sample{labels: s.labels(f.Keys, parts)})
	}
	quoteCollidingLabels(labelled, report.Printable)
	byLabels, repeats := map[string]*metricSeries{}, map[string]int{}
	for i, row := range rows {
		var labels []string
		for _, l := range labelled[i].labels {
			labels = append(labels, report.Printable(l.text))
		}
		key := strings.Join(labels, "\n")
		for spelt, last := key, len(labels)-1; f.kind == gaugeMetric && byLabels[key] != nil; key = strings.Join(labels, "\n") {
			repeats[spelt]++
			labels[last] = fmt.Sprint(report.Printable(labelled[i].labels[last].text), " #", repeats[spelt]+1)
		}
		if byLabels[key] == nil {
			byLabels[key] = &metricSeries{labels: labels}
			f.series = append(f.series, byLabels[key])
		}
		f.add(byLabels[key], value(row.Value))
	}
	slices.SortFunc(f.series, func(a, b *metricSeries) int { return slices.Compare(a.labels, b.labels) })
}

func (f *metric) add(series *metricSeries, value report.Value) {
	if h, isHistogram := value.(report.Histogram); isHistogram {
		first, last := f.Scale.Bounds()
		if value = report.Int(h.Sum); series.buckets == nil {
			series.buckets = make([]uint64, last-first+2)
		}
		for _, b := range h.Buckets {
			series.buckets[min(max(b.Index, first), last+1)-first] += b.Value
		}
	}
	if series.number != nil {
		_, signed := value.(report.Int)
		value = report.Integer(uint64(weightOf(series.number)+weightOf(value)), signed)
	}
	series.number = value
}

// bounds returns the largest value in each of a histogram's buckets but the last.
func (f *metric) bounds() (bounds []float64) {
	for index, last := f.Scale.Bounds(); index <= last; index++ {
		bounds = append(bounds, float64(f.Scale.Range(index).Last)/f.perSecond)
	}
	return bounds
}

func (f *metric) help() string { return cmp.Or(f.Help, "The script's map "+f.Name+".") }

// scaled returns an Int or a Uint in the family's unit.
func (f *metric) scaled(v report.Value) float64 {
	if unsigned, ok := v.(report.Uint); ok {
		return float64(unsigned) / f.perSecond
	}
	return float64(v.(report.Int)) / f.perSecond
}
