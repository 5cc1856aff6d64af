// Package php is the runtime PHP: which files are its engine, where each release keeps its calls,
// and what they are named. step.h follows the calls in the kernel.
package php

//go:generate sh ../../../../bpf/include/compile step step.h -no-global-types -type build -type jit -type opcache -type text_part

import (
	"bytes"
	"strings"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
)

// Runtime is PHP.
var Runtime = &runtimes.Runtime{
	Name: "php", Language: "PHP",
	Step:     walker.Step{Object: loadStep},
	Programs: []string{"php", "opcache."}, Libraries: []string{"libphp"},
	NewReader: func(run runtimes.Run) runtimes.Reader { return reader{run.Codes} },
}

const (
	// unknownFunction names a frame whose function could not be read or sent.
	unknownFunction = "[unknown PHP function]"
	// topLevel names the code of a file or an eval that is in no function.
	topLevel = "{main}"
)

type reader struct{ codes runtimes.Codes }

func (r reader) Name(functions []runtimes.Function, frame walker.Frame, _ int, withLines bool) []runtimes.Function {
	code := r.codes[frame.File]
	if code == nil {
		return append(functions, runtimes.Function{Name: unknownFunction})
	}
	if code.Decoded == nil {
		code.Decoded = decode(code)
	}
	function := code.Decoded.(runtimes.Function)
	if !withLines {
		function.File = ""
	} else if function.File != "" {
		function.Line = int(frame.Offset)
	}
	return append(functions, function)
}

func decode(code *runtimes.Code) runtimes.Function {
	function := runtimes.Function{Name: text(code.Parts[stepTextPartTEXT_NAME])}
	function.File = text(code.Parts[stepTextPartTEXT_FILE])
	switch class := text(code.Parts[stepTextPartTEXT_CLASS]); {
	case function.Name == "" && function.File == "":
		function.Name = unknownFunction
	case function.Name == "":
		function.Name = topLevel
	case class != "":
		function.Name = class + "::" + function.Name
	}
	return function
}

// text stops at a NUL, as PHP's messages do: the name of an anonymous class goes on with its place.
func text(sent []byte) string {
	shown, _, _ := bytes.Cut(sent, []byte{0})
	return strings.ToValidUTF8(string(shown), "\uFFFD")
}
