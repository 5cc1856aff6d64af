package v8

// This file reads the tables that say which function, and which place in its script, each instruction came from.

import (
	"encoding/binary"
	"slices"
	"sort"
)

// exitBytes is the size of a call of the deoptimiser.
const exitBytes = 4

// A position is an offset in a script and, in optimised code, the inlined call that it is within.
type position uint64

// offset is -1 if it is not known.
func (p position) offset() int { return int(p>>1&(1<<30-1)) - 1 }

// inlining is -1 in the function that was compiled.
func (p position) inlining() int { return int(p>>31&(1<<16-1)) - 1 }

// external marks a line of V8's own source.
func (p position) external() bool { return p&1 != 0 }

// A row holds from an offset in the code up to the next row's.
type row struct {
	from int64
	position
}

// decodeRows reads pairs of variable-length differences. The lowest bit of the first is a flag, and from V8 14 the next too.
func decodeRows(table []byte, major uint8) (rows []row) {
	for last := (row{from: -1}); ; {
		step, n := binary.Uvarint(table)
		if n <= 0 {
			return rows
		}
		move, m := binary.Varint(table[n:])
		if m <= 0 {
			return rows
		}
		if step >>= 1; major >= 14 {
			step >>= 1
		}
		table, last = table[n+m:], row{last.from + int64(step), last.position + position(move)}
		if !last.external() {
			rows = append(rows, last)
		}
	}
}

// A code is bytecode or compiled code, with its tables.
type code struct {
	function uint64
	rows     []row
	maglev   *maglevCode
	// cut says that the last rows are missing.
	cut bool
	// inlinings has each inlined call's position and the index of its function, whose identity is in inlined.
	inlinings, inlined []byte
	// exits is the part of the deoptimisation data that describes the calls of the deoptimiser, which end the code.
	exits []byte
}

func word(words []byte, index int) (value uint64, ok bool) {
	if index < 0 || index >= len(words)/wordBytes {
		return 0, false
	}
	return binary.LittleEndian.Uint64(words[index*wordBytes:]), true
}

// firstExit returns its offset in the code, or 0.
func (c *code) firstExit() int64 {
	start, _ := word(c.exits, 0)
	return int64(start >> 32)
}

// The words that describe an exit.
const (
	exitTranslation = 1
	exitReturn      = 2
)

func (c *code) exitWord(exit, which int) (value int64, ok bool) {
	const headerWords, exitWords = 3, 3
	tagged, ok := word(c.exits, headerWords+exit*exitWords+which)
	return int64(tagged >> 32), ok
}

// origin returns the place that a frame had before V8 deoptimised it, which makes it return to one of the exits instead.
func (c *code) origin(place int64) (original int64, ok bool) {
	start := c.firstExit()
	if start == 0 || place < start {
		return place, true
	}
	returns, described := c.exitWord(int(place-start)/exitBytes, exitReturn)
	// Maglev notes the exit itself there.
	return returns, described && returns < start
}

// A site is a function, and an offset in its script or its bytecode. In a script, -1 is not known.
type site struct {
	function   uint64
	offset     int
	inBytecode bool
}

// framesAt returns those at a place, from the outermost. It reports whether no further function can be inlined there.
func (c *code) framesAt(place int64) (frames []site, all bool) {
	if c.maglev != nil {
		if exit, isCall := c.maglev.calls[place]; isCall {
			if frames = c.framesOfExit(exit); len(frames) > 0 {
				return frames, true
			}
		}
		if len(c.rows) == 0 {
			return c.framesBetweenAnchors(place)
		}
	}
	at, ok := c.positionAt(place)
	for ok && at.inlining() >= 0 && len(frames) < maxInlining {
		frames = append(frames, site{offset: at.offset()})
		frames[len(frames)-1].function, at, ok = c.inlinedCall(at.inlining())
	}
	if !ok || at.inlining() >= 0 {
		return []site{{function: c.function, offset: -1}}, len(c.inlinings) == 0
	}
	frames = append(frames, site{function: c.function, offset: at.offset()})
	slices.Reverse(frames)
	return frames, true
}

// rowBefore returns the position of the last row that starts before a place, and whether another follows.
func rowBefore(rows []row, place int64) (at position, followed bool) {
	next := sort.Search(len(rows), func(i int) bool { return rows[i].from >= place })
	if next > 0 {
		at = rows[next-1].position
	}
	return at, next < len(rows)
}

// positionAt returns that of the instruction before a place. One before the first row is at no offset of the outer function.
func (c *code) positionAt(place int64) (at position, ok bool) {
	if place, ok = c.origin(place); !ok {
		return 0, false
	}
	at, followed := rowBefore(c.rows, place)
	return at, !c.cut || followed
}

// inlinedCall returns the identity of the function that a call runs, or 0, and the position of the call.
func (c *code) inlinedCall(inlining int) (function uint64, call position, ok bool) {
	at, _ := word(c.inlinings, 2*inlining)
	index, ok := word(c.inlinings, 2*inlining+1)
	if function, _ = word(c.inlined, int(int32(index))); int32(index) == -1 {
		function = c.function
	}
	return function, position(at), ok
}
