package values

// A string may stand in for the name of a cgroup: see plan.CgroupName. It is replaced in the bytes,
// before anything reads them, so all that follows sees an ordinary string.

import (
	"sonde/codegen/plan"
	"sonde/lang/types"
)

// CgroupNames knows the stand-ins. Each method takes all of a string's bytes.
type CgroupNames interface {
	// StandsFor returns 0 for any other string.
	StandsFor(text []byte) (cgroup uint64)
	Replace(text []byte)
}

// A Span is the place of a string within a larger value's bytes.
type Span struct{ Start, End int }

// StandInSpans lists the places that may have a stand-in, in a value at some offset. The type may be nil.
func StandInSpans(t *types.Type, offset int) (spans []Span) {
	switch {
	case t == nil:
	case t.Kind == types.String && t.Size >= plan.StandInSize:
		spans = []Span{{offset, offset + t.Size}}
	case t.Kind == types.Tuple || t.Kind == types.Record:
		for _, field := range t.Fields() {
			spans = append(spans, StandInSpans(field.Type, offset+field.Offset)...)
		}
	}
	return spans
}

// ReplaceStandIns returns data itself if it has none. Otherwise it returns a copy with the names, and the last one's cgroup.
func (d *Decoder) ReplaceStandIns(data []byte, spans []Span) (replaced []byte, cgroup uint64) {
	if d.Cgroups == nil {
		return data, 0
	}
	for _, s := range spans {
		if id := d.Cgroups.StandsFor(data[s.Start:s.End]); id != 0 {
			data, cgroup = append([]byte(nil), data...), id
			d.Cgroups.Replace(data[s.Start:s.End])
		}
	}
	return data, cgroup
}
