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

	"sonde/usym/elffile"
)

const (
	// entryReach is more than the builtins that precede JSEntry.
	entryReach       = 256 << 10
	minBuiltinsBytes = 1 << 20
)

func findBuiltins(file *elffile.File, build *stepBuild) error {
	p := processors[file.Arch()]
	for start, end := range longGaps(file) {
		offset, inFile := file.Offset(start)
		code, _ := file.ReadAddress(start, entryReach)
		_, entry, found := bytes.Cut(code, []byte(p.entryStart))
		if found && inFile && end > start && offset+(end-start) < 1<<32 && useSavedFields(p.savedFields(entry), build) {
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

// useSavedFields reports whether they are as the step expects of an entry frame.
func useSavedFields(saved []uint16, build *stepBuild) bool {
	build.EntrySavesFastCall = len(saved) == 4 && saved[1] == build.IsolateFastFp && saved[2] == build.IsolateFastPc
	if len(saved) != 2 && !build.EntrySavesFastCall {
		return false
	}
	build.IsolateExitFp, build.IsolateHandler = saved[0], saved[len(saved)-1]
	return true
}
