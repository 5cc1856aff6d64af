package v8

import "encoding/binary"

// jumpsToExits finds the checks in the instructions that precede the exits. Other bytes will hardly spell such a jump.
func jumpsToExits(instructions []byte, firstExit int64) (checks []anchor) {
	const jump, escape, conditional, conditions = 0xe9, 0x0f, 0x80, 0x0f
	for end := 6; end <= len(instructions) && int64(end) <= firstExit; end++ {
		if opcode := instructions[end-5]; opcode != jump && (instructions[end-6] != escape || opcode&^conditions != conditional) {
			continue
		}
		beyond := int64(end) + int64(int32(binary.LittleEndian.Uint32(instructions[end-4:]))) - firstExit
		if beyond >= 0 && beyond%exitBytes == 0 {
			checks = append(checks, anchor{int64(end), int(beyond / exitBytes)})
		}
	}
	return checks
}
