package formats

import (
	"fmt"
	"slices"
	"strings"

	"sonde/codegen/plan"
	"sonde/lang/diag"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/values"
)

// A textWriter writes bpftrace's text.
type textWriter struct {
	Streams
	renderer *values.Renderer
	// line is kept from one use to the next.
	line []byte
}

func (w *textWriter) Declare([]*plan.Map) {}
func (w *textWriter) Forget(*plan.Map)    {}
func (w *textWriter) Cleared(*plan.Map)   {}
func (w *textWriter) Close() error        { return nil }
func (w *textWriter) Ending()             { w.put([]byte("\n\n")) }
func (w *textWriter) Lost(events uint64)  { w.Messagef("Lost %d events", events) }

func (w *textWriter) Attached(probes int) {
	w.Messagef("Attached %s", counted(uint64(probes), "probe"))
}

func (w *textWriter) Text(action plan.Action, text []byte) {
	w.put(text)
	if action == plan.Join || action == plan.System {
		w.put([]byte("\n"))
	}
}

func (w *textWriter) Value(v values.Value) {
	w.line = append(w.renderer.AppendText(w.line[:0], v), '\n')
	w.put(w.line)
}

func (w *textWriter) Map(table *maps.Table) {
	keys := speller{spell: func(dst []byte, row int, quoted bool) []byte {
		return w.renderer.AppendKey(dst, table.KeyOf(table.Rows[row]), quoted)
	}}
	if table.Key != nil && slices.ContainsFunc(table.Rows, func(row *maps.Row) bool { return values.MayMislead(table.KeyOf(row)) }) {
		keys.quoteCollisions(len(table.Rows))
	}
	for i, row := range table.Rows {
		w.line = append(w.line[:0], table.Name...)
		if table.Key != nil {
			w.line = append(keys.appendKey(append(w.line, '['), i), ']')
		}
		w.line = w.appendRowValue(append(w.line, ':'), table, row)
		if _, err := w.Results.Write(w.line); err != nil {
			return
		}
	}
	w.reportOmitted(table)
}

func (w *textWriter) appendRowValue(dst []byte, table *maps.Table, row *maps.Row) []byte {
	signed := table.Signed()
	switch {
	case table.IsNumeric():
		dst = values.AppendInteger(append(dst, ' '), table.Number(row), signed)
	case table.Kind == plan.Plain:
		dst = w.renderer.AppendText(append(dst, ' '), table.ValueOf(row))
	case table.Kind == plan.Stats:
		dst = appendStats(dst, table, row, " { .count = %s, .average = %s, .total = %s }", values.AppendInteger)
	case table.Kind == plan.TimeSeries && len(row.Buckets) == 0:
		dst = append(dst, "\n<no data>"...)
	case table.Kind == plan.TimeSeries:
		dst = appendPlot(append(dst, '\n'), table, row)
	default:
		dst = appendBars(append(dst, '\n'), table, row)
	}
	return append(dst, '\n')
}

// appendStats fills a layout in with a row's count, average and total.
func appendStats(dst []byte, table *maps.Table, row *maps.Row, layout string, appendInteger func([]byte, uint64, bool) []byte) []byte {
	signed := table.Signed()
	return fmt.Appendf(dst, layout,
		appendInteger(nil, row.Count, false), appendInteger(nil, table.Number(row), signed), appendInteger(nil, row.Value, signed))
}

func (w *textWriter) Notice(n *Notice) {
	d := diag.Warnf(n.Span, "%s", strings.TrimSuffix(n.Message, "\n"))
	if n.Action == plan.Errorf {
		d.Severity = diag.Error
	}
	if n.Action != plan.Fault {
		// The script's own message does not quote the call that made it.
		w.Messagef("%s: %s: %s", n.Span, d.Severity, d.Message)
		if site := n.Span.Site; site != nil {
			w.Messagef("%v", &diag.Diagnostic{Severity: d.Severity, Span: *site, Message: "expanded from"})
		}
		return
	}
	if d.Hint = n.Hint; n.Helper != "" {
		d.Message += fmt.Sprintf("\nAdditional Info - helper: %s, retcode: %d", n.Helper, n.Code)
	}
	if n.Lost > 0 {
		d.Message += fmt.Sprintf("\nLost %d updates", n.Lost)
	}
	w.Messagef("%v", d)
}

func (s Streams) reportOmitted(table *maps.Table) {
	if table.Omitted > 0 {
		s.Messagef("%s: %s left out by --top", table.Name, counted(uint64(table.Omitted), "smaller row"))
	}
}

func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
