package sinks

import (
	"fmt"
	"slices"

	"sonde/runtime/internal/report"
)

// windowTime is RFC 3339, with milliseconds.
const windowTime = "2006-01-02T15:04:05.000Z07:00"

// A textSink writes bpftrace's text.
type textSink struct {
	Streams
	renderer report.Renderer
	// line is kept from one use to the next.
	line []byte
}

func newText(streams Streams) Sink { return &textSink{Streams: streams} }

func (s *textSink) EndWindow() error { return nil }

func (s *textSink) Write(r report.Report) {
	switch r := r.(type) {
	case *report.Text:
		s.put(r.Text)
		if r.Call == report.Join || r.Call == report.System {
			s.put([]byte("\n"))
		}
	case report.Print:
		s.line = append(s.renderer.Append(s.line[:0], r.Value, report.Style{Terminal: s.Terminal}), '\n')
		s.put(s.line)
	case *report.Span:
		s.writeSpan(r)
	case *report.Map:
		s.writeMap(r)
	case *report.Notice:
		s.Messagef("%s", r.Diagnostic)
	case report.Attached:
		s.Messagef("Attached %s", counted(r.Probes, "probe"))
	case report.Lost:
		s.Messagef("Lost %d events", r.Events)
	case report.Window:
		s.put(fmt.Appendf(nil, "Window %s to %s\n", r.Start.Format(windowTime), r.End.Format(windowTime)))
	case report.Ending:
		s.put([]byte("\n\n"))
	}
}

func (s *textSink) writeMap(m *report.Map) {
	keys := speller{spell: func(dst []byte, row int, quoted bool) []byte {
		return s.renderer.AppendKey(dst, m.Rows[row].Key, report.Style{Terminal: s.Terminal, Quoted: quoted})
	}}
	if slices.ContainsFunc(m.Rows, func(row report.Row) bool { return mayMislead(row.Key) }) {
		keys.quoteCollisions(len(m.Rows))
	}
	for i, row := range m.Rows {
		s.line = append(s.line[:0], m.Name...)
		if row.Key != nil {
			s.line = append(keys.appendKey(append(s.line, '['), i), ']')
		}
		s.line = append(s.appendRowValue(append(s.line, ':'), row.Value), '\n')
		if _, err := s.Results.Write(s.line); err != nil {
			return
		}
	}
	s.reportOmitted(m)
}

func (s *textSink) appendRowValue(dst []byte, v report.Value) []byte {
	switch v := v.(type) {
	case report.Stats:
		return fmt.Appendf(dst, " { .count = %d, .average = %d, .total = %d }", v.Count, v.Average, v.Total)
	case report.Histogram:
		return appendBars(append(dst, '\n'), v)
	case report.Series:
		if len(v.Buckets) == 0 {
			return append(dst, "\n<no data>"...)
		}
		return appendPlot(append(dst, '\n'), v)
	}
	return s.renderer.Append(append(dst, ' '), v, report.Style{Terminal: s.Terminal})
}

func (s Streams) reportOmitted(m *report.Map) {
	if m.Omitted > 0 {
		s.Messagef("%s: %s left out by --top", m.Name, counted(m.Omitted, "smaller row"))
	}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
