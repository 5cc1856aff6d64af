package report

import (
	"slices"
	"time"
)

// A Schema describes one map of the script. All reports of that map have the same one.
type Schema struct {
	// Name includes the @.
	Name string
	// Keys has an entry for each of the Parts of a row's key.
	Keys []Key
	Kind MapKind
	// Unit is "count", "bytes", "nanoseconds", "microseconds" or "milliseconds".
	Unit string
	// Help describes one of sonde's own, in a sentence.
	Help string
	// Adds is set for counts, and for sums that are meant only to grow.
	Adds bool
	// Scale is that of a HistogramMap.
	Scale Scale
	// Period is the time that one sample stands for, if the map counts those of a timer.
	Period time.Duration
}

// A Key describes one part of a map's keys.
type Key struct {
	// Name is empty for a stack.
	Name string
	Kind KeyKind
}

// A KeyKind tells the stacks in a key from its other parts.
type KeyKind uint8

// The kinds of key.
const (
	LabelKey KeyKind = iota
	UserStackKey
	KernelStackKey
)

// A MapKind says what a map's values are.
type MapKind uint8

// The values of a NumberMap and of an AverageMap are Int or Uint. Those of a ValueMap are any that print takes.
const (
	NumberMap MapKind = iota
	AverageMap
	StatsMap
	HistogramMap
	SeriesMap
	ValueMap
)

// IsStackMap reports whether the map makes a profile: it has numbers, keyed by a stack.
func (s *Schema) IsStackMap() bool {
	return (s.Kind == NumberMap || s.Kind == AverageMap) && slices.ContainsFunc(s.Keys, func(k Key) bool { return k.Kind != LabelKey })
}

// IsMetric reports whether the map has numbers or histograms, and no stack in its keys.
func (s *Schema) IsMetric() bool {
	return s.Kind != SeriesMap && s.Kind != ValueMap && !slices.ContainsFunc(s.Keys, func(k Key) bool { return k.Kind != LabelKey })
}

// A Map is what a map gathered in a window of time.
type Map struct {
	*Schema
	// Start is when the map was declared, cleared or zeroed, and End is when it was read. So of
	// two reports with one Start, the later includes the earlier. Others share no event.
	Start, End time.Time
	// Rows are in bpftrace's order: by rising value if that is a number, else by key.
	Rows []Row
	// Omitted is the number of smaller rows that the user should be told were left out.
	Omitted int
	// Refused counts the samples of keys for which the window had no room. Those of a sum count once for each key and cut.
	Refused uint64
}

// A Row is one key and its value. The key is nil in a map without keys, and a Tuple in one with several,
// which may be Packed unless it has a stack.
type Row struct{ Key, Value Value }

// AppendParts adds the members of a key, with each Tuple or Record replaced by its own.
func AppendParts(parts []Value, key Value) []Value {
	switch key := key.(type) {
	case Tuple:
		for _, member := range key {
			parts = AppendParts(parts, member)
		}
	case Record:
		for _, field := range key {
			parts = AppendParts(parts, field.Value)
		}
	case *Packed:
		if key.Kind != PackedTuple && key.Kind != PackedRecord {
			return append(parts, key)
		}
		for i := range key.Len {
			member := key.Member(i)
			parts = AppendParts(parts, &member)
		}
	default:
		parts = append(parts, key)
	}
	return parts
}

// Stats are those of a row's samples.
type Stats struct {
	Count          Uint
	Average, Total Value
}

// A Series has a value for each interval with samples. A Bucket's Index counts intervals from 1970.
type Series struct {
	Interval time.Duration
	Signed   bool
	Buckets  []Bucket
}

// StartOf returns the start of an interval.
func (s Series) StartOf(index uint64) time.Time { return time.Unix(0, int64(index)*int64(s.Interval)) }

// A Bucket is a range of a Histogram or an interval of a Series. Those without samples are left
// out, and the rest are listed by rising Index.
type Bucket struct{ Index, Value uint64 }

// A Histogram counts samples by ranges of their values.
type Histogram struct {
	Scale   Scale
	Buckets []Bucket
	// Sum is that of the samples. It is known only in a run with windows.
	Sum int64
}

// A Scale divides the integers into a histogram's ranges. Range 0 has all that are below Min.
type Scale struct {
	// A linear scale has ranges of one Step from Min, of which the last starts at Max.
	Min, Max, Step int64
	// A scale with no Step is logarithmic, and has 2^Bits ranges for each power of two.
	Bits int
}

// A Range is the values that fall in one bucket of a histogram.
type Range struct {
	// First and Last are both included. An open end has none.
	First, Last          int64
	OpenBelow, OpenAbove bool
}

// Range returns the range with an index.
func (s Scale) Range(index uint64) Range {
	switch {
	case index == 0:
		return Range{OpenBelow: true, Last: s.Min - 1}
	case s.Step == 0:
		mantissa, exponent := s.LogarithmicBound(index)
		return Range{First: int64(mantissa << exponent), Last: int64((mantissa+1)<<exponent - 1)}
	}
	first := s.Min + int64(index-1)*s.Step
	return Range{First: first, Last: first + s.Step - 1, OpenAbove: int64(index) > (s.Max-s.Min)/s.Step}
}

// topPower is where the bounds of a logarithmic scale end: at 18 minutes in nanoseconds, or a tebibyte.
const topPower = 40

// Bounds returns the first and the last of the ranges whose ends a collector gets as a histogram's bounds. They do not
// depend on the samples, since buckets add up over keys, times and machines only if all have the same ones.
func (s Scale) Bounds() (first, last uint64) {
	if s.Min == 0 { // A bound at -1 would have quantiles interpolated below zero.
		first = 1
	}
	if s.Step == 0 {
		return first, uint64(topPower-s.Bits+1) << s.Bits
	}
	return first, uint64(s.Max-s.Min) / uint64(s.Step)
}

// LogarithmicBound returns the least value of any range but the first, as mantissa<<exponent.
func (s Scale) LogarithmicBound(index uint64) (mantissa, exponent uint64) {
	n, perPower := index-1, uint64(1)<<s.Bits
	if n < perPower {
		return n, 0
	}
	return perPower + n%perPower, n/perPower - 1
}
