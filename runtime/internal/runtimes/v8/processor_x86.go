package v8

import (
	"encoding/binary"

	"golang.org/x/arch/x86/x86asm"
)

var x86Processor = processor{
	// It opens an entry frame, saves the callee's registers and sets r13.
	entryStart:  "\x55\x48\x89\xe5\x6a\x02\x48\x83\xec\x08\x41\x54\x41\x55\x41\x56\x41\x57\x53\x4c\x8b\xef",
	savedFields: x86SavedFields, jumps: x86Jumps,
	threadKeys: 0x310, threadKeyWords: 64,
}

func x86SavedFields(code []byte) (pushed []uint16) {
	// rootBias is how far into the isolate V8's root register, r13, points.
	const rootBias = 128
	for {
		instruction, err := x86asm.Decode(code, 64)
		if err != nil || instruction.Op == x86asm.RET {
			return nil
		}
		if instruction.Op == x86asm.CALL {
			return pushed
		}
		if field, ok := instruction.Args[0].(x86asm.Mem); ok && instruction.Op == x86asm.PUSH && field.Base == x86asm.R13 {
			pushed = append(pushed, uint16(field.Disp+rootBias))
		}
		code = code[instruction.Len:]
	}
}

// x86Jumps does not decode. Other bytes will hardly spell a jump to an exit.
func x86Jumps(code []byte, found func(end, target int64)) {
	const jump, escape, conditional, conditions = 0xe9, 0x0f, 0x80, 0x0f
	for end := 6; end <= len(code); end++ {
		if opcode := code[end-5]; opcode == jump || code[end-6] == escape && opcode&^conditions == conditional {
			found(int64(end), int64(end)+int64(int32(binary.LittleEndian.Uint32(code[end-4:]))))
		}
	}
}
