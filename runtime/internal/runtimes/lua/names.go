package lua

import (
	"encoding/binary"
	"fmt"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
)

const (
	// unknownFunction names a frame whose function could not be read or sent.
	unknownFunction = "[unknown Lua function]"
	// inlinedCalls stands for any calls that a trace has inlined and keeps no record of.
	inlinedCalls = "[inlined calls]"
	mainChunk    = "<main chunk>"
)

// A namer names frames from the codes that naming.h describes.
type namer struct{ codes runtimes.Codes }

// A namedCall is a function with the name that it has for one caller.
type namedCall struct {
	*function
	name string
}

func (n namer) Name(functions []runtimes.Function, frame walker.Frame, _ int, withLines bool) []runtimes.Function {
	if frame.File == uint64(stepStandInINLINED_CALLS) {
		return append(functions, runtimes.Function{Name: inlinedCalls})
	}
	call := n.call(frame.File)
	if call == nil {
		return append(functions, runtimes.Function{Name: unknownFunction})
	}
	named := runtimes.Function{Name: call.name}
	if withLines {
		named.File, named.Line = call.file, call.line(int(frame.Offset))
	}
	return append(functions, named)
}

// call returns nil for one that has not been sent.
func (n namer) call(identity uint64) *namedCall {
	sent := n.codes[identity]
	if sent == nil {
		return nil
	}
	if known, ok := sent.Decoded.(*namedCall); ok {
		return known
	}
	var function uint64
	_, _ = binary.Decode(sent.Parts[stepCallPartPART_FUNCTION], binary.NativeEndian, &function) // Without it, there is none.
	f := n.function(function)
	if f == nil {
		return nil
	}
	named := &namedCall{f, printable(sent.Parts[stepCallPartPART_NAME])}
	switch module := sent.Parts[stepCallPartPART_MODULE]; {
	case f.isChunk():
		named.name = mainChunk
	case named.name == "":
		named.name = fmt.Sprintf("function <%s:%d>", f.file, f.firstLine)
	case len(module) > 0:
		named.name = printable(module) + "." + named.name
	}
	sent.Decoded = named
	return named
}

// function returns nil for one that has not been sent.
func (n namer) function(identity uint64) *function {
	sent := n.codes[identity]
	if sent == nil {
		return nil
	}
	if sent.Decoded == nil {
		sent.Decoded = decodeFunction(&sent.Parts)
	}
	f, _ := sent.Decoded.(*function)
	return f
}
