package formats

import (
	"fmt"
	"strings"
	"syscall"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/values"
)

// A jsonWriter writes bpftrace's records, one a line, down to their spacing.
type jsonWriter struct {
	Streams
	renderer *values.Renderer
	// line is kept from one use to the next.
	line []byte
}

var recordTypes = [...]string{
	plan.Printf: "printf", plan.Time: "time", plan.Cat: "cat", plan.Join: "join", plan.System: "syscall",
	plan.Errorf: "errorf", plan.Warnf: "warnf", plan.Fault: "runtime_error",
}

func (w *jsonWriter) Declare([]*plan.Map) {}
func (w *jsonWriter) Forget(*plan.Map)    {}
func (w *jsonWriter) Cleared(*plan.Map)   {}
func (w *jsonWriter) Ending()             {}
func (w *jsonWriter) Close() error        { return nil }

// begin returns the start of a record, up to the value of its second member.
func (w *jsonWriter) begin(kind, member string) []byte {
	line := append(append(w.line[:0], `{"type": "`...), kind...)
	return append(append(append(line, `", "`...), member...), `": `...)
}

func (w *jsonWriter) end(line []byte) {
	w.line = append(line, "}\n"...)
	w.put(w.line)
}

func (w *jsonWriter) Text(action plan.Action, text []byte) {
	w.end(values.AppendJSONString(w.begin(recordTypes[action], "data"), text))
}

func (w *jsonWriter) Value(v values.Value) {
	w.end(w.renderer.AppendJSON(w.begin("value", "data"), v))
}

func (w *jsonWriter) Attached(probes int) {
	w.end(fmt.Appendf(w.begin("attached_probes", "count"), `%d, "data": {"probes": %[1]d}`, probes))
}

func (w *jsonWriter) Lost(events uint64) {
	w.end(fmt.Appendf(w.begin("lost_events", "count"), `%d, "data": {"events": %[1]d}`, events))
}

func (w *jsonWriter) Notice(n *Notice) {
	var line []byte
	if n.Helper == "" {
		line = values.AppendJSONString(w.begin(recordTypes[n.Action], "msg"), []byte(n.Message))
	} else {
		line = fmt.Appendf(w.begin("helper_error", "msg"), `%q, "helper": %q, "retcode": %d`, Strerror(syscall.Errno(-n.Code)), n.Helper, n.Code)
	}
	if file := n.Span.File; file != nil {
		row, column := file.Position(n.Span.Start)
		line = values.AppendJSONString(append(line, `, "filename": `...), []byte(file.Name))
		line = fmt.Appendf(line, `, "line": %d, "col": %d`, row, column)
	}
	if count := max(n.Lost, n.Times); count > 0 {
		line = fmt.Appendf(line, `, "count": %d`, count)
	}
	if n.Hint != "" {
		line = values.AppendJSONString(append(line, `, "hint": `...), []byte(n.Hint))
	}
	w.end(line)
}

// Strerror spells an error number as the C library does.
func Strerror(number syscall.Errno) string {
	if number == 0 {
		return "Success"
	}
	text := number.Error()
	return strings.ToUpper(text[:1]) + text[1:]
}

func (w *jsonWriter) Map(table *maps.Table) {
	kind := "map"
	switch table.Kind {
	case plan.Avg, plan.Stats:
		kind = "stats"
	case plan.Hist, plan.LinearHist:
		kind = "hist"
	case plan.TimeSeries:
		kind = "tseries"
	}
	if len(table.Rows) == 0 && kind != "stats" {
		return
	}
	line := append(values.AppendJSONString(append(w.begin(kind, "data"), '{'), []byte(table.Name)), ": "...)
	if table.Key == nil && len(table.Rows) == 1 {
		w.end(append(w.appendRowValue(line, table, table.Rows[0]), '}'))
		return
	}
	line = append(line, '{')
	keys := w.spellKeys(table)
	var key []byte
	for i, row := range table.Rows {
		if i > 0 {
			line = append(line, ", "...)
		}
		key = keys.appendKey(key[:0], i)
		line = append(values.AppendJSONString(line, key), ": "...)
		line = w.appendRowValue(line, table, row)
		w.put(line)
		line = line[:0]
	}
	w.end(append(line, "}}"...))
	w.reportOmitted(table)
}

// spellKeys gives each row a name of its own, since a reader keeps only one member of a name.
func (w *jsonWriter) spellKeys(table *maps.Table) *speller {
	keys := &speller{read: values.AsReadFromJSON, spell: func(dst []byte, row int, quoted bool) []byte {
		return w.renderer.AppendCompactKey(dst, table.KeyOf(table.Rows[row]), quoted)
	}}
	if rows := len(table.Rows); rows > 1 && table.Key.Kind != types.Int && keys.quoteCollisions(rows) {
		keys.numberRepeats(rows)
	}
	return keys
}

func (w *jsonWriter) appendRowValue(dst []byte, table *maps.Table, row *maps.Row) []byte {
	switch {
	case table.IsNumeric():
		return values.AppendJSONInteger(dst, table.Number(row), table.Signed())
	case table.Kind == plan.Plain:
		return w.renderer.AppendJSON(dst, table.ValueOf(row))
	case table.Kind == plan.Stats:
		return appendStats(dst, table, row, `{"count": %s, "average": %s, "total": %s}`, values.AppendJSONInteger)
	case table.Kind == plan.TimeSeries:
		return append(appendJSONSamples(append(dst, '['), table, row), ']')
	}
	return append(appendJSONBuckets(append(dst, '['), table, row), ']')
}

func appendJSONSamples(dst []byte, table *maps.Table, row *maps.Row) []byte {
	for i, bucket := range row.Buckets {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = startOf(table, bucket.Index).AppendFormat(append(dst, `{"interval_start":"`...), "2006-01-02 15:04:05.000000000")
		dst = append(values.AppendJSONInteger(append(dst, `","value":`...), sampleOf(table, bucket.Cell), table.Signed()), '}')
	}
	return dst
}

func appendJSONBuckets(dst []byte, table *maps.Table, row *maps.Row) []byte {
	for index, count := range counts(table, row) {
		if index != row.Buckets[0].Index {
			dst = append(dst, ',')
		}
		dst = append(dst, '{')
		r := rangeOf(table.Value.Aggregation, index)
		if !r.openBelow {
			dst = append(values.AppendJSONInteger(append(dst, `"min": `...), uint64(r.first), true), ", "...)
		}
		if !r.openAbove {
			dst = append(values.AppendJSONInteger(append(dst, `"max": `...), uint64(r.last), true), ", "...)
		}
		dst = append(values.AppendJSONInteger(append(dst, `"count": `...), count, false), '}')
	}
	return dst
}
