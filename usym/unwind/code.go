package unwind

import (
	"encoding/binary"

	"sonde/usym/cfi"
)

const (
	// maxDecoded bounds the cost of a stack made of hostile code.
	maxDecoded = 1 << 17
	// longestInstruction is at least that of any processor.
	longestInstruction = 16
	// wordBytes is how many Process.Word reads.
	wordBytes = 8
)

// codeReader reads a process's code: from its file, or if it has none from the
// snapshot, which may hold the pages around the pc.
type codeReader struct {
	budget int // the instructions that this walk may still decode

	// A window on the file that was last read.
	table  *cfi.Table
	offset uint64
	window []byte
	buffer [1024]byte

	words [longestInstruction + wordBytes]byte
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
	if code.Table != r.table || code.Offset-r.offset > uint64(len(r.buffer)-longestInstruction) {
		r.table, r.offset = code.Table, code.Offset-min(code.Offset, uint64(len(r.buffer)/4))
		n, _ := code.Table.File().ReadAt(r.buffer[:], int64(r.offset))
		r.window = r.buffer[:n]
	}
	return r.window[min(code.Offset-r.offset, uint64(len(r.window))):]
}

func (r *codeReader) readGenerated(process Process, address uint64) []byte {
	code, skip := r.words[:0], address%wordBytes
	for len(code) < len(r.words) {
		word, ok := process.Word(address - skip + uint64(len(code)))
		if !ok {
			break
		}
		code = binary.LittleEndian.AppendUint64(code, word)
	}
	return code[min(int(skip), len(code)):]
}

// FollowsCall reports whether a call ends at an address. It is for Intercept.
func (w *Walker) FollowsCall(address uint64) bool { return w.processor.followsCall(address) }

// isReturnAddress reports whether code can be returned to at an address.
func (w *Walker) isReturnAddress(address uint64) bool {
	code := w.process.Locate(address - 1)
	if ok := w.processor.followsCall(address); ok || !code.Mapped {
		return ok
	}
	if code.Table == nil { // believed, if it cannot be read
		return len(w.code.read(w.process, address-1)) == 0
	}
	// The kernel, and whoever makes a stack, plant a return address without a call.
	rule := w.rule(code)
	return rule.Form == cfi.Trampoline || rule.IsOutermost()
}
