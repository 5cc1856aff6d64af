// Package sinks writes reports in the formats of -f. A format is one file, and one line in the list below.
package sinks

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"sonde/runtime/internal/report"
)

var formats = []*Format{
	{Name: "text", open: newText},
	{Name: "json", Extensions: []string{".json"}, Records: true, open: newJSON},
	{Name: "timeline", Extensions: []string{".trace"}, Timeline: true, Document: true, open: newTimeline},
	{Name: "folded", Extensions: []string{".folded"}, StacksOnly: true, open: newFolded},
	{Name: "pprof", Extensions: []string{".pb.gz", ".pprof"}, StacksOnly: true, Document: true, Binary: true, SourceLines: true, open: document(writePprof)},
	{Name: "flamegraph", Extensions: []string{".html"}, StacksOnly: true, Document: true, open: document(writeFlameGraph)},
}

// Default is the format of a run that asks for no other.
var Default = formats[0]

// A Format is a kind of sink, and all that the rest of sonde may know about it.
type Format struct {
	// Name is spelt as for -f.
	Name string
	// Extensions are those of the files that imply the format.
	Extensions []string
	// StacksOnly formats take only stack maps. All other output, that of a child process too, belongs on stderr.
	StacksOnly bool
	// Timeline formats take only events, each with its report.Origin. All other output belongs on stderr too.
	Timeline bool
	// Records formats are a stream of JSON records. They have escapes of their own, and no room for other text.
	Records bool
	// Document formats hold one window, so a file has no room for a second.
	Document bool
	// Binary formats are kept from terminals.
	Binary bool
	// SourceLines formats get the files and lines of frames even without show_debug_info.
	SourceLines bool

	open func(Streams) Sink
}

// A Sink puts reports in one format. It is for one goroutine at a time.
type Sink interface {
	// Write takes the next report. An error stays in the sink's Streams.
	Write(report.Report)
	// EndWindow writes, as a whole document, what the format has held back since the last call. The sink can then go on.
	EndWindow() error
}

// Streams are where a Sink writes.
type Streams struct {
	Results *bufio.Writer
	// Messages takes everything but results. It is not buffered.
	Messages io.Writer
	// Terminal is set if Results goes to one, and MessagesTerminal if Messages does.
	Terminal, MessagesTerminal bool
	// Subject says what the run traces, for a format that shows it.
	Subject string
}

// put writes results. An error stays in Results, for whoever flushes it.
func (s Streams) put(text []byte) { _, _ = s.Results.Write(text) }

// Messagef writes a line that is not a result, after all results so far.
func (s Streams) Messagef(format string, args ...any) {
	s.Results.Flush()
	fmt.Fprintf(s.Messages, format+"\n", args...)
}

// Open returns a new sink.
func (f *Format) Open(streams Streams) Sink {
	if f.StacksOnly {
		return newStackFilter(f.open(streams), streams)
	}
	return f.open(streams)
}

// IsText reports whether the format has the text of events and values as it is, so that any other may come between.
func (f *Format) IsText() bool { return !f.IsExclusive() && !f.Records }

// IsExclusive reports whether the results have no room for anything else, such as the output of a child process.
func (f *Format) IsExclusive() bool { return f.StacksOnly || f.Timeline }

// Names lists the formats.
func Names() (names []string) {
	for _, f := range formats {
		names = append(names, f.Name)
	}
	return names
}

// Named returns the format with the given name.
func Named(name string) (*Format, error) {
	if i := slices.Index(Names(), name); i >= 0 {
		return formats[i], nil
	}
	return nil, fmt.Errorf("invalid output format %q: use %s", name, strings.Join(Names(), ", "))
}

// ForFile returns the format that a file's name implies, or else the Default.
func ForFile(path string) (*Format, error) {
	ends := func(extension string) bool { return strings.HasSuffix(strings.ToLower(path), extension) }
	for _, f := range formats {
		if slices.ContainsFunc(f.Extensions, ends) {
			return f, nil
		}
	}
	if ends(".svg") {
		return nil, fmt.Errorf("%s: sonde writes no SVG. Its formats are flamegraph (.html), folded (.folded, which flamegraph.pl turns into SVG), "+
			"pprof (.pprof or .pb.gz), timeline (.trace), json (.json) and text", path)
	}
	return Default, nil
}
