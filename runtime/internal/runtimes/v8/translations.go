package v8

// A translation tells the deoptimiser which frames to build, and where their values are. It is a list of opcodes with
// operands of variable length. In place of some, it may say to take so many from the same place in an earlier one, its basis.

import "encoding/binary"

const (
	// interpretedFrames is how many of the first opcodes start one. Their operands start with the bytecode's offset and the function.
	interpretedFrames = 2
	// scriptFrames also counts those of builtins that have been inlined.
	scriptFrames = 4
)

type translations struct {
	data []byte
	// operands has a digit for each opcode. The last opcode takes from the basis, and so does any byte beyond it.
	operands string
}

type translatedFrame struct{ offset, literal int }

type operation struct {
	opcode   int
	operands [3]uint64
}

// take returns the first operation of some data, and the rest. That is nil at the end or after damage.
func (t translations) take(data []byte) (op operation, rest []byte) {
	if len(data) == 0 {
		return op, nil
	}
	if op.opcode, rest = int(data[0]), data[1:]; op.opcode >= len(t.operands) {
		return operation{len(t.operands) - 1, [3]uint64{uint64(op.opcode - len(t.operands))}}, rest
	}
	for i := range int(t.operands[op.opcode] - '0') {
		value, n := binary.Uvarint(rest)
		if n <= 0 {
			return op, nil
		}
		if rest = rest[n:]; i < len(op.operands) {
			op.operands[i] = value
		}
	}
	return op, rest
}

// signed undoes V8's coding, in which the lowest bit is the sign of a magnitude.
func signed(operand uint64) int {
	if operand&1 != 0 {
		return -int(operand >> 1)
	}
	return int(operand >> 1)
}

// frames returns the interpreted frames of the translation at an index, from the outermost, or nil.
func (t translations) frames(index int) (frames []translatedFrame) {
	if index < 0 || index >= len(t.data) || t.operands == "" {
		return nil
	}
	begin, own := t.take(t.data[index:])
	distance, left := begin.operands[0], signed(begin.operands[2])
	if distance > uint64(index) || left > maxInlining {
		return nil
	}
	_, basis := t.take(t.data[index-int(distance):])
	for repeats := uint64(0); left > 0; {
		var op, earlier operation
		if repeats == 0 {
			if op, own = t.take(own); op.opcode == len(t.operands)-1 {
				repeats = op.operands[0]
			}
		}
		if earlier, basis = t.take(basis); repeats > 0 {
			op, repeats = earlier, repeats-1
			if basis == nil {
				return nil
			}
		}
		if own == nil {
			return nil
		}
		if op.opcode < interpretedFrames {
			frames = append(frames, translatedFrame{signed(op.operands[0]), signed(op.operands[1])})
		}
		if op.opcode < scriptFrames {
			left--
		}
	}
	return frames
}
