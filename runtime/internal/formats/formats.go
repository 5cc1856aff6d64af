// Package formats writes what a run produces as text, JSON, folded stacks, a pprof profile
// or a flame graph.
package formats

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"sonde/codegen/plan"
	"sonde/lang/diag"
	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/values"
)

// A Name is a format, spelt as for -f. The zero Name means Text.
type Name string

// The formats.
const (
	Text       Name = "text"
	JSON       Name = "json"
	Folded     Name = "folded"
	Pprof      Name = "pprof"
	FlameGraph Name = "flamegraph"
)

// Names lists the formats.
func Names() []string {
	return []string{string(Text), string(JSON), string(Folded), string(Pprof), string(FlameGraph)}
}

// Parse returns the format with the given name.
func Parse(name string) (Name, error) {
	if !slices.Contains(Names(), name) {
		return "", fmt.Errorf("invalid output format %q: use %s", name, strings.Join(Names(), ", "))
	}
	return Name(name), nil
}

// ForFile returns the format that a file's name implies, or else Text.
func ForFile(path string) (Name, error) {
	ends := func(suffix string) bool { return strings.HasSuffix(strings.ToLower(path), suffix) }
	switch {
	case ends(".json"):
		return JSON, nil
	case ends(".folded"):
		return Folded, nil
	case ends(".pb.gz"), ends(".pprof"):
		return Pprof, nil
	case ends(".html"):
		return FlameGraph, nil
	case ends(".svg"):
		return "", fmt.Errorf("%s: sonde writes no SVG. Its formats are flamegraph (.html), folded (.folded, which flamegraph.pl turns into SVG), "+
			"pprof (.pprof or .pb.gz), json (.json) and text", path)
	}
	return Text, nil
}

// IsProfile reports whether the format holds stacks and nothing else. All other output,
// that of a child process too, then belongs on stderr.
func (n Name) IsProfile() bool { return n == Folded || n == Pprof || n == FlameGraph }

// A Writer puts a run's output in one format. Write errors stay in its Streams.
type Writer interface {
	// Declare comes before anything else about the maps.
	Declare(declared []*plan.Map)
	// Forget takes a declaration back. What has been printed of the map stays.
	Forget(m *plan.Map)
	// Text takes the finished text of Printf, Time, Cat, Join or System.
	Text(action plan.Action, text []byte)
	Value(v values.Value)
	Map(table *maps.Table)
	// Cleared says that the map's next print shares no sample with its last one.
	Cleared(m *plan.Map)
	Notice(n *Notice)
	Attached(probes int)
	Lost(events uint64)
	// Ending comes before the maps that are printed as the run ends.
	Ending()
	// Close writes whatever the format has held back.
	Close() error
}

// Streams are where a Writer writes.
type Streams struct {
	Results *bufio.Writer
	// Messages takes everything but results. It is not buffered.
	Messages io.Writer
}

// put writes results. An error stays in Results, for whoever flushes it.
func (s Streams) put(text []byte) { _, _ = s.Results.Write(text) }

// Messagef writes a line that is not a result, after all results so far.
func (s Streams) Messagef(format string, args ...any) {
	s.Results.Flush()
	fmt.Fprintf(s.Messages, format+"\n", args...)
}

// New returns a writer of the named format.
func New(name Name, streams Streams, renderer *values.Renderer) Writer {
	switch name {
	case JSON:
		return &jsonWriter{Streams: streams, renderer: renderer}
	case Folded:
		return &foldedWriter{profileWriter: newProfileWriter(streams, renderer)}
	case Pprof:
		return newCollector(streams, renderer, writePprof)
	case FlameGraph:
		return newCollector(streams, renderer, writeFlameGraph)
	}
	return &textWriter{Streams: streams, renderer: renderer}
}

// A Notice is a message about one place in the script.
type Notice struct {
	// Action is Errorf, Warnf or Fault.
	Action  plan.Action
	Span    diag.Span
	Message string
	// Helper names the kernel's helper that failed, if one did, and Code is its result.
	Helper string
	Code   int64
	// Lost is the number of updates or runs that the fault cost, if it is known to cost any.
	Lost uint64
	// Times is how often the fault occurred, if Message says that, and Hint is the remedy.
	Times uint64
	Hint  string
}
