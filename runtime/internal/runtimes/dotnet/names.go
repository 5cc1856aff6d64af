package dotnet

// methods.h describes what the step sends.

import (
	"encoding/binary"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/elffile"
)

const (
	// unknownMethod names a frame whose method could not be read or sent.
	unknownMethod = "[unknown .NET method]"
	stub          = "[.NET stub]"
)

// A method is one compilation of it.
type method struct {
	stepMethodRow
	name   string
	bounds []bound
}

func (r *reader) Name(functions []runtimes.Function, frame walker.Frame, pid int, withLines bool) []runtimes.Function {
	switch {
	case frame.File == uint64(stepSpecialCodeSTUB_CODE):
		return append(functions, runtimes.Function{Name: stub})
	case frame.Offset&uint32(stepPlaceFlagCALLS_FUNCLET) != 0:
		return functions
	}
	function := runtimes.Function{Name: unknownMethod}
	m := decoded(r.codes, frame.File, decodeMethod)
	if m == nil {
		return append(functions, function)
	}
	if in := decoded(r.codes, m.Module, decodeModule); in != nil {
		if in.needsLoading(pid, withLines) {
			before := in.size()
			r.views.with(pid, func(view *elffile.View) { in.load(pid, view, withLines) })
			r.charge(in.size() - before)
		}
		if in.assembly != nil && m.name == "" {
			m.name = in.name(uint64(m.Row))
		}
		if withLines && in.assembly != nil && in.lines != nil && len(m.bounds) > 0 {
			function.Source = in.lines.sourceAt(uint64(m.Row), ilOffsetAt(m.bounds, frame.Offset))
		}
	}
	if m.name != "" {
		function.Name = m.name
	}
	return append(functions, function)
}

// decoded returns what a code's parts say, or nil if it has not been sent or is of another kind.
func decoded[T any](codes runtimes.Codes, code uint64, decode func(*[8][]byte) *T) *T {
	sent := codes[code]
	if sent == nil {
		return nil
	}
	if sent.Decoded == nil {
		sent.Decoded = decode(&sent.Parts)
	}
	value, _ := sent.Decoded.(*T)
	return value
}

func decodeMethod(parts *[8][]byte) *method {
	m := &method{name: string(parts[stepCodePartPART_NAME])}
	_, _ = binary.Decode(parts[stepCodePartPART_METHOD], binary.NativeEndian, &m.stepMethodRow) // One with a name has no row.
	m.bounds = decodeBounds(parts[stepCodePartPART_BOUNDS], m.PacksBounds != 0)
	return m
}
