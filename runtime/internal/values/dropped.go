package values

import (
	"strings"

	"sonde/lang/probe"
)

// IsDropped reports whether the settings hide the row with this key, for the stacks in it.
func (r *Renderer) IsDropped(symbolics []Symbolic, key []byte) bool {
	hasStack, kept := false, r.Config.KeepStacksThrough == ""
	for _, s := range symbolics {
		if !IsStack(s.Type) {
			continue
		}
		v := s.In(key)
		onlyError := r.Config.DropErrorOnlyStacks && v.Word() != 0 && r.identityText(v, true) == "\n"
		if onlyError || r.passesThrough(v, r.Config.DropStacksThrough) {
			return true
		}
		hasStack, kept = true, kept || r.passesThrough(v, r.Config.KeepStacksThrough)
	}
	return hasStack && !kept
}

// passesThrough takes a C++ function's name with or without its parameters, and a Python
// function's with or without what encloses it.
func (r *Renderer) passesThrough(stack Value, functions string) bool {
	if functions == "" {
		return false
	}
	frames := r.Resolve(stack).Frames
	for _, pattern := range probe.Alternatives(functions) {
		withParameters := pattern + "(*"
		for i := range frames {
			name := frames[i].Symbol
			if name != "" && (probe.Match(pattern, name) || probe.Match(withParameters, name)) ||
				frames[i].Interpreted && probe.Match(pattern, name[strings.LastIndexByte(name, '.')+1:]) {
				return true
			}
		}
	}
	return false
}
