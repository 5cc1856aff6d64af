package output

import (
	"bufio"
	"cmp"

	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

// bufferSize is what a pipe holds.
const bufferSize = 64 << 10

// A writer is the far end of a Queue. It is for one goroutine at a time.
type writer struct {
	sinks.Streams
	options Options
	sink    sinks.Sink
	// These are lent to the sink for each event.
	text   report.Text
	packed report.Packed
	// print has packed as its value.
	print report.Report
	// These say whether the script has had anything to say, in the results or elsewhere.
	hasResults, hasOtherOutput bool
	err                        error
}

func newWriter(options Options) *writer {
	streams := sinks.Streams{
		Results: bufio.NewWriterSize(options.Results.Writer, bufferSize), Terminal: options.Results.Terminal,
		Messages: options.Messages, MessagesTerminal: options.MessagesTerminal, Subject: options.Subject,
	}
	w := &writer{Streams: streams, options: options, sink: options.Results.Format.Open(streams)}
	w.print = report.Print{Value: &w.packed}
	return w
}

// work does the items of a batch, and empties it.
func (w *writer) work(b *batch) {
	var textStart int32
	var values string // One copy of the texts serves all packed values.
	for i := range b.items {
		switch item := &b.items[i]; {
		case item.task != nil:
			w.err = cmp.Or(w.err, item.task(w))
		case item.report != nil:
			w.write(item.report)
		case item.layout != nil:
			if values == "" {
				values = string(b.texts)
			}
			w.packed = report.Packed{Layout: item.layout, Bytes: values[textStart:item.textEnd]}
			w.write(w.print)
			textStart = item.textEnd
		default:
			w.writeText(item.call, b.texts[textStart:item.textEnd])
			textStart = item.textEnd
		}
		if w.options.Buffering == None {
			w.err = cmp.Or(w.err, w.flush())
		}
	}
	clear(b.items)
	*b = batch{items: b.items[:0], texts: b.texts[:0]}
}

func (w *writer) writeText(call report.Call, text []byte) {
	w.text = report.Text{Call: call, Text: text}
	w.note(false)
	w.sink.Write(&w.text)
}

func (w *writer) write(r report.Report) {
	switch r := r.(type) {
	case report.Print, *report.Span:
		w.note(false)
	case *report.Map:
		if len(r.Rows) > 0 {
			w.note(r.IsStackMap())
		}
	case *report.Notice:
		w.hasOtherOutput = w.hasOtherOutput || r.Call != report.Fault
	}
	w.sink.Write(r)
}

func (w *writer) note(isStackMap bool) {
	w.hasResults = w.hasResults || isStackMap || !w.options.Results.Format.StacksOnly
}

func (w *writer) flush() error { return w.Results.Flush() }

func (w *writer) endWindow() error {
	if err := cmp.Or(w.sink.EndWindow(), w.flush()); err != nil || w.options.Series == nil {
		return err
	}
	return w.options.Series.End()
}

func (w *writer) endBatch() error {
	if w.options.Buffering != Full {
		return w.flush()
	}
	_, err := w.Results.Write(nil) // only to learn of an earlier error
	return err
}

func (w *writer) commitBatch() error {
	if err := cmp.Or(w.err, w.endBatch()); err != nil || w.options.Commit == nil {
		return err
	}
	return w.options.Commit(w.hasResults)
}
