package v8

// Maglev's table of positions is missing in some releases, and has gaps in others. But each call has a safepoint,
// which names the exit that would deoptimise it, and the relocation records have the position of each exit.

import (
	"encoding/binary"
	"slices"
)

// exitPositions returns them by the exits' numbers. The records are written backwards. An exit has four in a row, whose
// modes are consecutive but differ between releases. Each is a mode, a step in the code and a value.
func exitPositions(relocations []byte) map[int]position {
	const offsetAt, inliningAt, reasonAt, numberAt, size, longRecord, nextMode = 0, 6, 12, 15, 21, 3, 4
	positions, records := map[int]position{}, slices.Clone(relocations)
	for slices.Reverse(records); len(records) >= size; records = records[1:] {
		follows := func(at int, modes byte) bool {
			return records[at] == records[offsetAt]+modes*nextMode && records[at+1] == 0
		}
		value := func(at int) int32 { return int32(binary.LittleEndian.Uint32(records[at+2:])) }
		if records[offsetAt]&longRecord == longRecord && follows(inliningAt, 1) && follows(reasonAt, 2) && follows(numberAt, 3) {
			positions[int(value(numberAt))] = newPosition(value(offsetAt), value(inliningAt))
			records = records[size-1:]
		}
	}
	return positions
}

// maglevCalls returns the position at each call's return address, and at the exit that takes its place.
func maglevCalls(safepoints []byte, exits map[int]position, firstExit int64) map[int64]position {
	const countAt, sizesAt, headerBytes, hasExits = 4, 8, 16, 1
	if len(safepoints) < headerBytes || safepoints[sizesAt]&hasExits == 0 {
		return nil
	}
	count, sizes := binary.LittleEndian.Uint32(safepoints[countAt:]), int(binary.LittleEndian.Uint16(safepoints[sizesAt:]))
	registerBytes, pcBytes, numberBytes := sizes>>1&7, sizes>>4&7, sizes>>7&7
	entries, entryBytes := safepoints[headerBytes:], 2*pcBytes+numberBytes+1+registerBytes
	calls := map[int64]position{}
	for ; count > 0 && len(entries) >= entryBytes; count, entries = count-1, entries[entryBytes:] {
		returns, number, exit := integer(entries[:pcBytes]), integer(entries[pcBytes:][:numberBytes])-1, integer(entries[pcBytes+numberBytes:][:pcBytes])-1
		if at, ok := exits[int(number)]; ok && exit == firstExit+number*exitBytes {
			calls[returns], calls[exit] = at, at
		}
	}
	return calls
}

func integer(littleEndian []byte) (value int64) {
	for i, b := range littleEndian {
		value |= int64(b) << (8 * i)
	}
	return value
}
