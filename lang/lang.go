// Package lang turns the text of a script into a checked program.
package lang

import (
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/check"
)

// Options is everything besides its text that a script's meaning depends on.
type Options = check.Options

// Scope is what earlier units declared: settings, maps, macros and types. It is never changed.
type Scope struct{}

// Check checks one unit, and returns it with the scope for the next. earlier is nil for the first.
// The error is a diag.List, which holds the warnings too.
func Check(file *diag.File, _ *Scope, _ Options) (*checked.Program, *Scope, error) {
	return nil, nil, diag.List{diag.Errorf(diag.Span{}, "cannot check %s", file.Name)}
}
