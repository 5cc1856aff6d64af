package sinks

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"sonde/runtime/internal/report"
)

// A pprofBuilder gives each location, function and mapping one entry in a profile.
type pprofBuilder struct {
	profile   profile.Profile
	locations map[*location]*profile.Location
	functions map[[2]string]*profile.Function
	mappings  map[[2]string]*profile.Mapping
}

// WritePprof writes some maps as one profile.
func WritePprof(out io.Writer, maps []*report.Map) error { return writeDocument(out, maps, writePprof) }

// writePprof writes one profile, with a sample type for each map.
func writePprof(out io.Writer, profiles []*mapProfile) error {
	b := &pprofBuilder{
		locations: map[*location]*profile.Location{},
		functions: map[[2]string]*profile.Function{},
		mappings:  map[[2]string]*profile.Mapping{},
	}
	p := &b.profile
	setTimes(p, profiles)
	for i, m := range profiles {
		name := sampleType(m.Schema)
		p.SampleType = append(p.SampleType, &profile.ValueType{Type: name, Unit: m.Unit})
		p.DefaultSampleType = cmp.Or(p.DefaultSampleType, name)
		for _, s := range m.samples {
			entry := b.sample(s)
			entry.Value = make([]int64, len(profiles))
			entry.Value[i] = s.weight
			p.Sample = append(p.Sample, entry)
		}
	}
	// pprof takes the first mapping for the program.
	if main := slices.IndexFunc(p.Mapping, isProgram); main > 0 {
		p.Mapping[0], p.Mapping[main] = p.Mapping[main], p.Mapping[0]
	}
	return p.Write(out)
}

// setTimes takes the period from the first map, which has the default type of sample.
func setTimes(p *profile.Profile, profiles []*mapProfile) {
	from, to := time.Now(), time.Time{}
	for _, m := range profiles {
		if !m.from.IsZero() && m.from.Before(from) {
			from = m.from
		}
		if m.to.After(to) {
			to = m.to
		}
	}
	p.TimeNanos, p.DurationNanos = from.UnixNano(), max(to.Sub(from), 0).Nanoseconds()
	if len(profiles) > 0 {
		p.PeriodType = &profile.ValueType{}
		p.PeriodType.Type, p.PeriodType.Unit, p.Period = periodOf(profiles[0].Schema)
	}
}

func sampleType(m *report.Schema) string { return cmp.Or(strings.TrimPrefix(m.Name, "@"), "samples") }

// periodOf returns what one sample stands for. Without a timer, that is one of the map's own units.
func periodOf(m *report.Schema) (kind, unit string, period int64) {
	if m.Period > 0 {
		return "cpu", "nanoseconds", m.Period.Nanoseconds()
	}
	return sampleType(m), m.Unit, 1
}

func isProgram(m *profile.Mapping) bool {
	return strings.HasPrefix(m.File, "/") && !strings.Contains(m.File, ".so")
}

func (b *pprofBuilder) sample(s *sample) *profile.Sample {
	entry := &profile.Sample{Label: map[string][]string{}, Location: make([]*profile.Location, len(s.locations))}
	for _, l := range s.labels {
		if !l.isAbsent() {
			entry.Label[l.name] = append(entry.Label[l.name], report.Printable(l.text))
		}
	}
	for i, l := range s.locations {
		entry.Location[i] = b.location(l)
	}
	return entry
}

func (b *pprofBuilder) location(l *location) *profile.Location {
	if known := b.locations[l]; known != nil {
		return known
	}
	entry := &profile.Location{ID: uint64(len(b.locations) + 1), Address: l.address, Mapping: b.mapping(l)}
	for _, f := range l.functions {
		entry.Line = append(entry.Line, profile.Line{Function: b.function(f), Line: int64(f.Number)})
		if m := entry.Mapping; m != nil && f.File != "" {
			m.HasFilenames, m.HasLineNumbers, m.HasInlineFrames = true, true, true
		}
	}
	b.locations[l], b.profile.Location = entry, append(b.profile.Location, entry)
	return entry
}

// mapping maps a file whole at address zero, since a location's address is its offset there.
func (b *pprofBuilder) mapping(l *location) *profile.Mapping {
	key := [2]string{l.file(), l.mapping.BuildID}
	if key[0] != "" && b.mappings[key] == nil {
		b.mappings[key] = &profile.Mapping{
			ID: uint64(len(b.mappings) + 1), Limit: math.MaxUint64, File: report.Printable(key[0]), BuildID: l.mapping.BuildID, HasFunctions: true,
		}
		b.profile.Mapping = append(b.profile.Mapping, b.mappings[key])
	}
	return b.mappings[key]
}

func (b *pprofBuilder) function(f report.Line) *profile.Function {
	key := [2]string{f.Function, f.File}
	if b.functions[key] == nil {
		// Without a SystemName, pprof leaves the name as it is.
		b.functions[key] = &profile.Function{ID: uint64(len(b.functions) + 1), Name: report.Printable(f.Function), Filename: report.Printable(f.File)}
		b.profile.Function = append(b.profile.Function, b.functions[key])
	}
	return b.functions[key]
}
