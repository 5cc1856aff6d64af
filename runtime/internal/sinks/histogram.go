package sinks

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"sonde/runtime/internal/report"
)

// barWidth is the length of a histogram's longest bar, and of a time series' axis.
const barWidth = 52

// withGaps yields the buckets, each with true, and an empty one for each index that is missing between them.
func withGaps(buckets []report.Bucket) iter.Seq2[report.Bucket, bool] {
	return func(yield func(report.Bucket, bool) bool) {
		for i, bucket := range buckets {
			for index := buckets[max(i-1, 0)].Index + 1; index < bucket.Index; index++ {
				if !yield(report.Bucket{Index: index}, false) {
					return
				}
			}
			if !yield(bucket, true) {
				return
			}
		}
	}
}

func appendBars(dst []byte, h report.Histogram) []byte {
	largest := uint64(1)
	for _, bucket := range h.Buckets {
		largest = max(largest, bucket.Value)
	}
	for bucket := range withGaps(h.Buckets) {
		// bpftrace's bars have single precision.
		bar := strings.Repeat("@", int(float32(bucket.Value)/float32(largest)*barWidth))
		dst = fmt.Appendf(dst, "%-16s%8d |%-*s|\n", bucketLabel(h.Scale, bucket.Index), bucket.Value, barWidth, bar)
	}
	return dst
}

func bucketLabel(scale report.Scale, index uint64) string {
	switch r := scale.Range(index); {
	case r.OpenBelow:
		return "(..., " + lowerBound(scale, index+1) + ")"
	case r.OpenAbove:
		return "[" + lowerBound(scale, index) + ", ...)"
	case r.First == r.Last:
		return "[" + lowerBound(scale, index) + "]"
	}
	return "[" + lowerBound(scale, index) + ", " + lowerBound(scale, index+1) + ")"
}

// lowerBound spells the least value of any bucket but the first.
func lowerBound(scale report.Scale, index uint64) string {
	if scale.Step == 0 {
		mantissa, exponent := scale.LogarithmicBound(index)
		return withUnit(int64(mantissa<<(exponent%10)), int(exponent/10))
	}
	bound, unit := scale.Range(index).First, 0
	for scale.Step%1024 == 0 && bound != 0 && bound%1024 == 0 && unit < 2 {
		bound, unit = bound/1024, unit+1
	}
	return withUnit(bound, unit)
}

// withUnit spells n times the given power of 1024.
func withUnit(n int64, power int) string {
	return strconv.FormatInt(n, 10) + [...]string{"", "K", "M", "G", "T", "P", "E"}[power]
}
