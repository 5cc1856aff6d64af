package lower

import (
	"sonde/codegen/internal/ir"
	"sonde/lang/processor"
)

// returnAddress is for a breakpoint at a function's entry or at one of its exits.
func (l *lowerer) returnAddress() ir.Value { return l.register(processor.Host.Offset("lr")) }
