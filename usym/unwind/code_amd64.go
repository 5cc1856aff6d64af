package unwind

import (
	"encoding/binary"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
)

// maxDecoded bounds the cost of a stack made of hostile code.
const maxDecoded = 1 << 17

// codeReader reads a process's code: from its file, or if it has none from the
// snapshot, which may hold the pages around the pc.
type codeReader struct {
	budget int // the instructions that this walk may still decode

	// A window on the file that was last read.
	table  *cfi.Table
	offset uint64
	window []byte
	buffer [1024]byte

	words [3 * cfi.WordSize]byte
}

// decode returns the instruction at an address.
func (w *Walker) decode(address uint64) (x86asm.Inst, bool) {
	if w.code.budget--; w.code.budget < 0 {
		return x86asm.Inst{}, false
	}
	return x86.Decode(w.code.read(w.process, address))
}

// read returns the code from an address on: at least an instruction's worth, if there is that much.
func (r *codeReader) read(process Process, address uint64) []byte {
	code := process.Locate(address)
	if !code.Mapped {
		return nil
	}
	if code.Table == nil {
		return r.readGenerated(process, address)
	}
	if code.Table != r.table || code.Offset-r.offset > uint64(len(r.buffer)-x86.MaxLen) {
		r.table, r.offset = code.Table, code.Offset-min(code.Offset, uint64(len(r.buffer)/4))
		n, _ := code.Table.File().ReadAt(r.buffer[:], int64(r.offset))
		r.window = r.buffer[:n]
	}
	return r.window[min(code.Offset-r.offset, uint64(len(r.window))):]
}

func (r *codeReader) readGenerated(process Process, address uint64) []byte {
	code, skip := r.words[:0], address%cfi.WordSize
	for len(code) < len(r.words) {
		word, ok := process.Word(address - skip + uint64(len(code)))
		if !ok {
			break
		}
		code = binary.LittleEndian.AppendUint64(code, word)
	}
	return code[min(int(skip), len(code)):]
}

// isReturnAddress reports whether code can be returned to at an address.
func (w *Walker) isReturnAddress(address uint64) bool {
	code := w.process.Locate(address - 1)
	if _, ok := w.callBefore(address); ok || !code.Mapped {
		return ok
	}
	if code.Table == nil { // believed, if it cannot be read
		return len(w.code.read(w.process, address-1)) == 0
	}
	// The kernel, and whoever makes a stack, plant a return address without a call.
	rule := w.rule(code)
	return rule.Form == cfi.Trampoline || rule.IsOutermost()
}

// callBefore returns a call instruction that ends at an address.
func (w *Walker) callBefore(address uint64) (x86asm.Inst, bool) {
	// Prefixes do not change what is a call, so they need not be seen.
	for _, length := range [...]uint64{5, 2, 3, 4, 6, 7} {
		if inst, ok := w.decode(address - length); ok && inst.Op == x86asm.CALL && uint64(inst.Len) == length {
			return inst, true
		}
	}
	return x86asm.Inst{}, false
}

// mayStartFunction reports whether an address follows padding or the end of other code.
func (w *Walker) mayStartFunction(address uint64) bool {
	const longestPadding, sectionAlignment = 11, 16
	for length := uint64(1); length <= longestPadding; length++ {
		inst, ok := w.decode(address - length)
		if !ok || uint64(inst.Len) != length {
			continue
		}
		switch inst.Op {
		case x86asm.RET, x86asm.JMP, x86asm.CALL, x86asm.NOP, x86asm.INT, x86asm.HLT, x86asm.UD2:
			return true
		case x86asm.ADD: // two zeros, as linkers leave between sections
			if inst.Opcode == 0 && length == 2 && address%sectionAlignment == 0 {
				return true
			}
		}
	}
	return false
}
