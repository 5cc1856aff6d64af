package lower

import (
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/bpf/walker"
	"sonde/codegen/internal/ir"
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

func (l *lowerer) request(stack types.Stack) ir.Value {
	request := walker.Request{
		Probe:     l.plan.ProbeID,
		Limit:     uint16(min(stack.Limit, walker.MaxDepth)),
		Addresses: stack.Mode == types.RawMode || stack.Mode == types.PerfMode,
		AtReturn:  l.breakpoint().Role == probe.AtReturn,
	}
	switch l.plan.Probe.Kind {
	case probe.Uprobe, probe.Uretprobe, probe.USDT:
		request.Context = walker.UserRegisters
	case probe.Profile, probe.Software, probe.Hardware, probe.Watchpoint:
		request.Context = walker.Sample
	}
	return ir.Const(request.Encode())
}

// walkRequest is request for a walk from the thread's registers.
func (l *lowerer) walkRequest(call *checked.Call) ir.Value {
	if call.Fn != checked.UStack || !l.isCorrected(instructionPointer) {
		return l.request(call.T.Stack)
	}
	return l.Binary(ir.Or, l.request(call.T.Stack), l.constantOf(func(b probe.Breakpoint) int64 {
		return walker.Correction(min(addedTo(instructionPointer)(b), 0), addedTo(stackPointer)(b))
	}))
}

func walkedBy(function string) scalarLowering {
	return func(l *lowerer, call *checked.Call) ir.Value {
		return l.keptStack(call, func() ir.Value { return l.Call(function, l.context, l.walkRequest(call)) })
	}
}

func (l *lowerer) userSymbol(call *checked.Call) ir.Value {
	return l.Call(walker.UserSymbol, l.scalar(call.Args[0]), l.request(types.Stack{}))
}

func (l *lowerer) stackLen(call *checked.Call) ir.Value {
	stack := l.scalar(call.Args[0])
	return l.Binary(ir.And, l.Binary(ir.Shr, stack, ir.Const(walker.DepthShift)), ir.Const(walker.DepthMask))
}

func (l *lowerer) contextAddress(*checked.Call) ir.Value { return l.Opaque(l.context) }

func (l *lowerer) funcAddress(*checked.Call) ir.Value {
	if slices.Contains(userProbes, l.plan.Probe.Kind) {
		return l.probedFunction()
	}
	if l.Host.Has(features.FuncIP) {
		return l.Helper(asm.FnGetFuncIp, l.context)
	}
	target := l.plan.Targets[0]
	if target.Name == "" {
		return ir.Const(target.Address)
	}
	address, err := l.Host.KernelSymbol(target.Name)
	if err != nil {
		l.fail("%v", err)
	}
	return ir.Const(address)
}
