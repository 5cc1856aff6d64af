package values

import (
	"strings"

	"sonde/lang/probe"
	"sonde/runtime/internal/report"
)

// IsDropped reports whether the settings hide the row with this key, for the stacks in it.
func (d *Decoder) IsDropped(symbolics []Symbolic, key []byte) bool {
	hasStack, kept := false, d.Config.KeepStacksThrough == ""
	for _, s := range symbolics {
		if !IsStack(s.Type) {
			continue
		}
		v := s.In(key)
		stack := d.name(v).value.(*report.Stack)
		onlyError := d.Config.DropErrorOnlyStacks && v.Word() != 0 && len(stack.Frames) == 0
		if onlyError || passesThrough(stack, d.Config.DropStacksThrough) {
			return true
		}
		hasStack, kept = true, kept || passesThrough(stack, d.Config.KeepStacksThrough)
	}
	return hasStack && !kept
}

// passesThrough reports whether a stack has one of some functions, and none of those among them that start with "!".
func passesThrough(stack *report.Stack, functions string) (passes bool) {
	if functions == "" {
		return false
	}
	for _, alternative := range probe.Alternatives(functions) {
		pattern, excepts := strings.CutPrefix(alternative, "!")
		if excepts && hasFunction(stack, pattern) {
			return false
		}
		passes = passes || !excepts && hasFunction(stack, pattern)
	}
	return passes
}

// hasFunction takes a C++ function's name with or without its parameters, and an interpreted
// function's with or without what encloses it.
func hasFunction(stack *report.Stack, pattern string) bool {
	withParameters := pattern + "(*"
	for _, frame := range stack.Frames {
		name := frame.Function
		if name != "" && (probe.Match(pattern, name) || probe.Match(withParameters, name)) ||
			frame.Kind == report.Interpreted && probe.Match(pattern, name[strings.LastIndexByte(name, '.')+1:]) {
			return true
		}
	}
	return false
}
