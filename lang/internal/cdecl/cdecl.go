// Package cdecl reads the C in a script, and in the headers that it includes.
// It needs no compiler, and no kernel headers where there is BTF.
package cdecl

import (
	"sonde/lang/diag"
	"sonde/lang/host"
	"sonde/lang/types"
)

// Options says where headers and the kernel's types come from.
type Options struct {
	System      host.System
	LookupEnv   func(name string) (string, bool) // nil for an empty environment
	IncludeDirs []string                         // -I
	Includes    []string                         // --include
}

// Declarations is what some C text declares. Nil declares nothing.
type Declarations struct{}

// Parse reads pieces of C as one text, after the headers of Options.Includes. A piece is a
// preprocessor line, a declaration, whose last semicolon is optional, or a whole header.
func Parse(pieces []diag.Span, _ Options) (*Declarations, diag.List) {
	if len(pieces) == 0 {
		return nil, nil
	}
	return nil, diag.List{diag.Errorf(pieces[0], "cannot read C")}
}

// Type returns the type called "struct x", "union x", "enum x" or a typedef's name, or nil.
func (d *Declarations) Type(string) *types.Type { return nil }

// Enumerator returns the enum that has a value called name, or nil.
func (d *Declarations) Enumerator(string) *types.Type { return nil }

// Macro returns the text that a #define without parameters stands for.
func (d *Declarations) Macro(string) (text string, ok bool) { return "", false }
