package lower

import "sonde/codegen/internal/ir"

// releaseScratch is scratch_release of scratch.h, without the cost of a call. The add must be a barrier, as any atomic one is here.
func (l *lowerer) releaseScratch() { l.AtomicAdd(l.scratch, ir.Const(-1)) }
