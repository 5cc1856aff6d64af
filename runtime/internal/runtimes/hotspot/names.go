package hotspot

// codes.h describes what the step sends.

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf16"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
)

const (
	// unknownMethod names a frame whose method could not be read or sent.
	unknownMethod = "[unknown Java method]"
	// maxScopes is the step's bound on the methods of one frame.
	maxScopes = 128
)

// A method is one of Java's, or a stub.
type method struct {
	name, file string
	lines      []lineStart
}

func (r *reader) Name(functions []runtimes.Function, frame walker.Frame, _ int, withLines bool) []runtimes.Function {
	first := len(functions)
	for code, place := frame.File, frame.Offset; len(functions)-first < maxScopes; {
		inlining, inlines := r.inlining(code)
		if !inlines {
			functions = append(functions, r.function(code, place, withLines))
			break
		}
		functions = append(functions, r.function(inlining.Method, place, withLines))
		code, place = inlining.InnerCode, uint32(inlining.InnerPlace)
	}
	slices.Reverse(functions[first:])
	return functions
}

func (r *reader) inlining(code uint64) (inlining stepInlining, found bool) {
	sent := r.codes[code]
	if sent == nil || len(sent.Parts[stepCodePartPART_INLINING]) == 0 {
		return inlining, false
	}
	if sent.Decoded == nil {
		_, _ = binary.Decode(sent.Parts[stepCodePartPART_INLINING], binary.NativeEndian, &inlining) // Without it, there are no names.
		sent.Decoded = inlining
	}
	inlining, found = sent.Decoded.(stepInlining)
	return inlining, found
}

func (r *reader) function(code uint64, bci uint32, withLines bool) runtimes.Function {
	sent := r.codes[code]
	if sent == nil {
		return runtimes.Function{Name: unknownMethod}
	}
	m, decoded := sent.Decoded.(*method)
	if !decoded {
		m = decodeMethod(&sent.Parts)
		sent.Decoded = m
	}
	function := runtimes.Function{Name: m.name}
	if !withLines {
		return function
	}
	if line := lineAt(m.lines, bci); line > 0 && m.file != "" {
		function.File, function.Line = m.file, line
	}
	return function
}

func decodeMethod(parts *[8][]byte) *method {
	if stub, _, _ := bytes.Cut(parts[stepCodePartPART_STUB], []byte{0}); len(stub) > 0 {
		return &method{name: text(stub)}
	}
	class, name, coding := text(parts[stepCodePartPART_CLASS]), text(parts[stepCodePartPART_METHOD]), parts[stepCodePartPART_CODING]
	if class == "" || name == "" || len(coding) == 0 {
		return &method{name: unknownMethod}
	}
	// A hidden class has an address after its name, and Java prints a slash before that.
	class = strings.Replace(strings.ReplaceAll(class, "/", "."), "+0x", "/0x", 1)
	return &method{class + "." + name, text(parts[stepCodePartPART_SOURCE]), decodeLines(parts[stepCodePartPART_LINES], coding[0])}
}

// text decodes modified UTF-8, which gives each unit of UTF-16 up to three bytes.
func text(data []byte) string {
	units := make([]uint16, 0, len(data))
	for len(data) > 0 {
		unit, size := uint16(data[0]), 1
		switch {
		case unit&0xe0 == 0xc0 && len(data) >= 2:
			unit, size = unit&0x1f<<6|uint16(data[1]&0x3f), 2
		case unit&0xf0 == 0xe0 && len(data) >= 3:
			unit, size = unit<<12|uint16(data[1]&0x3f)<<6|uint16(data[2]&0x3f), 3
		}
		units, data = append(units, unit), data[size:]
	}
	return string(utf16.Decode(units))
}
