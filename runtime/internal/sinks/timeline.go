package sinks

// The Trace Event Format, which Perfetto and Chrome's viewer open. It is an array of objects, whose closing bracket may be missing.

import (
	"bufio"
	"bytes"
	"fmt"
	"time"

	"sonde/runtime/internal/report"
)

type timelineSink struct {
	Streams
	jsonEncoder
	// others takes what has no place in time.
	others textSink
	// origin is that of the next report, if hasOrigin.
	origin    report.Origin
	hasOrigin bool
	// named has the last name that each thread has been given. A process is thread 0.
	named  map[[2]uint32]string
	events int
	line   []byte
}

// maxNamed bounds the memory of a long run. A name that is given again does no harm.
const maxNamed = 1 << 16

func newTimeline(streams Streams) Sink {
	others := Streams{Results: bufio.NewWriter(streams.Messages), Messages: streams.Messages, Terminal: streams.MessagesTerminal}
	return &timelineSink{Streams: streams, others: textSink{Streams: others}, named: map[[2]uint32]string{}}
}

func (s *timelineSink) Write(r report.Report) {
	hadOrigin := s.hasOrigin
	s.hasOrigin = false
	switch r := r.(type) {
	case report.Origin:
		s.origin, s.hasOrigin = r, true
		return
	case *report.Span:
		line := s.begin("X", []byte(r.Name), r.End, r.End.SinceBoot-r.Duration)
		s.end(appendMicroseconds(append(line, `, "dur": `...), r.Duration), r.Details)
		return
	case *report.Text:
		if hadOrigin {
			s.instant(r.Text, nil)
			return
		}
	case report.Print:
		if hadOrigin {
			s.writeValue(r.Value)
			return
		}
	case report.Ending, report.Window:
		return
	}
	s.others.Write(r)
	s.others.Results.Flush()
}

// writeValue names a stack by its innermost frame.
func (s *timelineSink) writeValue(v report.Value) {
	if stack, ok := v.(*report.Stack); ok && len(stack.Frames) > 0 {
		s.instant([]byte(stack.Frames[0].Name()), report.Record{{Name: "stack", Value: v}})
	} else {
		s.instant(s.renderer.Append(nil, v, report.Style{}), nil)
	}
}

// instant takes the first line for the name, and gives the whole text as a detail if there is more.
func (s *timelineSink) instant(text []byte, details report.Record) {
	name, rest, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	if len(rest) > 0 {
		details = report.Record{{Name: "text", Value: report.String{Text: string(text)}}}
	}
	s.end(append(s.begin("i", name, s.origin, s.origin.SinceBoot), `, "s": "t"`...), details)
}

// begin returns the start of an event. It first writes the names of its process and thread, if those are new.
func (s *timelineSink) begin(phase string, name []byte, of report.Origin, at time.Duration) []byte {
	s.name("process_name", of.PID, 0, of.Process)
	s.name("thread_name", of.PID, of.TID, of.Thread)
	return appendMicroseconds(append(s.header(phase, name, of.PID, of.TID), `, "ts": `...), at)
}

func (s *timelineSink) name(kind string, pid, tid uint32, name string) {
	if last, known := s.named[[2]uint32{pid, tid}]; known && last == name {
		return
	}
	if len(s.named) == maxNamed {
		clear(s.named)
	}
	s.named[[2]uint32{pid, tid}] = name
	s.end(s.header("M", []byte(kind), pid, tid), report.Record{{Name: "name", Value: report.String{Text: name}}})
}

func (s *timelineSink) header(phase string, name []byte, pid, tid uint32) []byte {
	line := append(s.line[:0], ",\n"...)
	if s.events++; s.events == 1 {
		line[0] = '['
	}
	return appendJSONString(fmt.Appendf(line, `{"ph": %q, "pid": %d, "tid": %d, "name": `, phase, pid, tid), name)
}

func (s *timelineSink) end(line []byte, details report.Record) {
	if len(details) > 0 {
		line = s.appendDetails(append(line, `, "args": `...), details)
	}
	s.line = append(line, '}')
	s.put(s.line)
}

func appendMicroseconds(dst []byte, d time.Duration) []byte {
	return fmt.Appendf(dst, "%d.%03d", d/time.Microsecond, d%time.Microsecond)
}

func (s *timelineSink) EndWindow() error {
	if s.events == 0 {
		s.put([]byte("["))
	}
	s.put([]byte("\n]\n"))
	s.events = 0
	clear(s.named)
	return nil
}
