package lower

import "sonde/codegen/internal/ir"

// releaseScratch is scratch_release of scratch.h, without the cost of a call.
func (l *lowerer) releaseScratch() { l.AtomicAdd(l.scratch, ir.Const(-1)) }
