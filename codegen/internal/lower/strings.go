package lower

import (
	"strings"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/routines"
	"sonde/codegen/internal/ir"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// A string in memory has only zeros after its first NUL, so strings compare as plain bytes.
// One that fills its size has no NUL.

// bytesDiffer is zero if size bytes at two places are the same.
func (l *lowerer) bytesDiffer(x, y ir.Value, size int) ir.Value {
	parts := accesses(min(size, tooLongInline), x, y)
	if len(parts) > maxInlineAccesses/2 {
		return l.compareBytes(x, y, ir.Const(size), size)
	}
	var difference ir.Value
	for _, part := range parts {
		left, right := l.Load(x.Plus(part.offset), part.size), l.Load(y.Plus(part.offset), part.size)
		difference = l.Binary(ir.Or, difference, l.Binary(ir.Xor, left, right))
	}
	return difference
}

// compareBytes is C's memcmp, for a count of at most limit.
func (l *lowerer) compareBytes(x, y, count ir.Value, limit int) ir.Value {
	l.checkRoutineLimit(limit)
	return l.Extend(l.Call(routines.Compare, l.Opaque(x), l.Opaque(y), count), 4, true)
}

func (l *lowerer) checkRoutineLimit(size int) {
	if size > routines.MaxBytes {
		l.fail("Values of over %d bytes cannot be compared or searched", routines.MaxBytes)
	}
}

func literal(expr checked.Expr) (string, bool) {
	constant, ok := expr.(*checked.Bytes)
	if !ok {
		return "", false
	}
	text, _, _ := strings.Cut(constant.Data, "\x00")
	return text, true
}

// stringsDiffer is zero if two strings agree in their first limit characters.
func (l *lowerer) stringsDiffer(x, y checked.Expr, limit int) ir.Value {
	if text, ok := literal(y); ok {
		return l.differsFrom(x, text, limit)
	}
	if text, ok := literal(x); ok {
		return l.differsFrom(y, text, limit)
	}
	places := l.places(x, y)
	common := min(x.Type().Size, y.Type().Size)
	difference := l.bytesDiffer(places[0], places[1], min(common, limit))
	if limit > common {
		difference = l.Binary(ir.Or, difference, l.excess(x, y, places))
	}
	return difference
}

// excess is the character of one string that lies just past the other's size, or zero.
func (l *lowerer) excess(x, y checked.Expr, places [2]ir.Value) ir.Value {
	switch xSize, ySize := x.Type().Size, y.Type().Size; {
	case xSize > ySize:
		return l.Load(places[0].Plus(ySize), 1)
	case ySize > xSize:
		return l.Load(places[1].Plus(xSize), 1)
	}
	return ir.Value{}
}

func (l *lowerer) differsFrom(x checked.Expr, text string, limit int) ir.Value {
	count := min(len(text)+1, limit)
	if call, ok := x.(*checked.Call); ok && call.Fn == checked.Str && count+1 < call.T.Size {
		// Reading no more than matters keeps a predicate out of scratch memory.
		short := *call
		short.T = types.StringOf(count + 1)
		x = &short
	}
	at, size := l.place(x), x.Type().Size
	if min(len(text), limit) > size {
		return ir.Const(1)
	}
	var difference ir.Value
	for _, part := range accesses(min(count, size), at) {
		expected := wordOf(text[min(part.offset, len(text)):], part.size)
		difference = l.Binary(ir.Or, difference, l.Binary(ir.Xor, l.Load(at.Plus(part.offset), part.size), expected))
	}
	return difference
}

func (l *lowerer) strncmp(call *checked.Call) ir.Value {
	x, y, n := call.Args[0], call.Args[1], int(l.scalar(call.Args[2]).N)
	return l.NonZero(l.stringsDiffer(x, y, min(n, x.Type().Size+y.Type().Size)))
}

func (l *lowerer) memcmp(call *checked.Call) ir.Value {
	x, y := l.rawPlace(call.Args[0]), l.rawPlace(call.Args[1])
	return l.compareBytes(x, y, l.scalar(call.Args[2]), min(call.Args[0].Type().Size, call.Args[1].Type().Size))
}

// copyText copies a string of at most size characters and ends it, and returns its length.
func (l *lowerer) copyText(to, from ir.Value, size int) ir.Value {
	return l.Binary(ir.Sub, l.Helper(asm.FnProbeReadKernelStr, to, ir.Const(size+1), from), ir.Const(1))
}

func (l *lowerer) lengthAt(at ir.Value, x checked.Expr) ir.Value {
	if text, ok := literal(x); ok {
		return ir.Const(len(text))
	}
	size := x.Type().Size
	return l.copyText(l.temporary(size+1), at, size)
}

func (l *lowerer) strlen(call *checked.Call) ir.Value {
	return l.lengthAt(l.place(call.Args[0]), call.Args[0])
}

func (l *lowerer) strstr(call *checked.Call) ir.Value {
	haystack, needle := call.Args[0], call.Args[1]
	l.checkRoutineLimit(haystack.Type().Size)
	at := l.places(haystack, needle)
	haystackLength, needleLength := l.lengthAt(at[0], haystack), l.lengthAt(at[1], needle)
	return l.Extend(l.Call(routines.Search, l.Opaque(at[0]), haystackLength, l.Opaque(at[1]), needleLength), 4, true)
}

func (l *lowerer) concatenate(call *checked.Call) writer {
	first, second := call.Args[0].Type().Size, call.Args[1].Type().Size
	parts := l.places(call.Args[0], call.Args[1])
	// Only scratch memory can be written at a variable offset.
	joined := l.addressOf(l.reserveScratch(first + second + 1))
	length := l.Clamp(l.copyText(joined, parts[0], first), first)
	l.copyText(l.Track(l.Binary(ir.Add, joined, length)), parts[1], second)
	return func(to ir.Value, how padding) {
		if how == exact {
			l.zero(to, call.T.Size)
		}
		l.copyText(to, joined, call.T.Size-1)
	}
}

func (l *lowerer) byteSwap(call *checked.Call) ir.Value {
	value := l.scalar(call.Args[0])
	if call.T.Size == 1 {
		return value
	}
	return l.convert(l.Swap(value, call.T.Size), types.Integer(call.T.Size, false), call.T)
}
