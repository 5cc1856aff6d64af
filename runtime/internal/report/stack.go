package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// A Stack is a call path. Stacks may share their frames.
type Stack struct {
	// Frames are innermost first.
	Frames []*Frame
	// Truncated says why the walk did not finish. It is empty for a whole stack.
	Truncated string
	Mode      Mode
}

// A Mode says what a script wants to know of each frame. It is spelt as in a script.
type Mode string

// The modes. The zero Mode means BpftraceMode.
const (
	BpftraceMode Mode = "bpftrace"
	PerfMode     Mode = "perf"
	RawMode      Mode = "raw"
	BuildIDMode  Mode = "build_id"
	NamesMode    Mode = "names"
)

// A Frame is a named place in the kernel or in a process.
type Frame struct {
	Kind FrameKind
	// Line has no Function if no symbol holds the frame.
	Line
	// Inlined lists the functions that were inlined at the frame, innermost first.
	Inlined []Line
	Mapping Mapping
	// Address is the frame's own in the raw and perf modes. Otherwise it is where the place was first seen.
	Address uint64
	// FileOffset is the frame's place in a user file, and Offset its distance from the start of its function.
	FileOffset, Offset uint64
	// Start is the address of the function as its file was linked, or zero.
	Start uint64
}

// A FrameKind says what sort of code a frame is in.
type FrameKind uint8

// An Interpreted frame has no address, offset or mapping. Generated code was made, and named, by a JIT compiler.
const (
	Native FrameKind = iota
	Kernel
	Interpreted
	Generated
)

// A Line is a function and, unless File is empty, a place in its source.
type Line struct {
	Function, File string
	Number         int
}

// A Mapping is a file of code, or a kernel module. It is empty for anonymous code and the kernel proper.
type Mapping struct{ Path, BuildID string }

// Name is the same for all frames of a function. One without a symbol is named by its start.
func (f *Frame) Name() string {
	switch {
	case f.Function != "":
		return f.Function
	case f.Mapping.Path != "":
		return fmt.Sprintf("[%s+%#x]", strings.Trim(path.Base(f.Mapping.Path), "[]"), cmp.Or(f.Start, f.FileOffset))
	}
	return "[unknown]"
}

// TruncationNote returns what stands for the frames that a truncated stack lacks.
func (s *Stack) TruncationNote() string { return "[truncated: " + s.Truncated + "]" }

// Hash is equal for stacks that have the same value: they agree in all that their mode asks for.
// So a path is one stack in every process, unless the mode has addresses.
func (s *Stack) Hash() uint64 {
	// maphash would not do: on arm64, chained over frames, it gives dozens of collisions among 100,000 stacks.
	var room [2048]byte
	data := appendString(room[:0], s.Truncated)
	for _, frame := range s.Frames {
		value, inlined := frame.valueIn(s.Mode)
		data = binary.AppendUvarint(data, uint64(len(inlined)))
		for _, line := range inlined {
			data = line.valueIn(s.Mode).appendTo(data)
		}
		data = value.appendTo(data)
	}
	sum := sha256.Sum256(data)
	return binary.LittleEndian.Uint64(sum[:])
}

func appendString(data []byte, s string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(s))), s...)
}

func (l Line) appendTo(data []byte) []byte {
	return binary.AppendVarint(appendString(appendString(data, l.Function), l.File), int64(l.Number))
}

func (v frameValue) appendTo(data []byte) []byte {
	data = appendString(v.line.appendTo(data), v.mapping)
	return strconv.AppendBool(binary.AppendUvarint(binary.AppendUvarint(data, v.address), v.offset), v.interpreted)
}

// A frameValue is as much of a frame as one mode asks for.
type frameValue struct {
	line            Line
	mapping         string
	address, offset uint64
	// interpreted is for the modes in which other frames have more than a line.
	interpreted bool
}

func (f *Frame) valueIn(mode Mode) (value frameValue, inlined []Line) {
	switch {
	case f.Kind == Interpreted:
		return frameValue{line: f.Line.valueIn(NamesMode), interpreted: mode != NamesMode}, nil
	case mode == BuildIDMode && f.Mapping.BuildID != "":
		return frameValue{mapping: f.Mapping.BuildID, offset: f.FileOffset}, nil
	case mode == BuildIDMode, mode == RawMode:
		return frameValue{address: f.Address}, nil
	}
	switch value.line = f.Line.valueIn(mode); {
	case mode == NamesMode:
		value.line.Function = f.Name()
	case f.Function == "":
		value.address = f.Address
	default:
		value.offset = f.Offset
	}
	if mode == PerfMode {
		value.address, value.mapping = f.Address, f.Mapping.Path
	}
	return value, f.Inlined
}

func (l Line) valueIn(mode Mode) Line {
	if l.File == "" || mode == PerfMode {
		return Line{Function: l.Function}
	}
	return l
}
