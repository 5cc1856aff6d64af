package lower

import (
	"encoding/binary"

	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/lang/types"
)

// maxInlineAccesses is the most loads or stores worth making in place of a helper's call.
const maxInlineAccesses = 16

// A home is an object in a function's frame or in scratch memory. Each is aligned
// to a word, as is every address that has no offset.
type home struct {
	offset    int
	inScratch bool
}

func (l *lowerer) addressOf(h home) ir.Value {
	if h.inScratch {
		return l.scratch.Plus(h.offset)
	}
	return ir.Value{Kind: ir.Frame}.Plus(h.offset)
}

// reserve takes memory until the end of the enclosing scope: from the frame, if that
// leaves it some bytes to spare.
func (l *lowerer) reserve(size, spare int) home {
	size = max(layout.Align(size), layout.WordSize)
	if l.frameTop+size+spare > l.frameRoom {
		return l.reserveScratch(size)
	}
	return l.reserveInFrame(size)
}

func (l *lowerer) reserveInFrame(size int) home {
	l.frameTop += size
	l.Func.ObjectBytes = max(l.Func.ObjectBytes, l.frameTop)
	return home{offset: -l.frameTop}
}

func (l *lowerer) reserveScratch(size int) home {
	h := home{offset: l.scratchTop, inScratch: true}
	l.scratchTop += layout.Align(size)
	l.ScratchBytes, l.Needs = max(l.ScratchBytes, l.scratchTop), max(l.Needs, AfterPredicate)
	return h
}

func (l *lowerer) temporary(size int) ir.Value { return l.addressOf(l.reserve(size, 0)) }

// scoped frees what build reserves.
func (l *lowerer) scoped(build func()) {
	frameTop, scratchTop := l.frameTop, l.scratchTop
	build()
	l.frameTop, l.scratchTop = frameTop, scratchTop
}

// tooLongInline is a size that takes more than maxInlineAccesses, however it is aligned.
const tooLongInline = (maxInlineAccesses + 1) * layout.WordSize

type access struct{ offset, size int }

// accesses covers size bytes with the widest accesses that are aligned at all the addresses.
func accesses(size int, addresses ...ir.Value) []access {
	var all []access
	for offset := 0; offset < size; {
		misalignment := int64(0)
		for _, address := range addresses {
			misalignment |= address.N + int64(offset)
		}
		width := layout.WordSize
		for width > size-offset || misalignment&int64(width-1) != 0 {
			width /= 2
		}
		all = append(all, access{offset, width})
		offset += width
	}
	return all
}

func (l *lowerer) copy(to, from ir.Value, size int) {
	if to == from {
		return
	}
	parts := accesses(min(size, tooLongInline), to, from)
	if len(parts) > maxInlineAccesses {
		l.Helper(asm.FnProbeReadKernel, to, ir.Const(size), from)
		return
	}
	for _, part := range parts {
		l.Store(to.Plus(part.offset), part.size, l.Load(from.Plus(part.offset), part.size))
	}
}

func (l *lowerer) zero(at ir.Value, size int) {
	parts := accesses(min(size, tooLongInline), at)
	if len(parts) > maxInlineAccesses {
		// The helper refuses a null address at once, and then clears its destination.
		l.Helper(asm.FnProbeReadKernel, at, ir.Const(size), ir.Value{})
		return
	}
	for _, part := range parts {
		l.Store(at.Plus(part.offset), part.size, ir.Value{})
	}
}

// wordOf returns the first size bytes of data as a number. Those that it lacks are zero.
func wordOf(data string, size int) ir.Value {
	var word [8]byte
	copy(word[:size], data)
	return ir.Const(binary.LittleEndian.Uint64(word[:]))
}

// loadBytes reads up to a word, however it is aligned.
func (l *lowerer) loadBytes(from ir.Value, size int) ir.Value {
	var value ir.Value
	for _, part := range accesses(size, from) {
		value = l.Binary(ir.Or, value, l.Binary(ir.Shl, l.Load(from.Plus(part.offset), part.size), ir.Const(8*part.offset)))
	}
	return value
}

func (l *lowerer) loadScalar(from ir.Value, t *types.Type) ir.Value {
	value := l.loadBytes(from, t.Size)
	switch {
	case t.Signed:
		return l.Extend(value, t.Size, true)
	case t.Kind == types.Bool:
		return l.NonZero(value)
	}
	return value
}

func (l *lowerer) storeScalar(to ir.Value, size int, value ir.Value) {
	for _, part := range accesses(size, to) {
		l.Store(to.Plus(part.offset), part.size, l.Binary(ir.Shr, value, ir.Const(8*part.offset)))
	}
}
