package sinks

import (
	"strings"
	"testing"
	"time"

	"sonde/runtime/internal/report"
)

func keyless(kind report.MapKind, value report.Value) *report.Map {
	return mapOf(&report.Schema{Name: "@", Kind: kind}, 0, report.Row{Value: value})
}

func keyed(keys ...report.Value) *report.Map {
	m := mapOf(&report.Schema{Name: "@", Keys: []report.Key{{Name: "key1"}}}, 0)
	for i, key := range keys {
		m.Rows = append(m.Rows, report.Row{Key: key, Value: report.Int(i)})
	}
	return m
}

func bar(n int) string {
	return " |" + strings.Repeat("@", n) + strings.Repeat(" ", barWidth-n) + "|\n"
}

// The forms are those that bpftrace 0.27 prints.
func TestValuesAsTextAndJSON(t *testing.T) {
	pair := report.Tuple{report.Uint(1), str("a")}
	for _, c := range []struct {
		value      report.Value
		text, json string
	}{
		{nil, "null", "null"},
		{report.Int(1 << 53), "9007199254740992", "9007199254740992"},
		{report.Int(-1<<53 - 1), "-9007199254740993", `"-9007199254740993"`},
		{report.Uint(1 << 63), "9223372036854775808", "9223372036854775808"},
		{report.Bool(true), "true", "true"},
		{report.Enum{Name: "NONE", Number: report.Int(-1)}, "NONE", "-1"},
		{report.Pointer(255), "0xff", "255"},
		{str("é\"\n\x01"), "é\"\n\x01", `"é\"\n\u0001"`},
		{report.String{Text: "\xff", Trailer: ".."}, "\xff..", `"\u00ff.."`},
		{report.Buffer("a\x01\xff"), `a\x01\xff`, "[97,1,-1]"},
		{report.Array{report.Array{report.Int(3), report.Int(-1)}, report.Array{}}, "[[3,-1],[]]", "[[3,-1],[]]"},
		{report.Record{{Name: "a", Value: report.Uint(7)}, {Name: "b", Value: pair}}, "{ .a = 7, .b = (1, a) }", `{"a": 7, "b": [1,"a"]}`},
		{report.Struct{{Name: "outside"}}, "{ .outside = null }", `{"outside": null}`},
		{report.User{Name: "root"}, "root", `"root"`},
		{stackOf("main", "leaf"), "\n        leaf+4\n        main+4\n", `"\n        leaf+4\n        main+4\n"`},
	} {
		expect(t, record(t, "text", report.Print{Value: c.value}).window(), c.text+"\n")
		expect(t, record(t, "json", report.Print{Value: c.value}).window(), `{"type": "value", "data": `+c.json+"}\n")
	}
}

