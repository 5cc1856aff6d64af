package sinks

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"sonde/runtime/internal/report"
)

// clockFor returns the heading and the layout that tell apart times the given distance apart.
func clockFor(distance time.Duration) (heading, layout string) {
	switch {
	case distance >= time.Second:
		return "hh:mm:ss", "15:04:05"
	case distance >= time.Millisecond:
		return "hh:mm:ss.ms", "15:04:05.000"
	case distance >= time.Microsecond:
		return "hh:mm:ss.μs", "15:04:05.000000"
	}
	return "hh:mm:ss.ns", "15:04:05.000000000"
}

// An axis spans the samples of a time series.
type axis struct {
	low, high uint64
	signed    bool
}

func axisOf(s report.Series) axis {
	first := s.Buckets[0].Value
	a := axis{first, first, s.Signed}
	for _, bucket := range s.Buckets {
		if sample := bucket.Value; a.less(sample, a.low) {
			a.low = sample
		} else if a.less(a.high, sample) {
			a.high = sample
		}
	}
	if a.low == a.high {
		a.signed = a.signed || first == 0
		if a.less(first-1, first) {
			a.low--
		}
		if a.less(first, first+1) {
			a.high++
		}
	}
	return a
}

func (a axis) less(x, y uint64) bool {
	if a.signed {
		return int64(x) < int64(y)
	}
	return x < y
}

func (a axis) column(sample uint64) int {
	return int(float64(sample-a.low) / float64(a.high-a.low) * barWidth)
}

// appendPlot draws a time series that has samples, with time running downwards.
func appendPlot(dst []byte, s report.Series) []byte {
	var distance time.Duration
	if len(s.Buckets) > 1 {
		distance = s.Interval
	}
	heading, layout := clockFor(distance)
	a := axisOf(s)
	low, high := report.AppendInteger(nil, a.low, a.signed), report.AppendInteger(nil, a.high, a.signed)
	scale := fmt.Sprintf("%*s %s%*s\n", len(layout), "", low, barWidth+1-len(low), high)
	rule := strings.Repeat("_", barWidth-1)

	dst = fmt.Appendf(dst, "%s%s%*s |%s|\n", scale, heading, len(layout)-len(heading), "", rule)
	empty := fmt.Appendf(nil, "|%*s|", barWidth-1, "")
	if a.less(a.low, 0) && a.less(0, a.high) {
		empty[a.column(0)] = '.'
	}
	for bucket, hasSamples := range withGaps(s.Buckets) {
		line, shown := bytes.Clone(empty), []byte("-")
		if hasSamples {
			line[a.column(bucket.Value)], shown = '*', report.AppendInteger(nil, bucket.Value, a.signed)
		}
		dst = fmt.Appendf(dst, "%s %s %s\n", s.StartOf(bucket.Index).Format(layout), line, shown)
	}
	return fmt.Appendf(dst, "%*s v%sv\n%s", len(layout), "", rule, scale)
}
