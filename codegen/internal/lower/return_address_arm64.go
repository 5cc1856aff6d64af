package lower

import (
	"sonde/codegen/internal/ir"
	"sonde/lang/processor"
)

// returnAddress is for a breakpoint at a function's entry or at one of its exits. The link register has no
// signature there: it is yet to be signed, or has been authenticated. The kernel cannot probe an exit that authenticates.
func (l *lowerer) returnAddress() ir.Value { return l.register(processor.Host.Offset("lr")) }
