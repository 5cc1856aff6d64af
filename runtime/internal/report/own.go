package report

import "time"

// NewOwn returns an empty map for one of sonde's own metrics. It is a counter if it adds, and otherwise a gauge.
func NewOwn(name, help string, adds bool, labels ...string) *Map {
	schema := &Schema{Name: name, Help: help, Adds: adds, Unit: "count"}
	for _, label := range labels {
		schema.Keys = append(schema.Keys, Key{Name: label})
	}
	return &Map{Schema: schema, End: time.Now()}
}

// AddRow adds to such a map, and returns it.
func (m *Map) AddRow(value uint64, labels ...string) *Map {
	var key Tuple
	for _, label := range labels {
		key = append(key, String{Text: label})
	}
	m.Rows = append(m.Rows, Row{key, Uint(value)})
	return m
}
