package maps

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/values"
)

// A row is one key and all that was stored under it.
type row struct {
	key string
	// plain is the value in a map of the kind Plain, or empty for zeros. Reports share it, and the key.
	plain string
	cell
	// buckets are those of a histogram or a time series that have samples, by rising index.
	buckets []bucket
}

// A cell is an aggregate of samples.
type cell struct {
	count uint64
	// value is the samples' total, extreme or last.
	value uint64
}

// A bucket is a range of a histogram or an interval of a time series, numbered as plan says.
type bucket struct {
	index uint64
	cell
}

// A rowSet merges the rows of one map that have equal keys.
type rowSet struct {
	*plan.Map
	byKey map[string]*row
	rows  []*row
	// spare and keys are allocated many rows at a time.
	spare []row
	keys  strings.Builder
}

const maxRowsAtOnce = 1024

func newRowSet(m *plan.Map) *rowSet { return &rowSet{Map: m, byKey: map[string]*row{}} }

// row returns the row with the key, which it adds if need be. It does not keep key.
func (s *rowSet) row(key []byte) *row {
	if known := s.byKey[string(key)]; known != nil {
		return known
	}
	return s.insert(string(key))
}

// keep is row for the key of another set's row.
func (s *rowSet) keep(key string) *row {
	if known := s.byKey[key]; known != nil {
		return known
	}
	return s.insert(key)
}

func (s *rowSet) insert(key string) *row {
	added := s.appendRow(key)
	s.byKey[key] = added
	return added
}

// lastRow is row for a key that will not be asked for again. Indexing is most of the cost of reading a large map.
func (s *rowSet) lastRow(key []byte) *row {
	if known := s.byKey[string(key)]; known != nil {
		return known
	}
	if s.keys.Cap()-s.keys.Len() < len(key) {
		s.keys = strings.Builder{}
		s.keys.Grow(min(len(s.rows)+1, maxRowsAtOnce) * len(key))
	}
	s.keys.Write(key)
	return s.appendRow(s.keys.String()[s.keys.Len()-len(key):])
}

func (s *rowSet) appendRow(key string) *row {
	if len(s.spare) == 0 {
		s.spare = make([]row, min(len(s.rows)+1, maxRowsAtOnce))
	}
	added := &s.spare[0]
	added.key, s.spare = key, s.spare[1:]
	s.rows = append(s.rows, added)
	return added
}

func (s *rowSet) has(key string) bool { return s.byKey[key] != nil }

func (s *rowSet) deleteRows(chosen func(*row) bool) {
	s.rows = slices.DeleteFunc(s.rows, func(row *row) bool {
		if !chosen(row) {
			return false
		}
		delete(s.byKey, row.key)
		return true
	})
}

// The places of the words of a plan.Cell, and of a plan.Slot, which starts with two of those.
const (
	countWord, valueWord = 0, 1
	cellWords            = 3
	turnWord             = 2 * cellWords
)

// addEntry merges one value of a kernel map, whose key had the given bucket in its tag.
func (s *rowSet) addEntry(row *row, index uint32, value []byte) {
	word := func(i int) uint64 {
		if i*wordSize >= len(value) {
			return 0
		}
		return binary.NativeEndian.Uint64(value[i*wordSize:])
	}
	var turn uint64
	if s.Kind == plan.TimeSeries {
		turn = word(turnWord)
		value = value[turn%2*cellWords*wordSize:]
	}
	stored := cell{word(countWord), word(valueWord) ^ s.RankMask()}
	switch s.Kind {
	case plan.Plain:
		row.plain = string(value)
	case plan.Counter:
		row.value += word(0)
	case plan.Hist, plan.LinearHist:
		s.addBucket(row, bucket{uint64(index), stored})
	case plan.TimeSeries:
		s.addBucket(row, bucket{turn / 2, stored})
	default:
		s.merge(&row.cell, stored)
	}
}

// addRow merges a row of another set.
func (s *rowSet) addRow(row, other *row) {
	switch s.Kind {
	case plan.Plain:
		if other.plain != "" {
			row.plain = other.plain
		}
	case plan.Hist, plan.LinearHist, plan.TimeSeries:
		for _, added := range other.buckets {
			s.addBucket(row, added)
		}
	default:
		s.merge(&row.cell, other.cell)
	}
}

func (s *rowSet) addBucket(row *row, added bucket) {
	if added.count == 0 {
		return
	}
	if row.count += added.count; s.Kind != plan.TimeSeries {
		row.value += added.value
	}
	i, found := slices.BinarySearchFunc(row.buckets, added.index, func(b bucket, index uint64) int {
		return cmp.Compare(b.index, index)
	})
	if found {
		s.merge(&row.buckets[i].cell, added.cell)
		return
	}
	row.buckets = slices.Insert(row.buckets, i, added)
	if s.Kind == plan.TimeSeries {
		latest := row.buckets[len(row.buckets)-1].index
		for latest-row.buckets[0].index >= uint64(s.Value.Aggregation.Intervals) {
			row.buckets = row.buckets[1:]
		}
	}
}

func (s *rowSet) merge(into *cell, other cell) {
	switch function := s.Function(); function {
	case types.Min, types.Max, types.TSeries:
		order := values.CompareWords(other.value, into.value, s.Value.Signed)
		wins := function == types.Min && order < 0 || function == types.Max && order > 0 || function == types.TSeries
		if other.count > 0 && (wins || into.count == 0) {
			into.value = other.value
		}
	default:
		into.value += other.value
	}
	into.count += other.count
}
