package output

import (
	"sonde/codegen/plan"
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/values"
)

// A notingWriter notes whether the script has had anything to say.
type notingWriter struct {
	formats.Writer
	// profile is set if only stacks are results, and all else is said aside.
	profile        bool
	results, aside bool
}

func (w *notingWriter) note(isResult bool) {
	w.results, w.aside = w.results || isResult, w.aside || !isResult
}

func (w *notingWriter) Text(action plan.Action, text []byte) {
	w.note(!w.profile)
	w.Writer.Text(action, text)
}

func (w *notingWriter) Value(v values.Value) {
	w.note(!w.profile)
	w.Writer.Value(v)
}

func (w *notingWriter) Map(table *maps.Table) {
	if len(table.Rows) > 0 {
		w.note(!w.profile || formats.IsStackMap(table.Map))
	}
	w.Writer.Map(table)
}

func (w *notingWriter) Notice(n *formats.Notice) {
	w.aside = w.aside || n.Action != plan.Fault
	w.Writer.Notice(n)
}

// HasResults reports whether an event or a row has gone to the results.
func (p *Printer) HasResults() bool { return p.writer.results }

// IsEmpty reports whether a profile has no stack, or another run has had nothing to say at all.
func (p *Printer) IsEmpty() bool {
	return !p.writer.results && (p.writer.profile || !p.writer.aside)
}
