package types

// Function is a way of combining many values into one.
type Function string

// The aggregating functions, spelt as in a script.
const (
	Count   Function = "count"
	Sum     Function = "sum"
	Min     Function = "min"
	Max     Function = "max"
	Avg     Function = "avg"
	Stats   Function = "stats"
	Hist    Function = "hist"
	LHist   Function = "lhist"
	TSeries Function = "tseries"
)

// Aggregation holds the parameters of an aggregate type.
type Aggregation struct {
	Function Function

	Bits           int   // Hist: there are 2^Bits buckets for each power of two
	Min, Max, Step int64 // LHist

	Interval  uint64   // TSeries: in nanoseconds
	Intervals int      // TSeries: how many are kept
	Inner     Function // TSeries: Sum, Min, Max or Avg; empty keeps an interval's last value
}

// AggregateOf returns the type of a map that aggregates signed or unsigned 64-bit inputs.
func AggregateOf(aggregation Aggregation, signed bool) *Type {
	return &Type{Kind: Aggregate, Signed: signed, Aggregation: aggregation}
}

// IsNumber reports whether the result of f is one integer, which a script can read back.
func (f Function) IsNumber() bool {
	return f == Count || f == Sum || f == Min || f == Max || f == Avg
}