func TestMapsAsTextAndJSON(t *testing.T) {
	for _, c := range []struct {
		m          *report.Map
		text, json string
	}{
		{keyed(report.Tuple{report.Int(1), stackOf("main")}), "@[1, \n        main+4\n]: 0\n", `"map", "data": {"@": {"1,\nmain+4\n": 0}}`},
		{
			keyed(report.Tuple{str("a, b"), str("c")}, report.Tuple{str("a"), str("b, c")}, report.Tuple{str("a"), str(" b,c")}),
			"@[\"a, b\", \"c\"]: 0\n@[\"a\", \"b, c\"]: 1\n@[a,  b,c]: 2\n",
			`"map", "data": {"@": {"\"a, b\",\"c\"": 0, "a,b, c": 1, "\"a\",\" b,c\"": 2}}`,
		},
		{keyed(report.Formatted("now"), report.Formatted("now")), "@[now]: 0\n@[now]: 1\n", `"map", "data": {"@": {"now": 0, "now #2": 1}}`},
		{keyless(report.AverageMap, report.Int(-2)), "@: -2\n", `"stats", "data": {"@": -2}`},
		{
			keyless(report.StatsMap, report.Stats{Count: 2, Average: report.Int(-3), Total: report.Int(-7)}),
			"@: { .count = 2, .average = -3, .total = -7 }\n", `"stats", "data": {"@": {"count": 2, "average": -3, "total": -7}}`,
		},
		{
			keyless(report.HistogramMap, report.Histogram{Buckets: []report.Bucket{{Index: 11, Value: 4}, {Index: 13, Value: 1}}}),
			"@:\n[512, 1K)              4" + bar(52) + "[1K, 2K)               0" + bar(0) + "[2K, 4K)               1" + bar(13) + "\n",
			`"hist", "data": {"@": [{"min": 512, "max": 1023, "count": 4},{"min": 1024, "max": 2047, "count": 0},{"min": 2048, "max": 4095, "count": 1}]}`,
		},
		{
			keyless(report.HistogramMap, report.Histogram{Scale: report.Scale{Min: 5, Max: 15, Step: 10}, Buckets: []report.Bucket{{Value: 1}, {Index: 2, Value: 2}}}),
			"@:\n(..., 5)               1" + bar(26) + "[5, 15)                0" + bar(0) + "[15, ...)              2" + bar(52) + "\n",
			`"hist", "data": {"@": [{"max": 4, "count": 1},{"min": 5, "max": 14, "count": 0},{"min": 15, "count": 2}]}`,
		},
		{keyless(report.SeriesMap, report.Series{}), "@:\n<no data>\n", `"tseries", "data": {"@": []}`},
	} {
		expect(t, record(t, "text", c.m).window(), c.text)
		expect(t, record(t, "json", c.m).window(), `{"type": `+c.json+"}\n")
	}
}

func TestSeriesShowsItsGapsOnlyInText(t *testing.T) {
	m := keyless(report.SeriesMap, report.Series{Interval: time.Second, Buckets: []report.Bucket{{Index: 60, Value: 1}, {Index: 62, Value: 9}}})
	at := func(second int64, layout string) string { return time.Unix(second, 0).Format(layout) }
	blank := strings.Repeat(" ", barWidth-1)
	lines := strings.Split(record(t, "text", m).window(), "\n")
	expect(t, strings.Join(lines[3:6], "\n"),
		at(60, time.TimeOnly)+" *"+blank+"| 1\n"+at(61, time.TimeOnly)+" |"+blank+"| -\n"+at(62, time.TimeOnly)+" |"+blank+"* 9")
	expect(t, record(t, "json", m).window(), `{"type": "tseries", "data": {"@": [{"interval_start":"`+at(60, time.DateTime)+
		`.000000000","value":1},{"interval_start":"`+at(62, time.DateTime)+`.000000000","value":9}]}}`+"\n")
}

func TestEventsAndMessages(t *testing.T) {
	reports := []report.Report{
		report.Attached{Probes: 1},
		&report.Text{Call: report.Join, Text: []byte("a b")},
		&report.Notice{Call: report.Warnf, Message: "odd", Script: "a.bt", Line: 2, Column: 3, Diagnostic: "a.bt:2:3-9: WARNING: odd"},
		&report.Notice{Call: report.Fault, Message: "Bad address", Helper: "probe_read", Code: -14, Count: 5, Diagnostic: "WARNING: failed"},
		report.Lost{Events: 7},
		report.Ending{},
	}
	text := record(t, "text", reports...)
	expect(t, text.window(), "a b\n\n\n")
	expect(t, text.messages.String(), "Attached 1 probe\na.bt:2:3-9: WARNING: odd\nWARNING: failed\nLost 7 events\n")
	expect(t, record(t, "json", reports...).window(), `{"type": "attached_probes", "count": 1, "data": {"probes": 1}}
{"type": "join", "data": "a b"}
{"type": "warnf", "msg": "odd", "filename": "a.bt", "line": 2, "col": 3}
{"type": "helper_error", "msg": "Bad address", "helper": "probe_read", "retcode": -14, "count": 5}
{"type": "lost_events", "count": 7, "data": {"events": 7}}
`)
}
