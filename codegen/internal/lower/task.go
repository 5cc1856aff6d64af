package lower

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/lang/checked"
	"sonde/lang/types"
)

type scalarLowering func(*lowerer, *checked.Call) ir.Value

// fromHelper is the lowering of a call that gives a helper's result.
func fromHelper(helper asm.BuiltinFunc) scalarLowering {
	return func(l *lowerer, call *checked.Call) ir.Value {
		return l.convert(l.Helper(helper), types.Uint64, call.T)
	}
}

// The halves of a helper's result that holds two numbers.
const lowHalf, highHalf = false, true

func halfOf(helper asm.BuiltinFunc, high bool) scalarLowering {
	return func(l *lowerer, _ *checked.Call) ir.Value {
		if high {
			return l.Binary(ir.Shr, l.Helper(helper), ir.Const(32))
		}
		return l.Extend(l.Helper(helper), 4, false)
	}
}

// inNamespace is the lowering of pid or tid.
func inNamespace(function string, high bool) scalarLowering {
	return func(l *lowerer, call *checked.Call) ir.Value {
		if l.Host.PIDNamespace {
			return l.call32(function)
		}
		return halfOf(asm.FnGetCurrentPidTgid, high)(l, call)
	}
}

func (l *lowerer) childPID(*checked.Call) ir.Value { return ir.Const(l.Host.ChildPID) }

func (l *lowerer) comm(call *checked.Call) writer {
	if l.iteratesThreads() {
		return l.readString(l.kernelField(l.iteratedTask(), "task_struct", "comm"), call.T.Size, call.At)
	}
	return func(to ir.Value, how padding) {
		if how == exact { // From Linux 5.17 to 6.3 the helper does not pad the name.
			l.zero(to, call.T.Size)
		}
		l.Helper(asm.FnGetCurrentComm, to, ir.Const(call.T.Size))
	}
}

// commOf finds a task as the kernel's find_pid_ns does, in the tree of the initial namespace.
// The kernel's own function for this is not open to all programs, nor in all kernels.
func (l *lowerer) commOf(call *checked.Call) writer {
	const (
		// An entry of an xarray with these low bits is a node, which has 64 slots.
		tagMask, nodeTag, slotMask = 3, 2, 63
		// levels is enough for the 22 bits of a pid.
		levels = 4
	)
	pid, missing := l.scalar(call.Args[0]), new(ir.Block)
	own := l.follow(l.Helper(asm.FnGetCurrentTask), "task_struct", "thread_pid")
	namespace := l.follow(l.kernelField(own, "pid", "numbers"), "upid", "ns")
	entry := l.Copy(l.follow(namespace, "pid_namespace", "idr.idr_rt.xa_head"))
	for range levels {
		l.If(ir.Eq, l.Binary(ir.And, entry, ir.Const(tagMask)), ir.Const(nodeTag), func() {
			node := l.Binary(ir.Sub, entry, ir.Const(nodeTag))
			slot := l.Binary(ir.And, l.Binary(ir.Shr, pid, l.readKernel(l.kernelField(node, "xa_node", "shift"), 1)), ir.Const(slotMask))
			l.Set(entry, l.follow(l.Binary(ir.Add, node, l.Binary(ir.Mul, slot, ir.Const(layout.WordSize))), "xa_node", "slots"))
		})
	}
	name := l.Copy(ir.Value{})
	l.JumpIf(ir.Ne, l.readKernel(l.kernelField(l.kernelField(entry, "pid", "numbers"), "upid", "nr"), 4), pid, missing)
	task := l.Binary(ir.Sub, l.follow(entry, "pid", "tasks"), l.kernelOffset("task_struct", "pid_links"))
	l.Set(name, l.kernelField(task, "task_struct", "comm"))
	l.Enter(missing)
	return l.readString(name, call.T.Size, call.At)
}

func (l *lowerer) bootClockPlus(offset int64) ir.Value {
	return l.Binary(ir.Add, l.Helper(asm.FnKtimeGetBootNs), ir.Const(offset))
}

func (l *lowerer) nsecs(call *checked.Call) ir.Value {
	switch {
	case call.Clock == types.BootClock:
		return l.bootClockPlus(0)
	case call.Clock == types.MonotonicClock:
		return l.Helper(asm.FnKtimeGetNs)
	case call.Clock == types.TAIClock && l.Host.Has(features.TAIClock):
		return l.Helper(asm.FnKtimeGetTaiNs)
	}
	return l.bootClockPlus(l.Host.TAIOffset)
}

func (l *lowerer) elapsed(*checked.Call) ir.Value { return l.bootClockPlus(-l.Host.Start) }

func (l *lowerer) perCPUAddress(call *checked.Call) ir.Value {
	id, err := l.kernelVariable(call.Text)
	if err != nil {
		l.fail("%v", err)
	}
	variable := ir.Value{Kind: ir.Variable, N: int64(id)}
	if len(call.Args) == 0 {
		return l.Opaque(l.Track(l.Helper(asm.FnThisCpuPtr, variable)))
	}
	return l.Opaque(l.Track(l.Helper(asm.FnPerCpuPtr, variable, l.scalar(call.Args[0]))))
}

func (l *lowerer) kernelVariable(name string) (btf.TypeID, error) {
	spec, err := l.Host.Types.Spec()
	if err != nil {
		return 0, err
	}
	variable, err := ktypes.First[*btf.Var](spec, name)
	if err != nil {
		return 0, err
	}
	return spec.TypeID(variable)
}

// toHelper is the lowering of a call that passes its argument to a helper.
func toHelper(helper asm.BuiltinFunc, name string) func(*lowerer, *checked.Call) {
	return func(l *lowerer, call *checked.Call) {
		l.checkResult(l.Helper(helper, l.scalar(call.Args[0])), name, call.At)
	}
}

func (l *lowerer) override(call *checked.Call) {
	l.Helper(asm.FnOverrideReturn, l.context, l.scalar(call.Args[0]))
}

func (l *lowerer) writeUser(call *checked.Call) ir.Value {
	to, from, length := l.untagged(l.scalar(call.Args[0]), types.User), l.rawPlace(call.Args[1]), l.scalar(call.Args[2])
	// The helper's size must be known not to be zero.
	wrote := l.Copy(ir.Const(1))
	l.If(ir.Ne, length, ir.Value{}, func() {
		last := l.Clamp(l.Binary(ir.Sub, length, ir.Const(1)), call.Args[1].Type().Size-1)
		result := l.Helper(asm.FnProbeWriteUser, to, from, l.Track(l.Binary(ir.Add, last, ir.Const(1))))
		l.checkResult(result, "probe_write_user", call.At)
		l.Set(wrote, l.Binary(ir.Xor, l.NonZero(result), ir.Const(1)))
	})
	return wrote
}
