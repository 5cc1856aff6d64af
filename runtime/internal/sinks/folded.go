package sinks

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sonde/runtime/internal/report"
)

// A foldedSink writes "root;...;leaf weight" for each distinct path, as each map is reported.
type foldedSink struct {
	Streams
	// maps counts those that have been declared and not dropped.
	maps int
}

func newFolded(streams Streams) Sink { return &foldedSink{Streams: streams} }

func (f *foldedSink) EndWindow() error { return nil }

func (f *foldedSink) Write(r report.Report) {
	switch r := r.(type) {
	case report.Declared:
		f.maps++
	case report.Dropped:
		f.maps--
	case *report.Map:
		f.writeMap(r)
	}
}

func (f *foldedSink) writeMap(m *report.Map) {
	weights := map[string]int64{}
	var line []byte
	samples := new(sampler).samples(m)
	quoteCollidingLabels(samples, func(name string) string { return string(appendFoldedName(nil, name)) })
	for _, s := range samples {
		line = line[:0]
		// The weights of different maps need not have the same unit.
		if f.maps > 1 {
			line = append(append(line, m.Name...), ';')
		}
		for name := range s.fromRoot {
			line = append(appendFoldedName(line, name), ';')
		}
		weights[string(line[:len(line)-1])] += s.weight
	}
	for _, path := range slices.Sorted(maps.Keys(weights)) {
		fmt.Fprintf(f.Results, "%s %d\n", path, weights[path])
	}
}

func appendFoldedName(dst []byte, name string) []byte {
	return report.AppendEscaped(dst, bytes.ReplaceAll([]byte(cmp.Or(name, "[empty]")), []byte(";"), []byte(":")), "")
}
