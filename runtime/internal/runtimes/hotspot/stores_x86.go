package hotspot

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// x86Stores lists the address and value of each "movq $value, address(%rip)" in some code.
func x86Stores(code []byte, address uint64) iter.Seq2[uint64, uint64] {
	const opcode, size = "\x48\xc7\x05", 11
	return func(yield func(uint64, uint64) bool) {
		for at := 0; ; at += len(opcode) {
			next := bytes.Index(code[at:], []byte(opcode))
			if at += next; next < 0 || at+size > len(code) {
				return
			}
			distance, value := int32(binary.LittleEndian.Uint32(code[at+3:])), int32(binary.LittleEndian.Uint32(code[at+7:]))
			if !yield(address+uint64(at+size)+uint64(distance), uint64(value)) {
				return
			}
		}
	}
}
