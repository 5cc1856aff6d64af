package formats

// The profile formats see a map as samples: call paths with weights. This file turns rows into
// samples, and sends everything else to the messages as text.

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/stacks"
	"sonde/runtime/internal/values"
	"sonde/usym/store"
)

// IsStackMap reports whether a map has a place in the profile formats.
func IsStackMap(m *plan.Map) bool {
	return maps.IsNumeric(m) && slices.ContainsFunc(values.Symbolics(m.Key), func(s values.Symbolic) bool { return values.IsStack(s.Type) })
}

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
	functions []store.Inline
}

// A site is what makes two frames the same.
type site struct {
	kind          frameKind
	file, buildID string
	// address is an offset in the file, or the address of code that is not in a user file.
	address uint64
	symbol  string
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
		if !yield(l.text, otherFrame) {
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

// A profileWriter is the part that the profile formats have in common.
type profileWriter struct {
	*textWriter
	streams   Streams
	stackMaps []*plan.Map
	locations map[site]*location
}

func newProfileWriter(streams Streams, renderer *values.Renderer) profileWriter {
	aside := Streams{Results: bufio.NewWriter(streams.Messages), Messages: streams.Messages}
	return profileWriter{textWriter: &textWriter{Streams: aside, renderer: renderer}, streams: streams, locations: map[site]*location{}}
}

func (w *profileWriter) Ending() {}

func (w *profileWriter) Declare(declared []*plan.Map) {
	for _, m := range declared {
		if IsStackMap(m) {
			w.stackMaps = append(w.stackMaps, m)
		}
	}
}

func (w *profileWriter) Forget(m *plan.Map) {
	w.stackMaps = slices.DeleteFunc(w.stackMaps, func(declared *plan.Map) bool { return declared == m })
}

func (w *profileWriter) Text(action plan.Action, text []byte) {
	w.textWriter.Text(action, text)
	w.Results.Flush()
}

func (w *profileWriter) Value(v values.Value) {
	w.textWriter.Value(v)
	w.Results.Flush()
}

// samples returns the rows of a stack map that have a weight. It prints any other map aside.
func (w *profileWriter) samples(table *maps.Table) []*sample {
	if !IsStackMap(table.Map) {
		w.Map(table)
		w.Results.Flush()
		return nil
	}
	w.reportOmitted(table)
	defer w.renderer.SetTerminal(false)()
	var samples []*sample
	for _, row := range table.Rows {
		s := &sample{weight: int64(table.Number(row))}
		if s.weight == 0 {
			continue
		}
		var user []*location
		w.addKey(s, &user, table.KeyOf(row), table.KeyNames)
		if s.locations = append(s.locations, user...); len(s.locations) == 0 {
			s.locations = append(s.locations, w.note("[no stack]"))
		}
		samples = append(samples, s)
	}
	return samples
}

// addKey gives a sample the labels and kernel frames of a key or its member, and gathers its user frames.
// names has one for the key, or one for each of its members, or none.
func (w *profileWriter) addKey(s *sample, user *[]*location, key values.Value, names []string) {
	switch key.Type.Kind {
	case types.Tuple, types.Record:
		fields := key.Type.Fields()
		for i, field := range fields {
			if field.Name == "" && len(names) == len(fields) {
				field.Name = names[i]
			}
			w.addKey(s, user, key.Member(i), []string{field.Name})
		}
	case types.KStack:
		s.locations = w.appendLocations(s.locations, key)
	case types.UStack:
		*user = w.appendLocations(*user, key)
	default:
		name := cmp.Or(names...)
		if name == "" {
			name = fmt.Sprint("key", len(s.labels)+1)
		}
		s.labels = append(s.labels, label{name, string(w.renderer.AppendKey(nil, key, false)), string(w.renderer.AppendKey(nil, key, true))})
	}
}

func (w *profileWriter) appendLocations(locations []*location, v values.Value) []*location {
	stack := w.renderer.Resolve(v)
	locations = slices.Grow(locations, len(stack.Frames)+1)
	for i := range stack.Frames {
		locations = append(locations, w.locate(&stack.Frames[i]))
	}
	if stack.Truncated != "" {
		locations = append(locations, w.note(values.TruncationLine(stack)))
	}
	return locations
}

func (w *profileWriter) locate(frame *stacks.Frame) *location {
	at := site{nativeFrame, frame.File, frame.BuildID, frame.FileOffset, frame.Symbol}
	switch {
	case frame.Kernel:
		at.kind, at.address = kernelFrame, frame.Address
	case frame.Interpreted:
		at.kind, at.symbol = interpretedFrame, fmt.Sprint(frame.Symbol, frame.Source)
	case frame.Generated:
		at.kind, at.address = interpretedFrame, frame.Address
	}
	if known := w.locations[at]; known != nil {
		return known
	}
	return w.add(at, append(slices.Clone(frame.Inlined), store.Inline{Function: values.FunctionName(frame), Source: frame.Source}))
}

func (w *profileWriter) note(text string) *location {
	at := site{kind: otherFrame, symbol: text}
	if known := w.locations[at]; known != nil {
		return known
	}
	return w.add(at, []store.Inline{{Function: text}})
}

func (w *profileWriter) add(at site, functions []store.Inline) *location {
	w.locations[at] = &location{at, uint32(len(w.locations) + 1), functions}
	return w.locations[at]
}

// A collector is the writer of a format that is one document, written at the end.
//
// A map may be printed many times. A print replaces the one before, which counted the same
// events, unless the map was cleared in between: then they add up.
type collector struct {
	profileWriter
	write func(io.Writer, []*mapProfile) error
	byMap map[*plan.Map]*mapProfile
}

// A mapProfile is all that one map has contributed.
type mapProfile struct {
	name    string
	samples []*sample
	byPath  map[string]*sample
	// latest has the samples of the last print, until the map is cleared.
	latest []*sample
}

func newCollector(streams Streams, renderer *values.Renderer, write func(io.Writer, []*mapProfile) error) *collector {
	return &collector{newProfileWriter(streams, renderer), write, map[*plan.Map]*mapProfile{}}
}

func (c *collector) of(m *plan.Map) *mapProfile {
	if c.byMap[m] == nil {
		c.byMap[m] = &mapProfile{name: m.Name, byPath: map[string]*sample{}}
	}
	return c.byMap[m]
}

func (c *collector) Map(table *maps.Table) {
	// A map that is cleared a while after its last print is empty at the end, and so is one
	// that is emptied key by key. Neither takes that print back.
	if samples := c.samples(table); len(samples) > 0 {
		c.of(table.Map).latest = samples
	}
}

func (c *collector) Cleared(m *plan.Map) {
	p := c.of(m)
	var key []byte
	for _, s := range p.latest {
		key = key[:0]
		for _, l := range s.labels {
			key = append(binary.AppendUvarint(key, uint64(len(l.quoted))), l.quoted...)
		}
		for _, l := range s.locations {
			key = binary.AppendUvarint(key, uint64(l.id))
		}
		if same := p.byPath[string(key)]; same != nil {
			same.weight += s.weight
		} else {
			p.byPath[string(key)], p.samples = s, append(p.samples, s)
		}
	}
	p.latest = nil
}

func (c *collector) Forget(m *plan.Map) {
	if c.Cleared(m); len(c.of(m).samples) == 0 {
		c.profileWriter.Forget(m)
	}
}

func (c *collector) Close() error {
	var profiles []*mapProfile
	for _, m := range c.stackMaps {
		c.Cleared(m)
		quoteCollidingLabels(c.of(m).samples, values.Printable)
		profiles = append(profiles, c.of(m))
	}
	return c.write(c.streams.Results, profiles)
}
