package sinks

import (
	"fmt"

	"sonde/runtime/internal/report"
)

// A jsonSink writes bpftrace's records, one a line, down to their spacing.
type jsonSink struct {
	Streams
	jsonEncoder
	// line is kept from one use to the next.
	line []byte
}

var (
	callTypes = [...]string{
		report.Printf: "printf", report.Time: "time", report.Cat: "cat", report.Join: "join", report.System: "syscall",
		report.Errorf: "errorf", report.Warnf: "warnf", report.Fault: "runtime_error",
	}
	mapTypes = [...]string{
		report.NumberMap: "map", report.ValueMap: "map", report.AverageMap: "stats", report.StatsMap: "stats",
		report.HistogramMap: "hist", report.SeriesMap: "tseries",
	}
)

func newJSON(streams Streams) Sink { return &jsonSink{Streams: streams} }

func (s *jsonSink) EndWindow() error { return nil }

func (s *jsonSink) Write(r report.Report) {
	switch r := r.(type) {
	case *report.Text:
		s.end(appendJSONString(s.begin(callTypes[r.Call], "data"), r.Text))
	case report.Print:
		s.end(s.appendValue(s.begin("value", "data"), r.Value))
	case *report.Span:
		s.writeSpan(r)
	case *report.Map:
		s.writeMap(r)
	case *report.Notice:
		s.writeNotice(r)
	case report.Attached:
		s.end(fmt.Appendf(s.begin("attached_probes", "count"), `%d, "data": {"probes": %[1]d}`, r.Probes))
	case report.Window:
		s.end(fmt.Appendf(s.begin("window", "data"), `{"start": %q, "end": %q}`, r.Start.Format(windowTime), r.End.Format(windowTime)))
	case report.Lost:
		s.end(fmt.Appendf(s.begin("lost_events", "count"), `%d, "data": {"events": %[1]d}`, r.Events))
	}
}

// begin returns the start of a record, up to the value of its second member.
func (s *jsonSink) begin(kind, member string) []byte {
	line := append(append(s.line[:0], `{"type": "`...), kind...)
	return append(append(append(line, `", "`...), member...), `": `...)
}

func (s *jsonSink) end(line []byte) {
	s.line = append(line, "}\n"...)
	s.put(s.line)
}

func (s *jsonSink) writeNotice(n *report.Notice) {
	var line []byte
	if n.Helper == "" {
		line = appendJSONString(s.begin(callTypes[n.Call], "msg"), []byte(n.Message))
	} else {
		line = fmt.Appendf(s.begin("helper_error", "msg"), `%q, "helper": %q, "retcode": %d`, n.Message, n.Helper, n.Code)
	}
	if n.Script != "" {
		line = appendJSONString(append(line, `, "filename": `...), []byte(n.Script))
		line = fmt.Appendf(line, `, "line": %d, "col": %d`, n.Line, n.Column)
	}
	if n.Count > 0 {
		line = fmt.Appendf(line, `, "count": %d`, n.Count)
	}
	if n.Hint != "" {
		line = appendJSONString(append(line, `, "hint": `...), []byte(n.Hint))
	}
	s.end(line)
}

func (s *jsonSink) writeMap(m *report.Map) {
	kind := mapTypes[m.Kind]
	if len(m.Rows) == 0 && kind != "stats" {
		return
	}
	line := append(appendJSONString(append(s.begin(kind, "data"), '{'), []byte(m.Name)), ": "...)
	if len(m.Rows) == 1 && m.Rows[0].Key == nil {
		s.end(append(s.appendValue(line, m.Rows[0].Value), '}'))
		return
	}
	line = append(line, '{')
	keys := s.spellKeys(m.Rows)
	var key []byte
	for i, row := range m.Rows {
		if i > 0 {
			line = append(line, ", "...)
		}
		key = keys.appendKey(key[:0], i)
		line = s.appendValue(append(appendJSONString(line, key), ": "...), row.Value)
		s.put(line)
		line = line[:0]
	}
	s.end(append(line, "}}"...))
	s.reportOmitted(m)
}

// spellKeys gives each row a name of its own, since a reader keeps only one member of a name.
func (s *jsonSink) spellKeys(rows []report.Row) *speller {
	keys := &speller{read: asReadFromJSON, spell: func(dst []byte, row int, quoted bool) []byte {
		return s.renderer.AppendKey(dst, rows[row].Key, report.Style{Compact: true, Quoted: quoted})
	}}
	if len(rows) < 2 {
		return keys
	}
	switch rows[0].Key.(type) {
	case report.Int, report.Uint, report.Enum:
	default:
		if keys.quoteCollisions(len(rows)) {
			keys.numberRepeats(len(rows))
		}
	}
	return keys
}
