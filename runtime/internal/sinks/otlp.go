package sinks

// Requests for OTLP's three signals. A field's number is followed by its name in opentelemetry-proto.

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"sonde/runtime/internal/report"
)

// An Attribute describes the source of a request.
type Attribute struct{ Key, Value string }

// A LogLine is one that the script has printed.
type LogLine struct {
	Time time.Time
	Text string
}

// conventionalKeys has OpenTelemetry's names for the builtins.
var conventionalKeys = map[string]string{
	"container_id": "container.id", "container_name": "container.name", "container_image": "container.image.name",
	"pod_name": "k8s.pod.name", "pod_namespace": "k8s.namespace.name",
	"comm": "thread.name", "pid": "process.pid", "tid": "thread.id", "cpu": "cpu.logical_number",
}

// anyValue gives a number where the convention has one.
func anyValue(key, text string) message {
	if number, err := strconv.ParseUint(text, 10, 63); err == nil && (key == "process.pid" || key == "thread.id" || key == "cpu.logical_number") {
		return message{}.varint(3 /* int_value */, number)
	}
	return message{}.text(1 /* string_value */, text)
}

func keyValue(key, text string) message {
	return message{}.text(1 /* key */, key).nested(2 /* value */, anyValue(key, text))
}

// request puts the fields of one scope under one resource. All signals nest alike.
func request(resource []Attribute, scoped message) message {
	var attributes message
	for _, a := range resource {
		attributes = attributes.nested(1 /* attributes */, keyValue(a.Key, a.Value))
	}
	scoped = append(message{}.nested(1 /* scope */, message{}.text(1 /* name */, "sonde")), scoped...)
	return message{}.nested(1 /* resource_… */, message{}.nested(1 /* resource */, attributes).nested(2 /* scope_… */, scoped))
}

// OTLPLogs returns an ExportLogsServiceRequest.
func OTLPLogs(resource []Attribute, lines []LogLine) []byte {
	const info = 9
	var records, record message
	for _, line := range lines {
		when := uint64(line.Time.UnixNano())
		record = record[:0].fixed(11 /* observed_time_unix_nano */, when).varint(2 /* severity_number */, info).nested(5 /* body */, anyValue("", line.Text))
		records = records.nested(2 /* log_records */, record)
	}
	return request(resource, records)
}

// OTLPMetrics returns an ExportMetricsServiceRequest. Sums and histograms are cumulative, from the start of their reports.
func OTLPMetrics(resource []Attribute, maps []*report.Map) []byte {
	const cumulative = 2
	var metrics message
	for _, family := range metricsOf(maps) {
		if len(family.series) == 0 {
			continue
		}
		var points message
		for _, series := range family.series {
			points = points.nested(1 /* data_points */, family.point(series))
		}
		m := message{}.text(1 /* name */, family.name).text(2 /* description */, family.help()).text(3 /* unit */, family.otlpUnit())
		switch family.kind {
		case gaugeMetric:
			m = m.nested(5 /* gauge */, points)
		case counterMetric:
			m = m.nested(7 /* sum */, points.varint(2 /* aggregation_temporality */, cumulative).varint(3 /* is_monotonic */, 1))
		case histogramMetric:
			m = m.nested(9 /* histogram */, points.varint(2 /* aggregation_temporality */, cumulative))
		}
		metrics = metrics.nested(2 /* metrics */, m)
	}
	return request(resource, metrics)
}

func (f *metric) otlpUnit() string {
	if f.perSecond != 1 {
		return "s"
	}
	return map[string]string{"bytes": "By"}[f.Unit]
}

func (f *metric) point(series metricSeries) message {
	point := message{}.fixed(2 /* start_time_unix_nano */, uint64(f.Start.UnixNano())).fixed(3 /* time_unix_nano */, uint64(f.End.UnixNano()))
	attributes := uint64(7)
	if h, isHistogram := series.value.(report.Histogram); isHistogram {
		var counts, limits []uint64
		var before uint64
		for _, b := range f.bounds(h) {
			counts, limits, before = append(counts, b.count-before), append(limits, math.Float64bits(b.upTo)), b.count
		}
		point = point.fixed(4 /* count */, before).double(5 /* sum */, float64(h.Sum)/f.perSecond)
		point, attributes = point.fixeds(6 /* bucket_counts */, counts).fixeds(7 /* explicit_bounds */, limits[:len(limits)-1]), 9
	} else if unsigned, _ := series.value.(report.Uint); f.perSecond != 1 || unsigned > math.MaxInt64 {
		point = point.double(4 /* as_double */, f.scaled(series.value))
	} else {
		point = point.fixed(6 /* as_int */, uint64(weightOf(series.value)))
	}
	for i, text := range series.labels {
		if text != "" {
			point = point.nested(attributes, keyValue(cmp.Or(conventionalKeys[f.labels[i]], f.labels[i]), text))
		}
	}
	return point
}
