package v8

// V8's builtins are machine code that its own compiler has made, and are embedded in the file as one block.
// A stripped file has no symbol for that, but it is a stretch of more than a megabyte without unwind rules.
// JSEntry, the builtin that native code calls, confirms the find, and shows where an isolate records its frames.

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"iter"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/elffile"
)

const (
	// The GNU C library keeps the values of a thread's first keys here, from the thread pointer.
	threadKeysOffset, threadKeysWords = 0x310, 64

	// rootBias is how far into the isolate V8's root register, r13, points.
	rootBias = 128
	// entryStart opens an entry frame, saves the callee's registers and sets r13.
	entryStart = "\x55\x48\x89\xe5\x6a\x02\x48\x83\xec\x08\x41\x54\x41\x55\x41\x56\x41\x57\x53\x4c\x8b\xef"
	// entryReach is more than the builtins that precede JSEntry.
	entryReach       = 256 << 10
	minBuiltinsBytes = 1 << 20
)

func findBuiltins(file *elffile.File, build *stepBuild) error {
	for start, end := range longGaps(file) {
		offset, inFile := file.Offset(start)
		code, _ := file.ReadAddress(start, entryReach)
		_, entry, found := bytes.Cut(code, []byte(entryStart))
		if found && inFile && end > start && offset+(end-start) < 1<<32 && readEntry(entry, build) {
			build.Builtins, build.BuiltinsSize = uint32(offset), uint32(end-start)
			return nil
		}
	}
	return errors.New("its builtins cannot be found")
}

// longGaps yields the end of a function and the start of the next, wherever .eh_frame_hdr has room for the builtins between two.
func longGaps(file *elffile.File) iter.Seq2[uint64, uint64] {
	// The usual encodings, with which the header is a sorted table of pairs of offsets from itself.
	const encodings, tableAt, entryBytes, functionSizeAt = "\x01\x1b\x03\x3b", 12, 8, 12
	return func(yield func(start, end uint64) bool) {
		segment := file.Segment(elf.PT_GNU_EH_FRAME)
		if segment == nil {
			return
		}
		header, _ := file.Read(segment.Off, segment.Filesz)
		if !bytes.HasPrefix(header, []byte(encodings)) {
			return
		}
		address := func(at int) uint64 { return segment.Vaddr + uint64(int32(binary.LittleEndian.Uint32(header[at:]))) }
		for at := tableAt; at+2*entryBytes <= len(header); at += entryBytes {
			function, next := address(at), address(at+entryBytes)
			if next < function+minBuiltinsBytes {
				continue
			}
			size, _ := file.ReadAddress(address(at+4)+functionSizeAt, 4)
			if len(size) == 4 && !yield(function+uint64(binary.LittleEndian.Uint32(size)), next) {
				return
			}
		}
	}
}

// readEntry takes the isolate's fields from those that JSEntry pushes, and reports whether they are as x86/frames.h expects.
func readEntry(code []byte, build *stepBuild) bool {
	var pushed []uint16
	for {
		instruction, err := x86asm.Decode(code, 64)
		if err != nil || instruction.Op == x86asm.RET {
			return false
		}
		if instruction.Op == x86asm.CALL {
			break
		}
		if field, ok := instruction.Args[0].(x86asm.Mem); ok && instruction.Op == x86asm.PUSH && field.Base == x86asm.R13 {
			pushed = append(pushed, uint16(field.Disp+rootBias))
		}
		code = code[instruction.Len:]
	}
	build.EntrySavesFastCall = len(pushed) == 4 && pushed[1] == build.IsolateFastFp && pushed[2] == build.IsolateFastPc
	if len(pushed) != 2 && !build.EntrySavesFastCall {
		return false
	}
	build.IsolateExitFp, build.IsolateHandler = pushed[0], pushed[len(pushed)-1]
	return true
}
