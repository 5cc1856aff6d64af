package lua

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
)

const (
	// unknownFunction names a frame whose function could not be read or sent.
	unknownFunction = "[unknown Lua function]"
	mainChunk       = "<main chunk>"
)

// A namer names frames from the codes that naming.h describes.
type namer struct{ codes runtimes.Codes }

// A namedCall is a function with the name that it has for one caller.
type namedCall struct {
	*function
	name string
}

func (n namer) Name(functions []runtimes.Function, frame walker.Frame, _ int, withLines bool) []runtimes.Function {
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
	var call stepCall
	_, _ = binary.Decode(sent.Parts[0], binary.NativeEndian, &call) // Without it, there is no function.
	f := n.function(call.Function)
	if f == nil {
		return nil
	}
	named := &namedCall{f, mainChunk}
	if !f.isChunk() {
		named.name = cmp.Or(n.exportedName(call.Export), n.nameInCaller(call), fmt.Sprintf("function <%s:%d>", f.file, f.firstLine))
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

func (n namer) exportedName(identity uint64) string {
	sent := n.codes[identity]
	if sent == nil {
		return ""
	}
	module, key := printable(sent.Parts[stepExportPartPART_MODULE]), printable(sent.Parts[stepExportPartPART_KEY])
	if module == "" || key == "" {
		return key
	}
	return module + "." + key
}

// nameInCaller goes further than a traceback in one way: what pcall or xpcall calls is their first argument.
func (n namer) nameInCaller(call stepCall) string {
	caller := n.function(call.Caller)
	if caller == nil {
		return ""
	}
	pc := int(call.Place) - 1
	instruction := caller.instruction(pc)
	if instruction.does != calls {
		return ""
	}
	name := caller.nameOf(instruction.first, pc)
	switch {
	case call.Between == 0:
		return name
	case name == "pcall" || name == "xpcall":
		return caller.nameOf(instruction.first+caller.dialect.firstArgument(), pc)
	}
	return ""
}
