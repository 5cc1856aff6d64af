package maps

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/values"
)

// A View says how a report shows a map.
type View struct {
	// Top, unless zero, keeps only that many of the last rows. CountsOmitted has the report say how many that leaves out.
	Top           uint64
	CountsOmitted bool
	// Div, unless zero, divides integers, averages and the counts of buckets.
	Div uint64
	// ShowsZero gives an empty map without keys the zero that it reads as.
	ShowsZero bool
}

// SchemaOf describes a map to the sinks.
func SchemaOf(m *plan.Map) *report.Schema {
	schema := &report.Schema{Name: m.Name, Kind: kindOf(m), Unit: unitOf(m.Name), Adds: m.Adds()}
	if m.Kind == plan.Count {
		schema.Period = time.Duration(m.Period)
	}
	if schema.Kind == report.HistogramMap {
		a := m.Value.Aggregation
		schema.Scale = report.Scale{Min: a.Min, Max: a.Max, Step: a.Step, Bits: a.Bits}
	}
	if m.Key != nil {
		schema.Keys = appendKeys(nil, m.Key, m.KeyNames)
	}
	labels := 0
	for i := range schema.Keys {
		if key := &schema.Keys[i]; key.Kind == report.LabelKey {
			labels++
			key.Name = cmp.Or(key.Name, fmt.Sprint("key", labels))
		}
	}
	return schema
}

// appendKeys adds the parts of a key. names has one for the key, or one for each of its members, or none.
func appendKeys(keys []report.Key, t *types.Type, names []string) []report.Key {
	switch t.Kind {
	case types.Tuple, types.Record:
		fields := t.Fields()
		for i, field := range fields {
			if field.Name == "" && len(names) == len(fields) {
				field.Name = names[i]
			}
			keys = appendKeys(keys, field.Type, []string{field.Name})
		}
		return keys
	case types.KStack:
		return append(keys, report.Key{Kind: report.KernelStackKey})
	case types.UStack:
		return append(keys, report.Key{Kind: report.UserStackKey})
	}
	return append(keys, report.Key{Name: cmp.Or(names...)})
}

func kindOf(m *plan.Map) report.MapKind {
	switch m.Kind {
	case plan.Plain:
		if m.Value.Kind != types.Int || m.Value.Enum != nil || m.Value.Float {
			return report.ValueMap
		}
	case plan.Avg:
		return report.AverageMap
	case plan.Stats:
		return report.StatsMap
	case plan.Hist, plan.LinearHist:
		return report.HistogramMap
	case plan.TimeSeries:
		return report.SeriesMap
	}
	return report.NumberMap
}

// unitOf takes a map's unit from the last word of its name.
func unitOf(name string) string {
	switch name[strings.LastIndexAny(name, "@_")+1:] {
	case "bytes":
		return "bytes"
	case "ns", "nsecs", "nanoseconds":
		return "nanoseconds"
	case "us", "usecs", "microseconds":
		return "microseconds"
	case "ms", "msecs", "milliseconds":
		return "milliseconds"
	}
	return "count"
}

// ReportRow returns the report of a map without keys whose one row in the kernel is at the start of value.
func (m *Map) ReportRow(value []byte, view View) *report.Map {
	set := newRowSet(m.Map)
	set.addEntry(set.row(nil), 0, value[:m.ValueSize])
	return m.report(set.rows, nil, view)
}

// report decodes rows that have been sorted.
func (m *Map) report(rows []*row, named map[*row]namedKey, view View) *report.Map {
	r := &report.Map{Schema: m.Schema, Start: m.windowStart, End: time.Now()}
	if view.ShowsZero && m.Key == nil && len(rows) == 0 && m.Schema.Kind != report.HistogramMap && m.Schema.Kind != report.SeriesMap {
		rows = []*row{{}}
	}
	if view.Top > 0 && view.Top < uint64(len(rows)) {
		omitted := len(rows) - int(view.Top)
		if rows = rows[omitted:]; view.CountsOmitted {
			r.Omitted = omitted
		}
	}
	r.Rows = make([]report.Row, len(rows))
	for i, row := range rows {
		if named != nil {
			r.Rows[i].Key = named[row].value
		} else if m.Key != nil {
			r.Rows[i].Key = m.decoder.DecodeKept(m.Key, row.key)
		}
		r.Rows[i].Value = m.valueOf(row, max(view.Div, 1))
	}
	return r
}

func (m *Map) valueOf(row *row, div uint64) report.Value {
	a, signed := m.Value.Aggregation, m.Value.Signed
	switch m.Schema.Kind {
	case report.ValueMap:
		return m.decoder.DecodeKept(m.Value, m.plainOf(row))
	case report.StatsMap:
		average := divide(m.number(row), div, signed)
		return report.Stats{Count: report.Uint(row.count), Average: report.Integer(average, signed), Total: report.Integer(row.value, signed)}
	case report.HistogramMap:
		return report.Histogram{Scale: m.Schema.Scale, Sum: int64(row.value), Buckets: bucketsOf(row, func(c cell) uint64 { return c.count / div })}
	case report.SeriesMap:
		return report.Series{Interval: time.Duration(a.Interval), Signed: signed, Buckets: bucketsOf(row, func(c cell) uint64 {
			if a.Inner == types.Avg {
				return c.average(signed)
			}
			return c.value
		})}
	}
	return report.Integer(divide(m.number(row), div, signed), signed)
}

func bucketsOf(row *row, valueOf func(cell) uint64) []report.Bucket {
	buckets := make([]report.Bucket, len(row.buckets))
	for i, b := range row.buckets {
		buckets[i] = report.Bucket{Index: b.index, Value: valueOf(b.cell)}
	}
	return buckets
}

// plainOf returns a row's value in a map of the kind Plain.
func (m *Map) plainOf(row *row) string {
	if row.plain == "" {
		return strings.Repeat("\x00", m.ValueSize)
	}
	return row.plain
}

// number returns a row's integer. For stats that is the average, and for a histogram the number of samples.
func (m *Map) number(row *row) uint64 {
	switch m.Kind {
	case plan.Plain:
		return values.Of(m.Value, []byte(m.plainOf(row))).Rank()
	case plan.Counter:
		return values.Extend(row.value, 8*m.Value.Size, m.Value.Signed)
	case plan.Count, plan.Hist, plan.LinearHist:
		return row.count
	case plan.Avg, plan.Stats:
		return row.average(m.Value.Signed)
	}
	return row.value
}

// average returns the samples' mean, rounded towards zero, or zero if there are none.
func (c cell) average(signed bool) uint64 {
	if c.count == 0 {
		return 0
	}
	return divide(c.value, c.count, signed)
}

func divide(n, by uint64, signed bool) uint64 {
	if signed {
		return uint64(int64(n) / int64(by))
	}
	return n / by
}
