package lower

import (
	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
)

// returnAddress is for a breakpoint at a function's entry or at one of its exits.
func (l *lowerer) returnAddress() ir.Value {
	return l.readNumber(asm.FnProbeReadUser, l.register(stackPointer), layout.WordSize)
}
