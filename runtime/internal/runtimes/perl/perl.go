// Package perl is the runtime Perl 5: which files are its interpreter, where a build keeps its
// contexts, and what they are named. step.h follows the contexts in the kernel.
package perl

//go:generate sh ../../../../bpf/include/compile -x86 step step.h -no-global-types -type build -type code_kind -type text_part

import (
	"unicode/utf8"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch"
)

// Runtime is Perl.
var Runtime = &runtimes.Runtime{
	Name: "perl", Language: "Perl",
	Step: walker.Step{Object: loadStep}, OnlyFor: arch.X86,
	Programs: []string{"perl"}, Libraries: []string{"libperl"},
	NewReader: func(run runtimes.Run) runtimes.Reader { return reader{run.Codes} },
}

// unknownFunction names a frame whose sub could not be read or sent.
const unknownFunction = "[unknown Perl function]"

type reader struct{ codes runtimes.Codes }

func (r reader) Name(functions []runtimes.Function, frame walker.Frame, _ int, withLines bool) []runtimes.Function {
	code := r.codes[frame.File]
	if code == nil {
		return append(functions, runtimes.Function{Name: unknownFunction})
	}
	if code.Decoded == nil {
		function := runtimes.Function{Name: nameOf(code)}
		function.File = text(code.Parts[stepTextPartTEXT_FILE])
		code.Decoded = function
	}
	function := code.Decoded.(runtimes.Function)
	if !withLines {
		function.File = ""
	} else if function.File != "" {
		function.Line = int(frame.Offset)
	}
	return append(functions, function)
}

func nameOf(code *runtimes.Code) string {
	kind := code.Parts[stepTextPartTEXT_KIND]
	if len(kind) == 0 {
		return unknownFunction
	}
	switch stepCodeKind(kind[0]) {
	case stepCodeKindCODE_MAIN:
		return "(main)"
	case stepCodeKindCODE_EVAL:
		return "(eval)"
	case stepCodeKindCODE_REQUIRE:
		return "(require)"
	}
	switch name, stash := text(code.Parts[stepTextPartTEXT_NAME]), text(code.Parts[stepTextPartTEXT_PACKAGE]); {
	case name == "":
		return unknownFunction
	case stash == "":
		return name
	default:
		return stash + "::" + name
	}
}

// text decodes a name, which Perl keeps in Latin-1 if it can.
func text(sent []byte) string {
	if utf8.Valid(sent) {
		return string(sent)
	}
	characters := make([]rune, len(sent))
	for i, b := range sent {
		characters[i] = rune(b)
	}
	return string(characters)
}
