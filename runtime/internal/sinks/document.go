package sinks

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"slices"
	"time"

	"sonde/runtime/internal/report"
)

// A documentSink is that of a format which holds the stack maps of a window in one document.
// It adds up the reports of each map, except that one replaces the last if it includes that.
type documentSink struct {
	Streams
	sampler
	write    func(io.Writer, []*mapProfile) error
	profiles []*mapProfile
	// lost counts the events and updates that the window has been told of.
	lost uint64
}

// A mapProfile is all that one map has contributed.
type mapProfile struct {
	*report.Schema
	dropped bool
	samples []*sample
	byPath  map[string]*sample
	// latest has the samples of the last report, which a later one with the same start replaces.
	latest []*sample
	start  time.Time
	// from and to are the times that all its reports lie between.
	from, to time.Time
	// These are for the reader of a document.
	subject string
	lost    uint64
	omitted int
}

// document makes a format of the function that writes it.
func document(write func(io.Writer, []*mapProfile) error) func(Streams) Sink {
	return func(streams Streams) Sink { return &documentSink{Streams: streams, write: write} }
}

// writeDocument writes one that has just these stack maps.
func writeDocument(out io.Writer, maps []*report.Map, write func(io.Writer, []*mapProfile) error) error {
	sink := &documentSink{Streams: Streams{Results: bufio.NewWriter(out)}, write: write}
	for _, m := range maps {
		sink.Write(m)
	}
	return cmp.Or(sink.EndWindow(), sink.Results.Flush())
}

func (s *documentSink) Write(r report.Report) {
	switch r := r.(type) {
	case report.Declared:
		s.profileOf(r.Schema)
	case report.Dropped:
		s.profileOf(r.Schema).dropped = true
	case report.Lost:
		s.lost += r.Events
	case *report.Notice:
		s.lost += r.Lost
	case *report.Map:
		p := s.profileOf(r.Schema)
		p.omitted, p.lost = r.Omitted, r.Refused
		if p.to = r.End; p.from.IsZero() {
			p.from = r.Start
		}
		// A map that is emptied key by key does not take its last report back.
		if samples := s.samples(r); len(samples) > 0 {
			if !r.Start.Equal(p.start) {
				p.addLatest()
			}
			p.latest, p.start = samples, r.Start
		}
	}
}

func (s *documentSink) profileOf(schema *report.Schema) *mapProfile {
	if i := slices.IndexFunc(s.profiles, func(p *mapProfile) bool { return p.Schema == schema }); i >= 0 {
		return s.profiles[i]
	}
	s.profiles = append(s.profiles, &mapProfile{Schema: schema, byPath: map[string]*sample{}})
	return s.profiles[len(s.profiles)-1]
}

func (p *mapProfile) addLatest() {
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

func (s *documentSink) EndWindow() error {
	ended := s.profiles
	s.profiles, s.locations = nil, nil
	var shown []*mapProfile
	for _, p := range ended {
		p.subject, p.lost = s.Subject, p.lost+s.lost
		p.addLatest()
		quoteCollidingLabels(p.samples, report.Printable)
		if !p.dropped {
			s.profileOf(p.Schema)
		}
		if !p.dropped || len(p.samples) > 0 {
			shown = append(shown, p)
		}
	}
	s.lost = 0
	return s.write(s.Results, shown)
}
