package v8

// This file names frames from the records that the step has sent: see functions.h.

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf16"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
)

const (
	unknownFunction = "[unknown JavaScript function]"
	unknownInlined  = "[unknown inlined functions]"
	anonymous       = "<anonymous>"
	// maxInlining is far deeper than V8 inlines. It ends a cycle.
	maxInlining = 256
)

type function struct {
	name   string
	script uint64
	start  int
	// rows are those of its bytecode, for Maglev's frames.
	rows []row
}

// record returns a *script, a *function, a *code or nil.
func (r *reader) record(identity uint64) any {
	sent := r.codes[identity]
	if sent == nil {
		return nil
	}
	if sent.Decoded == nil {
		sent.Decoded = r.decode(&sent.Parts)
	}
	return sent.Decoded
}

func (r *reader) decode(parts *[8][]byte) any {
	var header stepRecord
	_, _ = binary.Decode(parts[stepPartPART_HEADER], binary.NativeEndian, &header) // Without it, there is no type.
	switch stepRecordType(header.Type) {
	case stepRecordTypeRECORD_SCRIPT:
		return &script{
			name: pathOf(decodeName(parts[stepPartPART_NAME])), linesBefore: int(header.Start), length: int(header.Length),
			sent:     units(joinParts(parts[stepPartPART_SOURCE:]), int(header.Width)),
			embedded: embeddedText{header.Parent, header.EmbeddedAt, uint32(header.Width)},
		}
	case stepRecordTypeRECORD_FUNCTION:
		return &function{cmp.Or(decodeName(parts[stepPartPART_NAME]), anonymous), header.Parent, int(header.Start), decodeRows(parts[stepPartPART_POSITIONS], header.Major)}
	case stepRecordTypeRECORD_CODE:
		return r.decodeCode(header, parts)
	}
	return nil
}

func (r *reader) decodeCode(header stepRecord, parts *[8][]byte) *code {
	table, deopt := parts[stepPartPART_POSITIONS], parts[stepPartPART_DEOPT]
	if header.Length == 0 {
		table = nil // The part may have instructions.
	}
	c := &code{
		function: header.Parent, rows: decodeRows(table, header.Major), cut: len(table) < int(header.Length),
		inlinings: parts[stepPartPART_INLININGS], inlined: parts[stepPartPART_INLINED],
		exits: deopt[min(int(header.DeoptExits)*wordBytes, len(deopt)):],
	}
	switch header.Tier {
	case stepTierBASELINE:
		c.rows = baselineRows(c.rows, parts[stepPartPART_OFFSETS], parts[stepPartPART_BYTECODE], r.bytecodeSizes[header.Major])
	case stepTierMAGLEV:
		c.decodeMaglev(header, parts)
	}
	return c
}

// joinParts stops after the first that is not full.
func joinParts(parts [][]byte) (joined []byte) {
	const partBytes = 64 << 10
	for _, part := range parts {
		if joined = append(joined, part...); len(part) < partBytes {
			break
		}
	}
	return joined
}

func decodeName(pieces []byte) string {
	var name []uint16
	for {
		var header stepPieceHeader
		n, err := binary.Decode(pieces, binary.NativeEndian, &header)
		if err != nil || int(header.Bytes) > len(pieces)-n {
			return string(utf16.Decode(name))
		}
		end := n + int(header.Bytes)
		name = append(name, units(pieces[n:end], int(header.Width))...)
		pieces = pieces[min((end+wordBytes-1)&-wordBytes, len(pieces)):]
	}
}

func (r *reader) Name(functions []runtimes.Function, frame walker.Frame, pid int, withLines bool) []runtimes.Function {
	switch frame.File {
	case uint64(stepLabelLABEL_WASM):
		return append(functions, runtimes.Function{Name: "[WebAssembly]"})
	case uint64(stepLabelLABEL_REGEXP):
		return append(functions, runtimes.Function{Name: "[regular expression]"})
	}
	compiled, ok := r.record(frame.File).(*code)
	if !ok {
		return append(functions, r.function(site{function: frame.File, offset: -1}, pid, withLines))
	}
	frames, all := compiled.framesAt(int64(frame.Offset))
	if !all {
		functions = append(functions, runtimes.Function{Name: unknownInlined})
	}
	for _, at := range slices.Backward(frames) {
		functions = append(functions, r.function(at, pid, withLines))
	}
	return functions
}

func (r *reader) function(at site, pid int, withLines bool) runtimes.Function {
	known, ok := r.record(at.function).(*function)
	if !ok {
		return runtimes.Function{Name: unknownFunction}
	}
	named := runtimes.Function{Name: known.name}
	source, ok := r.record(known.script).(*script)
	if !ok {
		return named
	}
	if !source.studied {
		source.study(pid, &r.files)
	}
	if class := source.members[int32(known.start)]; class != "" && !strings.HasPrefix(known.name, class+".") {
		named.Name = class + "." + known.name
	}
	if withLines {
		named.File, named.Line = cmp.Or(source.name, anonymous), source.line(known.scriptOffset(at))
	}
	return named
}

// scriptOffset gives a site that is not known the function's start.
func (f *function) scriptOffset(at site) int {
	if at.inBytecode {
		position, _ := rowBefore(f.rows, int64(at.offset)+1)
		at.offset = position.offset()
	}
	if at.offset < 0 {
		return f.start
	}
	return at.offset
}
