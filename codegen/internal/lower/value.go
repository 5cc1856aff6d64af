package lower

import (
	"slices"
	"strings"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// A writer builds the code that puts a value in memory. Its operands are already evaluated,
// so it has no effects and never leaves the probe, and may fill a record of the ring.
type writer func(to ir.Value, how padding)

// A padding says what becomes of the bytes between fields, and of the bytes after a string's NUL.
type padding bool

const (
	// exact makes them zero, so that equal values have equal bytes. Variables, maps and
	// temporaries hold only exact values.
	exact padding = true
	// printable leaves them as they are.
	printable padding = false
)

// prepare evaluates the operands of an expression of any type.
func (l *lowerer) prepare(expr checked.Expr) writer {
	if t := expr.Type(); t.IsScalar() {
		return l.scalarWriter(l.scalar(expr), t.Size)
	}
	return l.prepareInMemory(expr)
}

func (l *lowerer) prepareInMemory(expr checked.Expr) writer {
	size := expr.Type().Size
	switch x := expr.(type) {
	case *checked.Bytes:
		if x.T.Kind != types.String {
			return always(exact, l.constant(x.Data, size))
		}
		l.noteString(x.Data)
		return l.constant(x.Data, size)
	case *checked.Compose:
		return l.compose(x.T, l.prepareAll(x.Parts))
	case *checked.Reinterpret:
		return l.reinterpret(x)
	case *checked.Load:
		return l.load(x)
	case *checked.Lookup:
		return l.tableEntry(append(slices.Clip(x.Table), x.Default), l.scalar(x.Index), size)
	case *checked.AtEntry:
		return l.prepare(l.entryValue(x))
	case *checked.MapGet:
		return l.mapValue(x)
	case *checked.Block:
		l.statements(x.Stmts)
		return l.prepare(x.Result)
	case *checked.Call:
		if lowering := memoryIntrinsics[x.Fn]; lowering != nil {
			return lowering(l, x)
		}
	case *checked.Part:
		if isCString(x) {
			return l.readString(l.Opaque(l.rawPlace(x)), size, x.At)
		}
		return l.copier(l.rawPlace(x), size)
	case *checked.VarRef, *checked.Cond, *checked.Element:
		return l.copier(l.place(expr), size)
	}
	l.fail("internal error: no code for the expression %T", expr)
	return func(ir.Value, padding) {}
}

// isCString reports whether the part is a char array, which may have anything after its NUL.
func isCString(x *checked.Part) bool {
	kind := x.X.Type().Kind
	return x.T.Kind == types.String && kind != types.Tuple && kind != types.Record
}

// place evaluates an expression, and returns the address of its value. That may be a
// variable's own memory.
func (l *lowerer) place(expr checked.Expr) ir.Value {
	size := expr.Type().Size
	switch x := expr.(type) {
	case *checked.VarRef:
		if h, inMemory := l.homes[x.Var]; inMemory {
			return l.addressOf(h)
		}
	case *checked.Part:
		if !isCString(x) {
			return l.rawPlace(x)
		}
	case *checked.AtEntry:
		return l.place(l.entryValue(x))
	case *checked.Element:
		return l.element(x)
	case *checked.Cond:
		at := l.temporary(size)
		l.choose(x.If, func() { l.prepare(x.Then)(at, exact) }, func() { l.prepare(x.Else)(at, exact) })
		return at
	case *checked.Load, *checked.Reinterpret:
		return l.materialise(l.prepareInMemory(expr), size)
	}
	return l.materialise(l.prepare(expr), size)
}

// rawPlace is place, but keeps what a char array has after its NUL.
func (l *lowerer) rawPlace(expr checked.Expr) ir.Value {
	switch x := expr.(type) {
	case *checked.Part:
		return l.rawPlace(x.X).Plus(x.Offset)
	case *checked.Load:
		return l.materialise(l.loadRaw(x), x.T.Size)
	}
	return l.place(expr)
}

func (l *lowerer) materialise(write writer, size int) ir.Value {
	at := l.temporary(size)
	write(at, exact)
	return at
}

// changesMemory reports whether evaluating the node can change a variable or a map.
// Any loop counts, since no pointer in a register outlasts its turns.
func changesMemory(node walk.Node) bool {
	switch x := node.(type) {
	case *checked.Assign, *checked.MapSet, *checked.MapAdd:
		return true
	case *checked.Call:
		return x.Fn == checked.Find || x.Fn == checked.Delete || iteratesBuckets(x)
	}
	return walk.IsLoop(node)
}

// prepareAll prepares expressions in order. It copies a value that a later one could change.
func (l *lowerer) prepareAll(exprs []checked.Expr) []writer {
	writers := make([]writer, len(exprs))
	lastChange := len(exprs) - 1
	for lastChange > 0 && !walk.Any(exprs[lastChange], changesMemory) {
		lastChange--
	}
	for i, expr := range exprs {
		writers[i] = l.prepare(expr)
		if t := expr.Type(); i < lastChange && !t.IsScalar() {
			writers[i] = l.copier(l.materialise(writers[i], t.Size), t.Size)
		}
	}
	return writers
}

// places is place for two operands.
func (l *lowerer) places(x, y checked.Expr) [2]ir.Value {
	if walk.Any(y, changesMemory) {
		return [2]ir.Value{l.materialise(l.prepare(x), x.Type().Size), l.place(y)}
	}
	return [2]ir.Value{l.place(x), l.place(y)}
}

func always(how padding, write writer) writer {
	return func(to ir.Value, _ padding) { write(to, how) }
}

func (l *lowerer) scalarWriter(value ir.Value, size int) writer {
	return func(to ir.Value, _ padding) { l.storeScalar(to, size, value) }
}

func (l *lowerer) copier(from ir.Value, size int) writer {
	return func(to ir.Value, _ padding) { l.copy(to, from, size) }
}

// constant writes a string, padded to size.
func (l *lowerer) constant(data string, size int) writer {
	return func(to ir.Value, how padding) {
		written := min(size, layout.Align(len(data)+1))
		for _, part := range accesses(written, to) {
			l.Store(to.Plus(part.offset), part.size, wordOf(data[min(part.offset, len(data)):], part.size))
		}
		if how == exact {
			l.zero(to.Plus(written), size-written)
		}
	}
}

// tableEntry writes one of some strings: the last, if the index is too great.
func (l *lowerer) tableEntry(table []string, index ir.Value, size int) writer {
	stride := layout.Align(size)
	data := make([]byte, len(table)*stride)
	for i, text := range table {
		copy(data[i*stride:][:size], text)
	}
	offset := l.Track(l.Binary(ir.Mul, l.Clamp(index, len(table)-1), ir.Const(stride)))
	return l.copier(l.Track(l.Binary(ir.Add, l.constantData(data), offset)), size)
}

func (l *lowerer) compose(t *types.Type, parts []writer) writer {
	return func(to ir.Value, how padding) {
		end := 0
		pad := func(next int) {
			if how == exact {
				l.zero(to.Plus(end), next-end)
			}
		}
		for i, field := range t.Fields() {
			pad(field.Offset)
			parts[i](to.Plus(field.Offset), how)
			end = field.Offset + field.Type.Size
		}
		pad(t.Size)
	}
}

func (l *lowerer) reinterpret(x *checked.Reinterpret) writer {
	from, size := x.X.Type(), x.T.Size
	bothStrings := from.Kind == types.String && x.T.Kind == types.String
	kept := min(from.Size, size)
	var write writer
	switch constant, isConstant := x.X.(*checked.Bytes); {
	case bothStrings && isConstant && !strings.Contains(constant.Data, "\x00") && len(constant.Data) < size:
		l.noteString(constant.Data)
		return l.constant(constant.Data, size)
	case bothStrings && size >= from.Size:
		write = l.prepare(x.X)
	case bothStrings:
		kept--
		write = l.copier(l.place(x.X), kept)
	case from.IsScalar():
		write = l.scalarWriter(l.scalar(x.X), kept)
	default:
		write = l.copier(l.rawPlace(x.X), kept)
	}
	if x.T.Kind == types.String && !bothStrings {
		// Other bytes need not be zero after their first NUL.
		write = l.readString(l.Opaque(l.materialise(write, kept)), kept, x.At)
	}
	return func(to ir.Value, how padding) {
		write(to, how)
		if rest := size - kept; how == printable && x.T.Kind == types.String {
			l.zero(to.Plus(kept), min(rest, 1))
		} else {
			l.zero(to.Plus(kept), rest)
		}
	}
}

// element goes through a helper, as Linux 5.10 allows no variable offset into the frame.
func (l *lowerer) element(x *checked.Element) ir.Value {
	size := x.T.Size
	at := l.temporary(size)
	array, index := l.Opaque(l.rawPlace(x.X)), l.scalar(x.Index)
	source := l.Copy(l.Binary(ir.Add, array, l.Binary(ir.Mul, index, ir.Const(size))))
	l.Rarely(ir.Ge, index, ir.Const(x.X.Type().Size/max(size, 1)), func() {
		l.warn("Array access out of bounds. This can lead to unexpected results.")
		l.Set(source, ir.Value{})
	})
	l.Helper(readers[types.Kernel].bytes, at, ir.Const(size), source)
	return at
}
