package sinks

// The StacksOnly formats see a map as samples: call paths with weights.

import (
	"cmp"
	"slices"

	"sonde/runtime/internal/report"
)

// A frameKind is what a flame graph colours by.
type frameKind string

const (
	kernelFrame      frameKind = "kernel"
	nativeFrame      frameKind = "native"
	interpretedFrame frameKind = "interpreted"
	// otherFrame is no function: a key beside the stack, or a note.
	otherFrame frameKind = "other"
)

// A location is one frame of a stack. All samples that pass through it share it.
type location struct {
	site
	// id counts from 1.
	id uint32
	// functions has those that were inlined here, innermost first, and then the frame's own.
	functions []report.Line
}

// file names the location's mapping as perf does, or is empty.
func (l *location) file() string {
	if l.kind == kernelFrame {
		return "[" + cmp.Or(l.mapping.Path, "kernel.kallsyms") + "]"
	}
	return l.mapping.Path
}

// A site is what makes two frames the same.
type site struct {
	kind    frameKind
	mapping report.Mapping
	// address is an offset in the file, or the address of code that is not in a user file.
	address uint64
	// line has a place in the source only if the frame has no address.
	line report.Line
}

// A label is a key of a map beside its stacks.
type label struct {
	name, text string
	// quoted is the text for when another label has the same.
	quoted string
}

// A sample is a row of a map.
type sample struct {
	labels []label
	// locations are innermost first, the kernel's before the user's.
	locations []*location
	weight    int64
}

// fromRoot yields the name and kind of each box of a sample, from the outermost.
func (s *sample) fromRoot(yield func(name string, kind frameKind) bool) {
	for _, l := range s.labels {
		if !l.isAbsent() && !yield(l.text, otherFrame) {
			return
		}
	}
	for _, l := range slices.Backward(s.locations) {
		for _, function := range slices.Backward(l.functions) {
			if !yield(function.Function, l.kind) {
				return
			}
		}
	}
}

// A sampler turns rows into samples. Its zero value is ready.
type sampler struct {
	renderer  report.Renderer
	locations map[site]*location
}

// samples returns the rows of a stack map that have a weight.
func (s *sampler) samples(m *report.Map) (samples []*sample) {
	var parts []report.Value
	for _, row := range m.Rows {
		if weight := weightOf(row.Value); weight != 0 {
			parts = report.AppendParts(parts[:0], row.Key)
			samples = append(samples, &sample{s.labels(m.Keys, parts), s.path(m.Keys, parts), weight})
		}
	}
	return samples
}

func weightOf(number report.Value) int64 {
	if unsigned, ok := number.(report.Uint); ok {
		return int64(unsigned)
	}
	return int64(number.(report.Int))
}

func (s *sampler) labels(keys []report.Key, parts []report.Value) (labels []label) {
	for i, key := range keys {
		if key.Kind == report.LabelKey {
			text, quoted := s.renderer.Append(nil, parts[i], report.Style{}), s.renderer.Append(nil, parts[i], report.Style{Quoted: true})
			labels = append(labels, label{key.Name, string(text), string(quoted)})
		}
	}
	return labels
}

func (s *sampler) path(keys []report.Key, parts []report.Value) (path []*location) {
	for _, kind := range [...]report.KeyKind{report.KernelStackKey, report.UserStackKey} {
		for i, key := range keys {
			if key.Kind == kind {
				path = s.appendStack(path, parts[i].(*report.Stack))
			}
		}
	}
	if len(path) == 0 {
		return []*location{s.note("[no stack]")}
	}
	return path
}

func (s *sampler) appendStack(path []*location, stack *report.Stack) []*location {
	path = slices.Grow(path, len(stack.Frames)+1)
	for _, frame := range stack.Frames {
		path = append(path, s.locate(frame))
	}
	if stack.Truncated != "" {
		path = append(path, s.note(stack.TruncationNote()))
	}
	return path
}

func (s *sampler) locate(frame *report.Frame) *location {
	at := site{nativeFrame, frame.Mapping, frame.FileOffset, report.Line{Function: frame.Function}}
	switch frame.Kind {
	case report.Kernel:
		at.kind, at.address = kernelFrame, frame.Address
	case report.Interpreted:
		at.kind, at.line = interpretedFrame, frame.Line
	case report.Generated:
		at.kind, at.address = interpretedFrame, frame.Address
	}
	if known := s.locations[at]; known != nil {
		return known
	}
	return s.add(at, append(slices.Clone(frame.Inlined), report.Line{Function: frame.Name(), File: frame.File, Number: frame.Number}))
}

func (s *sampler) note(text string) *location {
	at := site{kind: otherFrame, line: report.Line{Function: text}}
	if known := s.locations[at]; known != nil {
		return known
	}
	return s.add(at, []report.Line{at.line})
}

func (s *sampler) add(at site, functions []report.Line) *location {
	if s.locations == nil {
		s.locations = map[site]*location{}
	}
	s.locations[at] = &location{at, uint32(len(s.locations) + 1), functions}
	return s.locations[at]
}
