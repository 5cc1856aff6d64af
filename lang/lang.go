// Package lang turns the text of a script into a checked program.
package lang

import (
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/check"
	"sonde/lang/internal/syntax"
)

// MaxScriptBytes is the size of the largest script.
const MaxScriptBytes = syntax.MaxScriptBytes

type (
	// Options is everything besides its text that a script's meaning depends on.
	Options = check.Options
	// Scope is what earlier units declared: settings, maps, macros and types. It is never changed.
	Scope = check.Scope
	// Entry is what one unit at a prompt does, besides declaring.
	Entry = check.Entry
	// Builtin is one entry of the standard library.
	Builtin = check.Builtin
)

// Check checks one unit, and returns it with the scope for the next. earlier is nil for the first.
// The error is a diag.List, which holds the warnings too.
func Check(file *diag.File, earlier *Scope, options Options) (*checked.Program, *Scope, error) {
	program, scope, errs := check.Unit(file, earlier, options)
	if errs != nil {
		return nil, nil, errs
	}
	return program, scope, nil
}

// CheckLate checks the user probes of an earlier unit again, for the targets that the System now
// gives, which are in a file that has been loaded since. present is the latest scope.
func CheckLate(unit, present *Scope, options Options) (*checked.Program, *Scope, error) {
	program, scope, errs := check.Late(unit, present, options)
	if errs != nil {
		return nil, nil, errs
	}
	return program, scope, nil
}

// Unfinished reports whether an entry at the prompt needs another line.
func Unfinished(entry string) bool {
	_, _, more := syntax.ParseEntry(diag.NewFile("", entry))
	return more
}

// Builtins returns the standard library.
func Builtins() []Builtin {
	var all []Builtin
	for _, topic := range check.Library() {
		all = append(all, topic.Builtins...)
	}
	return all
}
