// Package maps reads the script's maps from the kernel, and clears and zeroes them.
//
// One row of the script may lie in many places: the main kernel map, its per-CPU and spare
// companions, several generations, one entry for each bucket of a histogram, keys that hold
// different identities of one stack, and rows that were moved here. Reading merges them all.
package maps

import (
	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/values"
)

// A Table is the contents of a map at one moment.
type Table struct {
	*plan.Map
	// Rows are in bpftrace's order: by rising value if that is a number, else by key.
	Rows []*Row
	// Div is what to divide numbers by when they are shown. It is at least 1.
	Div uint64
	// Omitted is the number of rows that the writer should say were left out.
	Omitted int
}

// A Row is one key and all that was stored under it.
type Row struct {
	key []byte
	// identity is equal for keys that print the same.
	identity string
	// plain is the value in a map of the kind Plain, or nil for zeros.
	plain []byte
	Cell
	// Buckets are those of a histogram or a time series that have samples, by rising Index.
	Buckets []Bucket
}

// A Cell is an aggregate of samples.
type Cell struct {
	Count uint64
	// Value is the samples' total, extreme or last.
	Value uint64
}

// A Bucket is a range of a histogram, numbered as plan says, or an interval of a time series,
// numbered from the machine's start.
type Bucket struct {
	Index uint64
	Cell
}

// OneRow returns the table of a map without keys whose one row in the kernel is at the start of value.
func OneRow(m *plan.Map, value []byte, div uint64) *Table {
	set := newRowSet(m)
	set.addEntry(set.row(nil), 0, value[:m.ValueSize])
	return &Table{Map: m, Rows: set.rows, Div: max(div, 1)}
}

// KeyOf returns a row's key. The map must have keys.
func (t *Table) KeyOf(row *Row) values.Value { return values.Of(t.Key, row.key) }

// IsNumeric reports whether each row's value is one integer, which Number returns.
func (t *Table) IsNumeric() bool { return IsNumeric(t.Map) }

// IsNumeric reports whether each of a map's values is one integer.
func IsNumeric(m *plan.Map) bool {
	switch m.Kind {
	case plan.Plain:
		return m.Value.Kind == types.Int && m.Value.Enum == nil
	case plan.Stats, plan.Hist, plan.LinearHist, plan.TimeSeries:
		return false
	}
	return true
}

// ValueOf returns a row's value in a map of the kind Plain.
func (t *Table) ValueOf(row *Row) values.Value {
	if row.plain == nil {
		return values.Of(t.Value, make([]byte, t.ValueSize))
	}
	return values.Of(t.Value, row.plain)
}

// Signed reports the sign of what Number returns.
func (t *Table) Signed() bool {
	return t.Value.Signed && t.Kind != plan.Hist && t.Kind != plan.LinearHist
}

// Number returns a row's integer, divided by Div. For stats that is the average, and for a
// histogram the number of samples.
func (t *Table) Number(row *Row) uint64 { return divide(t.rank(row), t.Div, t.Signed()) }

func (t *Table) rank(row *Row) uint64 {
	switch t.Kind {
	case plan.Plain:
		return t.ValueOf(row).Word()
	case plan.Counter:
		return values.Extend(row.Value, 8*t.Value.Size, t.Value.Signed)
	case plan.Count, plan.Hist, plan.LinearHist:
		return row.Count
	case plan.Avg, plan.Stats:
		return row.Average(t.Value.Signed)
	}
	return row.Value
}

// Average returns the samples' mean, rounded towards zero, or zero if there are none.
func (c Cell) Average(signed bool) uint64 {
	if c.Count == 0 {
		return 0
	}
	return divide(c.Value, c.Count, signed)
}

func divide(n, by uint64, signed bool) uint64 {
	if signed {
		return uint64(int64(n) / int64(by))
	}
	return n / by
}

// KeepTop drops all but the last n rows, and returns how many it dropped. Zero keeps all.
func (t *Table) KeepTop(n uint64) (dropped int) {
	if n > 0 && n < uint64(len(t.Rows)) {
		dropped = len(t.Rows) - int(n)
		t.Rows = t.Rows[dropped:]
	}
	return dropped
}

// FillScalar gives a map without keys the zero that it reads as while it is empty.
func (t *Table) FillScalar() {
	if t.Key == nil && len(t.Rows) == 0 && (t.IsNumeric() || t.Kind == plan.Plain || t.Kind == plan.Stats) {
		t.Rows = []*Row{{}}
	}
}
