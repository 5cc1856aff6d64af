// Package golang is Go's runtime: the rules and names in a program's pclntab, and the ways between a thread's stacks.
package golang

//go:generate sh ../../../../bpf/include/compile step step.h -no-global-types -type go_rule

import (
	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
)

// Runtime is Go's. Its frames are native ones, so it needs no Reader.
var Runtime = &runtimes.Runtime{
	Name: "go", Language: "Go",
	Step:  walker.Step{Object: loadStep, OwnStacks: true},
	Rules: Rules, Names: Names, Tasks: goroutines,
}
