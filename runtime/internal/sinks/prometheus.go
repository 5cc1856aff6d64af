package sinks

import (
	"bufio"
	"fmt"
	"io"
	"math"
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
		for _, series := range family.series {
			var labels []string
			for i, label := range series.labels {
				labels = append(labels, family.labels[i]+`="`+escape.Replace(label)+`"`)
			}
			h, isHistogram := series.value.(report.Histogram)
			if !isHistogram {
				writeSeries(w, name, labels, family.number(series.value))
				continue
			}
			bounds := family.bounds(h)
			for _, b := range bounds {
				writeSeries(w, name+"_bucket", append(labels, `le="`+formatFloat(b.upTo)+`"`), b.count)
			}
			writeSeries(w, name+"_sum", labels, family.number(report.Int(h.Sum)))
			writeSeries(w, name+"_count", labels, bounds[len(bounds)-1].count)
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

func formatFloat(f float64) string {
	if math.IsInf(f, 1) {
		return "+Inf"
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func writeSeries(w io.Writer, name string, labels []string, value any) {
	if labels != nil {
		name += "{" + strings.Join(labels, ",") + "}"
	}
	fmt.Fprintln(w, name, value)
}
