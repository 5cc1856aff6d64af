package formats

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"sonde/lang/types"
	"sonde/runtime/internal/maps"
)

// barWidth is the length of a histogram's longest bar, and of a time series' axis.
const barWidth = 52

// A valueRange is the values that fall in one bucket of a histogram.
type valueRange struct {
	// first and last are both included. An open end has none.
	first, last          int64
	openBelow, openAbove bool
}

// counts yields each bucket from a row's first with samples to its last, and its divided count.
func counts(table *maps.Table, row *maps.Row) iter.Seq2[uint64, uint64] {
	return func(yield func(index, count uint64) bool) {
		for index, cell := range withGaps(row.Buckets) {
			if !yield(index, cell.Count/table.Div) {
				return
			}
		}
	}
}

// withGaps yields the buckets, and an empty cell for each index that is missing between them.
func withGaps(buckets []maps.Bucket) iter.Seq2[uint64, maps.Cell] {
	return func(yield func(uint64, maps.Cell) bool) {
		for i, bucket := range buckets {
			for index := buckets[max(i-1, 0)].Index + 1; index < bucket.Index; index++ {
				if !yield(index, maps.Cell{}) {
					return
				}
			}
			if !yield(bucket.Index, bucket.Cell) {
				return
			}
		}
	}
}

func appendBars(dst []byte, table *maps.Table, row *maps.Row) []byte {
	largest := uint64(1)
	for _, count := range counts(table, row) {
		largest = max(largest, count)
	}
	for index, count := range counts(table, row) {
		// bpftrace's bars have single precision.
		bar := strings.Repeat("@", int(float32(count)/float32(largest)*barWidth))
		dst = fmt.Appendf(dst, "%-16s%8d |%-*s|\n", bucketLabel(table.Value.Aggregation, index), count, barWidth, bar)
	}
	return dst
}

func bucketLabel(a types.Aggregation, index uint64) string {
	r := rangeOf(a, index)
	switch {
	case r.openBelow:
		return "(..., " + lowerBound(a, index+1) + ")"
	case r.openAbove:
		return "[" + lowerBound(a, index) + ", ...)"
	case r.first == r.last:
		return "[" + lowerBound(a, index) + "]"
	}
	return "[" + lowerBound(a, index) + ", " + lowerBound(a, index+1) + ")"
}

// lowerBound spells the least value of any bucket but the first.
func lowerBound(a types.Aggregation, index uint64) string {
	if a.Function == types.Hist {
		mantissa, exponent := logarithmicBound(a, index)
		return withUnit(int64(mantissa<<(exponent%10)), int(exponent/10))
	}
	bound, unit := rangeOf(a, index).first, 0
	for a.Step%1024 == 0 && bound != 0 && bound%1024 == 0 && unit < 2 {
		bound, unit = bound/1024, unit+1
	}
	return withUnit(bound, unit)
}

// withUnit spells n times the given power of 1024.
func withUnit(n int64, power int) string {
	return strconv.FormatInt(n, 10) + [...]string{"", "K", "M", "G", "T", "P", "E"}[power]
}

// logarithmicBound returns the least value of a hist bucket as mantissa<<exponent.
func logarithmicBound(a types.Aggregation, index uint64) (mantissa, exponent uint64) {
	n, perPower := index-1, uint64(1)<<a.Bits
	if n < perPower {
		return n, 0
	}
	return perPower + n%perPower, n/perPower - 1
}

func rangeOf(a types.Aggregation, index uint64) valueRange {
	switch {
	case index == 0:
		return valueRange{openBelow: true, last: a.Min - 1}
	case a.Function == types.Hist:
		mantissa, exponent := logarithmicBound(a, index)
		return valueRange{first: int64(mantissa << exponent), last: int64((mantissa+1)<<exponent - 1)}
	}
	first := a.Min + int64(index-1)*a.Step
	return valueRange{first: first, last: first + a.Step - 1, openAbove: int64(index) > (a.Max-a.Min)/a.Step}
}
