package formats

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"sonde/lang/types"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/values"
)

// sampleOf returns what one interval of a time series shows.
func sampleOf(table *maps.Table, cell maps.Cell) uint64 {
	if table.Value.Aggregation.Inner == types.Avg {
		return cell.Average(table.Signed())
	}
	return cell.Value
}

func startOf(table *maps.Table, index uint64) time.Time {
	return time.Unix(0, int64(index*table.Value.Aggregation.Interval))
}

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

func axisOf(table *maps.Table, row *maps.Row) axis {
	first := sampleOf(table, row.Buckets[0].Cell)
	a := axis{first, first, table.Signed()}
	for _, bucket := range row.Buckets {
		if sample := sampleOf(table, bucket.Cell); a.less(sample, a.low) {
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

func (a axis) less(x, y uint64) bool { return values.CompareWords(x, y, a.signed) < 0 }

func (a axis) column(sample uint64) int {
	return int(float64(sample-a.low) / float64(a.high-a.low) * barWidth)
}

// appendPlot draws a time series that has samples, with time running downwards.
func appendPlot(dst []byte, table *maps.Table, row *maps.Row) []byte {
	var distance time.Duration
	if len(row.Buckets) > 1 {
		distance = time.Duration(table.Value.Aggregation.Interval)
	}
	heading, layout := clockFor(distance)
	a := axisOf(table, row)
	low, high := values.AppendInteger(nil, a.low, a.signed), values.AppendInteger(nil, a.high, a.signed)
	scale := fmt.Sprintf("%*s %s%*s\n", len(layout), "", low, barWidth+1-len(low), high)
	rule := strings.Repeat("_", barWidth-1)

	dst = fmt.Appendf(dst, "%s%s%*s |%s|\n", scale, heading, len(layout)-len(heading), "", rule)
	empty := fmt.Appendf(nil, "|%*s|", barWidth-1, "")
	if a.less(a.low, 0) && a.less(0, a.high) {
		empty[a.column(0)] = '.'
	}
	for index, cell := range withGaps(row.Buckets) {
		line, shown := bytes.Clone(empty), []byte("-")
		if cell.Count > 0 {
			sample := sampleOf(table, cell)
			line[a.column(sample)], shown = '*', values.AppendInteger(nil, sample, a.signed)
		}
		dst = fmt.Appendf(dst, "%s %s %s\n", startOf(table, index).Format(layout), line, shown)
	}
	return fmt.Appendf(dst, "%*s v%sv\n%s", len(layout), "", rule, scale)
}
