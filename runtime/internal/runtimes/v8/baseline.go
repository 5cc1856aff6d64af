package v8

// Baseline code has no positions of its own, but the number of its bytes for each instruction of the bytecode.

import (
	"bytes"
	"encoding/binary"

	"sonde/usym/elffile"
)

const (
	// operandScales is how many sizes an instruction has: plain, and after each kind of prefix.
	operandScales = 3
	// prefixes is how many of the first opcodes are those. The odd ones are the wider.
	prefixes   = 4
	maxOpcodes = 256
)

// findBytecodeSizes returns V8's table of them, by scale and opcode, or nil.
func findBytecodeSizes(file *elffile.File) []byte {
	symbols, _ := file.Lookup("_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE")
	if len(symbols) == 0 || symbols[0].Size > operandScales*maxOpcodes {
		return searchBytecodeSizes(file)
	}
	sizes, _ := file.ReadAddress(symbols[0].Address, symbols[0].Size)
	return sizes
}

// searchBytecodeSizes is for a stripped file. It goes by the first sizes of two scales: those of the prefixes and the debugger's breaks.
func searchBytecodeSizes(file *elffile.File) []byte {
	const plain, wide = "\x01\x01\x01\x01\x01\x02\x03\x04\x05\x05\x06", "\x01\x01\x01\x01\x01\x03\x05\x07\x09\x07\x09"
	section := file.Section(".rodata")
	if section == nil {
		return nil
	}
	data, _ := file.Read(section.Offset, section.Size)
	start := bytes.Index(data, []byte(plain))
	if start < 0 || len(data)-start < operandScales*maxOpcodes {
		return nil
	}
	opcodes := bytes.Index(data[start:start+maxOpcodes+len(wide)], []byte(wide))
	return bytes.Clone(data[start : start+operandScales*max(opcodes, 0)])
}

// instructionSize returns that of the first in some bytecode, or 0.
func instructionSize(bytecode, sizes []byte) int {
	opcodes, scale, prefix := len(sizes)/operandScales, 0, 0
	if len(bytecode) > 0 && bytecode[0] < prefixes {
		scale, prefix = 1+int(bytecode[0]&1), 1
	}
	if prefix >= len(bytecode) || int(bytecode[prefix]) >= opcodes {
		return 0
	}
	return prefix + int(sizes[scale*opcodes+int(bytecode[prefix])])
}

// baselineRows turns the rows of some bytecode into those of its baseline code, which starts with a prologue.
func baselineRows(rows []row, lengths, bytecode, sizes []byte) (compiled []row) {
	var pc int64
	for offset := -1; len(rows) > 0; {
		size := 1
		if offset >= 0 {
			size = instructionSize(bytecode[min(offset, len(bytecode)):], sizes)
		}
		length, n := binary.Uvarint(lengths)
		if n <= 0 || size == 0 {
			return append(compiled, row{from: pc})
		}
		for ; len(rows) > 0 && rows[0].from <= int64(offset); rows = rows[1:] {
			compiled = append(compiled, row{pc, rows[0].position})
		}
		lengths, pc, offset = lengths[n:], pc+int64(length), offset+size
	}
	return compiled
}
