package lower

// The order in which other CPUs see a program's loads and stores. bpf/include/base.h has the rules.

import (
	"sonde/bpf/routines"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/lang/processor"
)

// fence is FENCE of base.h.
func (l *lowerer) fence() {
	if processor.Host.WeakOrder {
		l.Call(routines.Fence)
	}
}

// ifWeakOrder builds code that only a processor with a weak order needs, and then only rarely.
func (l *lowerer) ifWeakOrder(cond ir.Cond, operand func() ir.Value, body func()) {
	if processor.Host.WeakOrder {
		l.Rarely(cond, operand(), ir.Value{}, body)
	}
}

// releaseScratch is scratch_release of scratch.h, without the cost of a call.
func (l *lowerer) releaseScratch() {
	l.ifWeakOrder(ir.Ne, func() ir.Value { return l.Load(l.scratch.Plus(routines.ScratchShared), layout.WordSize) }, l.fence)
	l.AtomicAdd(l.scratch, ir.Const(-1))
}
