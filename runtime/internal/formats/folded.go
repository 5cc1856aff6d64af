package formats

import (
	"bytes"
	"cmp"
	"fmt"
	stdmaps "maps"
	"slices"

	"sonde/runtime/internal/maps"
	"sonde/runtime/internal/values"
)

// A foldedWriter writes "root;...;leaf weight" for each distinct path, as each map is printed.
type foldedWriter struct{ profileWriter }

func (w *foldedWriter) Map(table *maps.Table) {
	weights := map[string]int64{}
	var line []byte
	samples := w.samples(table)
	quoteCollidingLabels(samples, func(name string) string { return string(appendFoldedName(nil, name)) })
	for _, s := range samples {
		line = line[:0]
		// The weights of different maps need not have the same unit.
		if len(w.stackMaps) > 1 {
			line = append(append(line, table.Name...), ';')
		}
		for name := range s.fromRoot {
			line = append(appendFoldedName(line, name), ';')
		}
		weights[string(line[:len(line)-1])] += s.weight
	}
	for _, path := range slices.Sorted(stdmaps.Keys(weights)) {
		fmt.Fprintf(w.streams.Results, "%s %d\n", path, weights[path])
	}
	clear(w.locations)
}

func appendFoldedName(dst []byte, name string) []byte {
	return values.AppendEscaped(dst, bytes.ReplaceAll([]byte(cmp.Or(name, "[empty]")), []byte(";"), []byte(":")), "")
}
