package sinks

import (
	"bufio"

	"sonde/runtime/internal/report"
)

// A stackFilter gives a StacksOnly sink the reports about stack maps, and writes all others to the messages as text.
type stackFilter struct {
	Sink
	others textSink
}

func newStackFilter(sink Sink, streams Streams) Sink {
	others := Streams{Results: bufio.NewWriter(streams.Messages), Messages: streams.Messages, Terminal: streams.MessagesTerminal}
	return &stackFilter{sink, textSink{Streams: others}}
}

func (f *stackFilter) Write(r report.Report) {
	var schema *report.Schema
	switch r := r.(type) {
	case report.Window, report.Ending:
		return
	case report.Lost, *report.Notice: // A document may tell of losses too.
		f.Sink.Write(r)
	case report.Declared:
		schema = r.Schema
	case report.Dropped:
		schema = r.Schema
	case *report.Map:
		if schema = r.Schema; schema.IsStackMap() {
			f.others.reportOmitted(r)
		}
	}
	if schema != nil && schema.IsStackMap() {
		f.Sink.Write(r)
		return
	}
	f.others.Write(r)
	f.others.Results.Flush()
}
