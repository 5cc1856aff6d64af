package maps

import (
	"encoding/binary"
	"slices"

	"sonde/codegen/plan"
	"sonde/runtime/internal/values"
)

// makeFinal replaces each provisional identity in a key.
func (m *Map) makeFinal(key []byte) []byte {
	for _, s := range m.symbolics {
		binary.NativeEndian.PutUint64(key[s.Offset:], m.renderer.Final(s.In(key)))
	}
	return key
}

// mergeAlike merges the rows whose keys print the same. Plain values cannot be merged, so they stay
// apart. But a provisional key is only ever assigned a constant, so its row gives way to any of its stack.
func (m *Map) mergeAlike(set *rowSet) []*Row {
	if len(m.symbolics) == 0 {
		return set.rows
	}
	merged := map[string]*Row{}
	var key []byte
	if m.Kind == plan.Plain {
		for _, row := range set.rows {
			if !hasProvisional(m.symbolics, row.key) {
				merged[string(m.makeFinal(append(key[:0], row.key...)))] = row
			}
		}
	}
	return slices.DeleteFunc(set.rows, func(row *Row) bool {
		if m.renderer.IsDropped(m.symbolics, row.key) {
			return true
		}
		key = append(key[:0], row.key...)
		for _, s := range m.symbolics {
			binary.NativeEndian.PutUint64(key[s.Offset:], m.renderer.Fingerprint(s.In(row.key)))
		}
		row.identity = string(key)
		mergedBy := row.identity
		if m.Kind == plan.Plain {
			if !hasProvisional(m.symbolics, row.key) {
				return false
			}
			mergedBy = string(m.makeFinal(append(key[:0], row.key...)))
		}
		first := merged[mergedBy]
		if first == nil {
			merged[mergedBy] = row
			return false
		}
		if m.Kind != plan.Plain || first.plain == nil {
			set.addRow(first, row)
		}
		return true
	})
}

// HoldsIdentities reports whether the map has a stack or a symbol in its keys or values.
func HoldsIdentities(m *plan.Map) bool {
	return len(values.Symbolics(m.Key))+len(values.Symbolics(m.Value)) > 0
}

func eachIdentity(symbolics []values.Symbolic, data []byte, visit func(identity uint64)) {
	for _, s := range symbolics {
		visit(s.In(data).Word())
	}
}

// EachIdentity calls visit with each stack and symbol that the map holds.
func (m *Map) EachIdentity(visit func(identity uint64)) error {
	inValue := values.Symbolics(m.Value)
	for _, g := range m.moved.list {
		for _, row := range g.rows {
			if eachIdentity(m.symbolics, row.key, visit); row.plain != nil {
				eachIdentity(inValue, row.plain, visit)
			}
		}
	}
	return m.each(func(e *entry) {
		if eachIdentity(m.symbolics, e.key, visit); !e.isKeyRow() {
			eachIdentity(inValue, e.copies, visit)
		}
	})
}

// TakeRows moves the rows of an Accumulated map whose keys have a retired identity, one that
// no program can use again, out of the kernel. Read still counts them.
func (m *Map) TakeRows(retired func(identity uint64) bool) error {
	return m.move(func(e *entry) (chosen bool) {
		eachIdentity(m.symbolics, e.key, func(identity uint64) { chosen = chosen || retired(identity) })
		return chosen
	})
}
