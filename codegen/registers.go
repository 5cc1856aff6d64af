package codegen

import (
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
	"sonde/lang/probe"
)

// NoteRegisters adds what a probe reads at its own place, and at its function's entry.
// It leaves out the pc, the stack pointer and the goroutine, which sonde's own code may read too.
func NoteRegisters(p *checked.Probe, own, onEntry *probe.RegisterUse) {
	var noteIn func(use *probe.RegisterUse) func(walk.Node) bool
	noteIn = func(use *probe.RegisterUse) func(walk.Node) bool {
		return func(node walk.Node) bool {
			switch n := node.(type) {
			case *checked.Context:
				use.Offsets[n.Offset] = true
			case *checked.AtEntry:
				walk.Each(n.X, noteIn(onEntry))
			case *checked.Call:
				use.All, use.Stack = use.All || n.Fn == checked.ContextAddress || n.Fn == checked.WriteUser, use.Stack || n.Fn == checked.UStack
			}
			return true
		}
	}
	if walk.Each(p.Body, noteIn(own)); p.CallID != nil {
		walk.Each(p.CallID, noteIn(own))
	}
}
