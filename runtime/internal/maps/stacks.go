package maps

import (
	"encoding/binary"
	"slices"

	"sonde/codegen/plan"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/values"
)

// makeFinal replaces each provisional identity in a key.
func (m *Map) makeFinal(key []byte) []byte {
	for _, s := range m.symbolics {
		binary.NativeEndian.PutUint64(key[s.Offset:], m.decoder.Final(s.In(key)))
	}
	return key
}

// valueKey is equal for the keys that are reported as one.
func (m *Map) valueKey(key string) string {
	value := []byte(key)
	for _, s := range m.symbolics {
		binary.NativeEndian.PutUint64(value[s.Offset:], m.decoder.Digest(s.In(value)).Value)
	}
	return string(value)
}

// A namedKey is a key that has stacks or symbols. It is kept from the merge on, since a large map's would not all stay cached.
type namedKey struct {
	value report.Value
	// rank is the key with their ranks in their place.
	rank string
}

// mergeEqualStacks merges the rows whose stacks and symbols have equal values. Plain values cannot be merged, so
// they stay apart. But a provisional key is only ever assigned a constant, so its row gives way to any of its stack.
func (m *Map) mergeEqualStacks(set *rowSet) (rows []*row, keys map[*row]namedKey) {
	if len(m.symbolics) == 0 {
		return set.rows, nil
	}
	if m.decoder.ForProfile { // which should have all the lines that are known by now
		m.decoder.ForgetNames()
	}
	merged, keys := map[string]*row{}, map[*row]namedKey{}
	var key, value, rank []byte
	if m.Kind == plan.Plain {
		for _, row := range set.rows {
			if key = append(key[:0], row.key...); !hasProvisional(m.symbolics, key) {
				merged[string(m.makeFinal(key))] = row
			}
		}
	}
	return slices.DeleteFunc(set.rows, func(row *row) bool {
		key, value, rank = append(key[:0], row.key...), append(value[:0], row.key...), append(rank[:0], row.key...)
		if m.decoder.IsDropped(m.symbolics, key) {
			return true
		}
		for _, s := range m.symbolics {
			digest := m.decoder.Digest(s.In(key))
			binary.NativeEndian.PutUint64(value[s.Offset:], digest.Value)
			binary.NativeEndian.PutUint64(rank[s.Offset:], digest.Rank)
		}
		keys[row] = namedKey{m.decoder.Decode(values.Of(m.Key, key)), string(rank)}
		mergedBy := value
		if m.Kind == plan.Plain {
			if !hasProvisional(m.symbolics, key) {
				return false
			}
			mergedBy = m.makeFinal(key)
		}
		first := merged[string(mergedBy)]
		if first == nil {
			merged[string(mergedBy)] = row
			return false
		}
		if m.Kind != plan.Plain || first.plain == "" {
			set.addRow(first, row)
		}
		delete(keys, row)
		return true
	}), keys
}

func eachIdentity(symbolics []values.Symbolic, data []byte, visit func(identity uint64)) {
	for _, s := range symbolics {
		visit(s.In(data).Word())
	}
}

// eachIdentity calls visit with each stack and symbol that the map holds.
func (m *Map) eachIdentity(visit func(identity uint64)) error {
	inValue := values.Symbolics(m.Value)
	inSet := func(set *rowSet) {
		for _, row := range set.rows {
			if eachIdentity(m.symbolics, []byte(row.key), visit); row.plain != "" {
				eachIdentity(inValue, []byte(row.plain), visit)
			}
		}
	}
	for _, g := range m.moved.list {
		inSet(g.rowSet)
	}
	for _, w := range m.windows {
		inSet(w.rows)
	}
	return m.each(func(e *entry) {
		if eachIdentity(m.symbolics, e.key, visit); !e.isKeyRow() {
			eachIdentity(inValue, e.copies, visit)
		}
	})
}

// takeRows moves the rows of an Accumulated map whose keys have a retired identity, one that
// no program can use again, out of the kernel. Read still counts them.
func (m *Map) takeRows(retired func(identity uint64) bool) error {
	return m.move(func(e *entry) (chosen bool) {
		eachIdentity(m.symbolics, e.key, func(identity uint64) { chosen = chosen || retired(identity) })
		return chosen
	})
}
