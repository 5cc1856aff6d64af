package sinks

// This file spells a span's details for each format that has spans.

import (
	"fmt"
	"slices"
	"strings"

	"sonde/runtime/internal/report"
)

// framesOf returns the lines of a stack, innermost first.
func framesOf(renderer *report.Renderer, stack *report.Stack) (frames []string) {
	for line := range strings.Lines(string(renderer.Append(nil, stack, report.Style{}))) {
		if line = strings.TrimSpace(line); line != "" {
			frames = append(frames, line)
		}
	}
	return frames
}

// appendDetails writes an object, in which a stack is a list of its frames.
func (e *jsonEncoder) appendDetails(dst []byte, details report.Record) []byte {
	details = slices.Clone(details)
	for i, field := range details {
		if stack, ok := field.Value.(*report.Stack); ok {
			list := report.Array{}
			for _, frame := range framesOf(&e.renderer, stack) {
				list = append(list, report.String{Text: frame})
			}
			details[i].Value = list
		}
	}
	return e.appendObject(dst, details)
}

func (s *jsonSink) writeSpan(span *report.Span) {
	line := appendJSONString(append(s.begin("span", "data"), `{"name": `...), []byte(span.Name))
	line = fmt.Appendf(line, `, "start": %d, "duration": %d, "pid": %d, "tid": %d, "comm": `, span.End.SinceBoot-span.Duration, span.Duration, span.End.PID, span.End.TID)
	line = append(appendJSONString(line, []byte(span.End.Thread)), `, "details": `...)
	s.end(append(s.appendDetails(line, span.Details), '}'))
}

// detailText is one line, with the frames of a stack joined.
func detailText(renderer *report.Renderer, v report.Value) string {
	if stack, ok := v.(*report.Stack); ok {
		return strings.Join(framesOf(renderer, stack), " < ")
	}
	return string(renderer.Append(nil, v, report.Style{}))
}

func (s *textSink) writeSpan(span *report.Span) {
	line := fmt.Sprintf("%s %s %d %s %.3f ms", span.End.Time.Add(-span.Duration).Format("15:04:05.000000"), span.End.Thread, span.End.TID, span.Name, 1000*span.Duration.Seconds())
	for _, field := range span.Details {
		line += " " + field.Name + "=" + detailText(&s.renderer, field.Value)
	}
	s.put([]byte(report.Printable(line) + "\n"))
}
