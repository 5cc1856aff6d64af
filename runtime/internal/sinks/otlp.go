package sinks

// Requests for OTLP's signals. A field's number is followed by its name in opentelemetry-proto.

import (
	"crypto/rand"
	"fmt"
	"math"
	"slices"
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

func keyValue(key string, value message) message {
	return message{}.text(1 /* key */, key).nested(2 /* value */, value)
}

// request puts the fields of one scope under one resource. All signals nest alike.
func request(resource []Attribute, scoped message) message {
	var attributes message
	for _, a := range resource {
		attributes = attributes.nested(1 /* attributes */, keyValue(a.Key, stringValue(a.Value)))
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
		record = record[:0].fixed(11 /* observed_time_unix_nano */, when).varint(2 /* severity_number */, info).nested(5 /* body */, stringValue(line.Text))
		records = records.nested(2 /* log_records */, record)
	}
	return request(resource, records)
}

// OTLPSpans returns an ExportTraceServiceRequest. Each span is a trace of its own.
func OTLPSpans(resource []Attribute, spans []*report.Span) []byte {
	const internal, traceIDBytes, spanIDBytes = 1, 16, 8
	var records message
	var renderer report.Renderer
	for _, span := range spans {
		ids := make(message, traceIDBytes+spanIDBytes)
		_, _ = rand.Read(ids) // It never fails.
		record := message{}.nested(1 /* trace_id */, ids[:traceIDBytes]).nested(2 /* span_id */, ids[traceIDBytes:]).text(5 /* name */, span.Name).varint(6 /* kind */, internal).
			fixed(7 /* start_time_unix_nano */, uint64(span.End.Time.Add(-span.Duration).UnixNano())).fixed(8 /* end_time_unix_nano */, uint64(span.End.Time.UnixNano()))
		add := func(key string, value message) { record = record.nested(9 /* attributes */, keyValue(key, value)) }
		attributesOf("pid", fmt.Sprint(span.End.PID), add)
		attributesOf("tid", fmt.Sprint(span.End.TID), add)
		attributesOf("comm", span.End.Thread, add)
		for _, field := range span.Details {
			if !slices.Contains([]string{"pid", "tid", "comm"}, field.Name) {
				attributesOf(field.Name, detailText(&renderer, field.Value), add)
			}
		}
		records = records.nested(2 /* spans */, record)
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

func (f *metric) point(series *metricSeries) message {
	point := message{}.fixed(2 /* start_time_unix_nano */, uint64(f.Start.UnixNano())).fixed(3 /* time_unix_nano */, uint64(f.End.UnixNano()))
	attributes := uint64(7)
	if f.kind == histogramMetric {
		var count uint64
		for _, samples := range series.buckets {
			count += samples
		}
		point = point.fixed(4 /* count */, count).double(5 /* sum */, f.scaled(series.number))
		point, attributes = point.fixeds(6 /* bucket_counts */, series.buckets).fixeds(7 /* explicit_bounds */, f.bounds()), 9
	} else if unsigned, _ := series.number.(report.Uint); f.perSecond != 1 || unsigned > math.MaxInt64 {
		point = point.double(4 /* as_double */, f.scaled(series.number))
	} else {
		point = point.fixed(6 /* as_int */, uint64(weightOf(series.number)))
	}
	for i, text := range series.labels {
		attributesOf(f.labels[i], text, func(key string, value message) { point = point.nested(attributes, keyValue(key, value)) })
	}
	return point
}

// OTLPRejected reads the partial_success in a response to any of the requests.
func OTLPRejected(response []byte) (items uint64, why string) {
	_, partial := message(response).find(1 /* partial_success */)
	items, _ = partial.find(1 /* rejected_… */)
	_, text := partial.find(2 /* error_message */)
	return items, string(text)
}

// OTLPFailure reads the Status with which a request has been refused.
func OTLPFailure(status []byte) string {
	_, text := message(status).find(2 /* message */)
	return string(text)
}
