package sinks

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"sonde/runtime/internal/report"
)

// PrometheusType is the media type of WritePrometheus.
const PrometheusType = "text/plain; version=0.0.4; charset=utf-8"

// WritePrometheus writes maps that are metrics in Prometheus's text format.
func WritePrometheus(out io.Writer, maps []*report.Map) error {
	w, escape := bufio.NewWriter(out), strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, family := range metricsOf(maps) {
		name := family.name
		if family.kind == counterMetric {
			name += "_total"
		}
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, family.help(), name, family.kind)
		var bounds []string
		if family.kind == histogramMetric {
			for _, bound := range family.bounds() {
				bounds = append(bounds, `le="`+formatFloat(bound)+`"`)
			}
			bounds = append(bounds, `le="+Inf"`)
		}
		for _, series := range family.series {
			var labels []string
			for i, label := range series.labels {
				labels = append(labels, family.labels[i]+`="`+escape.Replace(label)+`"`)
			}
			if bounds == nil {
				writeSeries(w, name, labels, family.number(series.number))
				continue
			}
			var count uint64
			for i, bound := range bounds {
				count += series.buckets[i]
				writeSeries(w, name+"_bucket", append(labels, bound), count)
			}
			writeSeries(w, name+"_sum", labels, family.number(series.number))
			writeSeries(w, name+"_count", labels, count)
		}
	}
	return w.Flush()
}

// number keeps an integer as it is, unless it is a time.
func (f *metric) number(v report.Value) any {
	if f.perSecond == 1 {
		return v
	}
	return formatFloat(f.scaled(v))
}

func formatFloat(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

func writeSeries(w io.Writer, name string, labels []string, value any) {
	if labels != nil {
		name += "{" + strings.Join(labels, ",") + "}"
	}
	fmt.Fprintln(w, name, value)
}
