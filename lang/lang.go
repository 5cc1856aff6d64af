// Package lang turns the text of a script into a checked program.
package lang

import (
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/check"
	"sonde/lang/internal/syntax"
	"sonde/lang/probe"
)

// MaxScriptBytes is the size of the largest script.
const MaxScriptBytes = syntax.MaxScriptBytes

type (
	// Options is everything besides its text that a script's meaning depends on.
	Options = check.Options
	// Scope is what earlier units declared: settings, maps, macros and types. It is never changed.
	Scope = check.Scope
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

// Unfinished reports whether an entry at the prompt needs another line.
func Unfinished(entry string) bool {
	_, _, more := syntax.ParseEntry(diag.NewFile("", entry))
	return more
}

// AttachPoints returns the probes that a script names, without checking the rest of it.
func AttachPoints(file *diag.File, positional []string) ([]probe.AttachPoint, error) {
	script, errs := syntax.Parse(file)
	if errs != nil {
		return nil, errs
	}
	var all []probe.AttachPoint
	for _, item := range script.Items {
		block, ok := item.(*syntax.Probe)
		if !ok {
			continue
		}
		for _, written := range block.Points {
			where := written.Range()
			points, err := check.ParseAttachPoint(written.Text, diag.Span{File: file, Start: where.Start, End: where.End}, positional)
			if err != nil {
				return nil, err
			}
			all = append(all, points...)
		}
	}
	return all, nil
}

// Builtins returns the standard library.
func Builtins() []Builtin {
	var all []Builtin
	for _, topic := range check.Library() {
		all = append(all, topic.Builtins...)
	}
	return all
}
