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
	signed := m.Value.Signed && m.Kind != plan.Hist && m.Kind != plan.LinearHist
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
			if order[i].value = m.number(row); signed {
				order[i].value ^= 1 << 63
			}
		}
	}
	// That leaves nearly all in order, which the sort below only has to confirm.
	const manyRows = 1024
	if len(order) > manyRows {
		order = radixSort(order)
	}
	slices.SortFunc(order, func(a, b ranked) int {
		switch {
		case a.value != b.value:
			return cmp.Compare(a.value, b.value)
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

// radixSort orders rows by value and then by key, with a pass for each byte in which they differ.
func radixSort(order []ranked) []ranked {
	other := make([]ranked, len(order))
	for _, word := range []func(*ranked) uint64{func(r *ranked) uint64 { return r.key }, func(r *ranked) uint64 { return r.value }} {
		var differing uint64
		for i := range order {
			differing |= word(&order[i]) ^ word(&order[0])
		}
		for shift := 0; shift < 64; shift += 8 {
			if uint8(differing>>shift) == 0 {
				continue
			}
			var next [256]int
			for i := range order {
				next[uint8(word(&order[i])>>shift)]++
			}
			for digit, start := 0, 0; digit < len(next); digit++ {
				next[digit], start = start, start+next[digit]
			}
			for i := range order {
				place := &next[uint8(word(&order[i])>>shift)]
				other[*place] = order[i]
				*place++
			}
			order, other = other, order
		}
	}
	return order
}
