package hotspot

import "math"

// noBCI is the place of a frame whose bytecode is not known.
const noBCI = math.MaxUint32

// A lineStart says that a line starts at the index of a bytecode.
type lineStart struct{ bci, line int32 }

// decodeLines reads a method's table. Each entry is the difference from the last: five and three bits
// in one byte, or 0xff and two signed numbers. A zero ends it.
func decodeLines(table []byte, excluded byte) (lines []lineStart) {
	var last lineStart
	for len(table) > 0 && table[0] != 0 {
		entry := table[0]
		bci, line := int32(entry>>3), int32(entry&7)
		if table = table[1:]; entry == 0xff {
			bci, table = takeSigned(table, excluded)
			line, table = takeSigned(table, excluded)
		}
		last = lineStart{last.bci + bci, last.line + line}
		lines = append(lines, last)
	}
	return lines
}

// takeSigned decodes an UNSIGNED5, whose lowest bit is the sign.
func takeSigned(data []byte, excluded byte) (int32, []byte) {
	const longest, continued = 5, 192
	sum := uint32(0)
	for i, more := 0, true; more && i < longest && len(data) > 0; i++ {
		sum += uint32(data[0]-excluded) << (6 * i)
		more, data = data[0] >= continued, data[1:]
	}
	return int32(sum>>1) ^ -int32(sum&1), data
}

// lineAt returns the line that starts at a bytecode or nearest before it, or 0. The table is in no order.
func lineAt(lines []lineStart, bci uint32) int {
	var best lineStart
	for _, start := range lines {
		switch {
		case bci == noBCI:
			return 0
		case start.bci == int32(bci):
			return int(start.line)
		case start.bci < int32(bci) && start.bci >= best.bci:
			best = start
		}
	}
	return int(best.line)
}
