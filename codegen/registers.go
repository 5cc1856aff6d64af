package codegen

import (
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
)

// A RegisterUse is what a probe wants of its context.
type RegisterUse struct {
	// Offsets are those that it reads one by one.
	Offsets []int
	// All is set if it has the context's address, and Stack if it walks the user stack.
	All, Stack bool
}

// RegistersUsed leaves out the pc, the stack pointer and the goroutine, which sonde's own code may read too.
func RegistersUsed(p *checked.Probe) (use RegisterUse) {
	note := func(node walk.Node) bool {
		if read, ok := node.(*checked.Context); ok {
			use.Offsets = append(use.Offsets, read.Offset)
		}
		return true
	}
	if walk.Each(p.Body, note); p.CallID != nil {
		walk.Each(p.CallID, note)
	}
	use.All, use.Stack = walk.Calls(p.Body, checked.ContextAddress), walk.Calls(p.Body, checked.UStack)
	return use
}
