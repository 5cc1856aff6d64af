package lower

// A kernel key is built in a buffer, which also has what the map's shared code needs besides:
//
//	the kernel key
//	the tag of its key row     if the map has key rows, or a long key
//	a row to insert            if it has a long key: a value of zeros, and the script's key

import (
	"sonde/bpf/routines"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/plan"
	"sonde/lang/checked"
)

func keyRowTag(m *layout.Map, key ir.Value) ir.Value { return key.Plus(m.KeySize) }

func longRow(m *layout.Map, key ir.Value) ir.Value { return key.Plus(m.KeySize + layout.WordSize) }

// soughtKeySize is how much of the buffer a look-up or a delete needs.
func soughtKeySize(m *layout.Map) int {
	if m.HasKeyRows() {
		return m.KeySize + layout.WordSize
	}
	return m.KeySize
}

func (l *lowerer) keyBuffer(m *layout.Map) ir.Value {
	if m.LongKey {
		return l.temporary(m.KeySize + layout.WordSize + m.RowSize())
	}
	return l.temporary(soughtKeySize(m))
}

// key builds a kernel key, and returns its address. The expression is nil for a map without keys.
func (l *lowerer) key(m *layout.Map, expr checked.Expr, bucket ir.Value) ir.Value {
	key := l.keyBuffer(m)
	switch {
	case expr == nil:
	case m.LongKey:
		whole := longRow(m, key).Plus(m.ValueSize)
		l.writeKey(whole, expr)
		l.zero(longRow(m, key), m.ValueSize)
		l.Store(key, layout.WordSize, l.Call(routines.Digest, l.Opaque(whole), ir.Const(m.Key.Size), ir.Const(m.Secret[0]), ir.Const(m.Secret[1])))
	default:
		l.writeKey(key, expr)
	}
	l.tag(m, key, bucket)
	return key
}

// writeKey pads the script's key to whole words.
func (l *lowerer) writeKey(at ir.Value, expr checked.Expr) {
	t := expr.Type()
	if !t.IsScalar() {
		l.scoped(func() { l.prepare(expr)(at, exact) })
		l.zero(at.Plus(t.Size), layout.Align(t.Size)-t.Size)
		return
	}
	// One whole store, since the kernel reads keys by words.
	value := l.scalar(expr)
	if t.Signed {
		value = l.Extend(value, t.Size, false)
	}
	l.Store(at, layout.WordSize, value)
}

func (l *lowerer) tag(m *layout.Map, key, bucket ir.Value) {
	if m.TagOffset == m.KeySize {
		return
	}
	store := func(at, bucket, generation ir.Value) {
		l.Store(at, layout.WordSize, l.Binary(ir.Or, l.Binary(ir.Shl, bucket, ir.Const(32)), generation))
	}
	store(key.Plus(m.TagOffset), bucket, l.generation(m))
	if m.HasKeyRows() {
		store(keyRowTag(m, key), l.Binary(ir.Or, bucket, ir.Const(plan.KeyRow)), l.since(m))
	}
}

// asKeyRow builds code for which the key names its key row. That code must not jump out.
func (l *lowerer) asKeyRow(m *layout.Map, key ir.Value, build func()) {
	at := key.Plus(m.TagOffset)
	tag := l.Load(at, layout.WordSize)
	l.Store(at, layout.WordSize, l.Load(keyRowTag(m, key), layout.WordSize))
	build()
	l.Store(at, layout.WordSize, tag)
}

// emptyRow returns the address of a row of zeros for the key.
func (l *lowerer) emptyRow(m *layout.Map, key ir.Value) ir.Value {
	if m.LongKey {
		return longRow(m, key)
	}
	return l.Zero()
}

// scriptKey returns the address of the script's key, given those of a kernel map's key and value.
func scriptKey(m *layout.Map, key, row ir.Value) ir.Value {
	if m.LongKey {
		return row.Plus(m.ValueSize)
	}
	return key
}
