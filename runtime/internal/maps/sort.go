package maps

import (
	"cmp"
	"encoding/binary"
	"slices"

	"sonde/codegen/plan"
	"sonde/lang/types"
	"sonde/runtime/internal/values"
)

// A ranked row has the start of what orders it. These lie side by side, which spares nearly
// every comparison a cache miss on the rows.
type ranked struct {
	value, key, moreKey uint64
	row                 *row
}

// sort puts rows in bpftrace's order, or in that of their keys alone. If they have named keys, the ranks of those stand for them.
func (m *Map) sort(rows []*row, named map[*row]namedKey, byKey bool) {
	if m.Key == nil {
		return
	}
	byValue := !byKey && m.Kind != plan.TimeSeries && (m.Kind != plan.Plain || m.Value.Kind == types.Int)
	order := make([]ranked, len(rows))
	var prefix, left, right []byte
	keyOf := func(buffer *[]byte, row *row) values.Value {
		*buffer = append((*buffer)[:0], row.key...)
		return values.Of(m.Key, *buffer)
	}
	for i, row := range rows {
		if prefix = append(prefix[:0], named[row].rank...); named == nil {
			prefix, _ = values.AppendSortKey(prefix, keyOf(&left, row))
		}
		prefix = append(prefix, make([]byte, 16)...)
		order[i] = ranked{key: binary.BigEndian.Uint64(prefix), moreKey: binary.BigEndian.Uint64(prefix[8:]), row: row}
		if byValue {
			order[i].value = m.number(row)
		}
	}
	signed := m.Value.Signed && m.Kind != plan.Hist && m.Kind != plan.LinearHist
	slices.SortFunc(order, func(a, b ranked) int {
		switch {
		case a.value != b.value:
			return values.CompareWords(a.value, b.value, signed)
		case a.key != b.key:
			return cmp.Compare(a.key, b.key)
		case a.moreKey != b.moreKey:
			return cmp.Compare(a.moreKey, b.moreKey)
		case named != nil:
			return cmp.Compare(named[a.row].rank, named[b.row].rank)
		}
		return values.Compare(keyOf(&left, a.row), keyOf(&right, b.row))
	})
	for i := range order {
		rows[i] = order[i].row
	}
}
