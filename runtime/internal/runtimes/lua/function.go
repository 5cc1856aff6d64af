package lua

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode"
)

// maxStringSource is how much of a loaded string stands for it, as in a traceback.
const maxStringSource = 45

// A function is a prototype, as the step has sent it.
type function struct {
	dialect             stepDialect
	file                string
	firstLine, lastLine int
	lines, lineMarks    []byte
}

// decodeFunction returns nil if the header, which is sent last, is missing.
func decodeFunction(parts *[8][]byte) *function {
	var header stepFunctionHeader
	if _, err := binary.Decode(parts[stepFunctionPartPART_HEADER], binary.NativeEndian, &header); err != nil {
		return nil
	}
	return &function{
		dialect: header.Dialect, firstLine: int(header.FirstLine), lastLine: int(header.LastLine), file: fileOf(parts[stepFunctionPartPART_SOURCE]),
		lines: parts[stepFunctionPartPART_LINES], lineMarks: parts[stepFunctionPartPART_LINE_MARKS],
	}
}

// isChunk is false for LuaJIT's stripped bytecode, in which every function starts at line 0.
func (f *function) isChunk() bool {
	return f.firstLine == 0 && (f.dialect != stepDialectLUAJIT || len(f.lines) > 0)
}

// fileOf takes the name of a chunk: a file's after "@", any text after "=", or else the string that was loaded.
func fileOf(source []byte) string {
	switch {
	case len(source) == 0:
		return "?"
	case source[0] == '@' || source[0] == '=':
		return printable(source[1:])
	}
	line, _, _ := bytes.Cut(source[:min(len(source), maxStringSource)], []byte("\n"))
	if len(line) < len(source) {
		return `[string "` + printable(line) + `..."]`
	}
	return `[string "` + printable(line) + `"]`
}

// printable is for strings of Lua's, which may have any bytes.
func printable(text []byte) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, string(text))
}

// line takes a place, which is one more than the index of an instruction, and 0 where that is not known.
func (f *function) line(place int) int {
	if place <= 0 {
		return f.firstLine
	}
	switch f.dialect {
	case stepDialectLUA_54:
		return f.lineByDifferences(place - 1)
	case stepDialectLUA_51:
		line, _ := element(f.lines, place-1, 4)
		return line
	}
	// LuaJIT's first instruction is a header that has no entry, and entries are as narrow as they can be.
	width := 4
	if span := f.lastLine - f.firstLine; span < 1<<8 {
		width = 1
	} else if span < 1<<16 {
		width = 2
	}
	line, listed := element(f.lines, place-2, width)
	if !listed && place > 1 {
		return 0
	}
	return f.firstLine + line
}

// lineByDifferences adds up a byte for each instruction, from the last mark that gives a line outright.
func (f *function) lineByDifferences(pc int) int {
	if pc >= len(f.lines) {
		return 0
	}
	line, from := f.firstLine, 0
	for i := 0; ; i += 2 {
		marked, _ := element(f.lineMarks, i, 4)
		markedLine, listed := element(f.lineMarks, i+1, 4)
		if !listed || marked > pc {
			break
		}
		line, from = markedLine, marked+1
	}
	for _, difference := range f.lines[from : pc+1] {
		line += int(int8(difference))
	}
	return line
}

// element returns one of an array of unsigned numbers.
func element(array []byte, index, width int) (value int, listed bool) {
	if index < 0 || index >= len(array)/width {
		return 0, false
	}
	var word [4]byte
	copy(word[:], array[index*width:][:width])
	return int(binary.LittleEndian.Uint32(word[:])), true
}
