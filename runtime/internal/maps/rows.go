package maps

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"unsafe"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/values"
)

// A rowSet merges the rows of one map that have equal keys.
type rowSet struct {
	*plan.Map
	byKey map[string]*Row
	rows  []*Row
	// spare and spareBytes are allocated many rows at a time.
	spare      []Row
	spareBytes []byte
}

const maxRowsAtOnce = 1024

func newRowSet(m *plan.Map) *rowSet { return &rowSet{Map: m, byKey: map[string]*Row{}} }

// row returns the row with the key, which it adds if need be. It does not keep key.
func (s *rowSet) row(key []byte) *Row {
	row := s.byKey[string(key)]
	if row == nil {
		if len(s.spare) == 0 {
			n := min(len(s.rows)+1, maxRowsAtOnce)
			s.spare, s.spareBytes = make([]Row, n), make([]byte, n*len(key))
		}
		row, s.spare = &s.spare[0], s.spare[1:]
		row.key, s.spareBytes = s.spareBytes[:len(key):len(key)], s.spareBytes[len(key):]
		copy(row.key, key)
		// A row's key never changes, and a second copy of each would double a large map's cost.
		s.byKey[unsafe.String(unsafe.SliceData(row.key), len(key))] = row
		s.rows = append(s.rows, row)
	}
	return row
}

func (s *rowSet) has(key []byte) bool { return s.byKey[string(key)] != nil }

func (s *rowSet) deleteRows(chosen func(*Row) bool) {
	s.rows = slices.DeleteFunc(s.rows, func(row *Row) bool {
		if !chosen(row) {
			return false
		}
		delete(s.byKey, string(row.key))
		return true
	})
}

// addEntry merges one value of a kernel map, whose key had the given bucket in its tag.
func (s *rowSet) addEntry(row *Row, bucket uint32, value []byte) {
	word := func(offset uintptr) uint64 {
		if int(offset) >= len(value) {
			return 0
		}
		return binary.NativeEndian.Uint64(value[offset:])
	}
	var layout plan.Slot
	var turn uint64
	if s.Kind == plan.TimeSeries {
		turn = word(unsafe.Offsetof(layout.Turn))
		value = value[uintptr(turn%2)*unsafe.Sizeof(layout.Cells[0]):]
	}
	cell := Cell{word(unsafe.Offsetof(layout.Cells[0].Count)), word(unsafe.Offsetof(layout.Cells[0].Value)) ^ s.RankMask()}
	switch s.Kind {
	case plan.Plain:
		row.plain = bytes.Clone(value)
	case plan.Counter:
		row.Value += word(0)
	case plan.Hist, plan.LinearHist:
		s.addBucket(row, Bucket{uint64(bucket), Cell{Count: cell.Count}})
	case plan.TimeSeries:
		s.addBucket(row, Bucket{turn / 2, cell})
	default:
		s.merge(&row.Cell, cell)
	}
}

// addRow merges a row of another set.
func (s *rowSet) addRow(row, other *Row) {
	switch s.Kind {
	case plan.Plain:
		if other.plain != nil {
			row.plain = other.plain
		}
	case plan.Hist, plan.LinearHist, plan.TimeSeries:
		for _, bucket := range other.Buckets {
			s.addBucket(row, bucket)
		}
	default:
		s.merge(&row.Cell, other.Cell)
	}
}

func (s *rowSet) addBucket(row *Row, bucket Bucket) {
	if bucket.Count == 0 {
		return
	}
	row.Count += bucket.Count
	i, found := slices.BinarySearchFunc(row.Buckets, bucket.Index, func(b Bucket, index uint64) int {
		return cmp.Compare(b.Index, index)
	})
	if found {
		s.merge(&row.Buckets[i].Cell, bucket.Cell)
		return
	}
	row.Buckets = slices.Insert(row.Buckets, i, bucket)
	if s.Kind == plan.TimeSeries {
		latest := row.Buckets[len(row.Buckets)-1].Index
		for latest-row.Buckets[0].Index >= uint64(s.Value.Aggregation.Intervals) {
			row.Buckets = row.Buckets[1:]
		}
	}
}

func (s *rowSet) merge(into *Cell, cell Cell) {
	switch function := s.Function(); function {
	case types.Min, types.Max, types.TSeries:
		order := values.CompareWords(cell.Value, into.Value, s.Value.Signed)
		wins := function == types.Min && order < 0 || function == types.Max && order > 0 || function == types.TSeries
		if cell.Count > 0 && (wins || into.Count == 0) {
			into.Value = cell.Value
		}
	default:
		into.Value += cell.Value
	}
	into.Count += cell.Count
}
