package lower

// What the breakpoints of a user probe do to decide whether its block is due: see probe.Breakpoint.

import (
	"cmp"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/routines"
	"sonde/bpf/walker"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/plan"
	"sonde/lang/probe"
	"sonde/lang/processor"
)

// trackCall does a breakpoint's own work, and leaves the program if the block is not due.
func (l *lowerer) trackCall() {
	b, finish := l.breakpoint(), l.finish
	leaveIf := func(cond ir.Cond, value ir.Value) { l.If(cond, value, ir.Value{}, func() { finish(ir.Value{}) }) }
	if b.Condition.Code != 0 {
		tested := processor.Host.Offset(cmp.Or(b.Condition.Register, processor.Host.Flags))
		leaveIf(ir.Eq, l.call32(routines.Jumps, l.constantOf(conditionOf), l.register(tested)))
	}
	if b.FaultsIn {
		return
	}
	if b.Role == probe.Enters {
		l.noteEntry()
	}
	if b.NeedsEntry {
		leaveIf(ir.Eq, l.hasEntered())
	}
	if b.Group == 0 {
		return
	}
	group, call := l.constantOf(groupOf), l.callID(nil)
	if b.ConfirmsJump {
		l.Call(routines.ConfirmJump, group, call)
	}
	switch b.Role {
	case probe.Usual:
		leaveIf(ir.Ne, l.call32(routines.UntrackCall, group, call))
	case probe.AtReturn:
		leaveIf(ir.Eq, l.probedFunction())
	case probe.AtCaller:
		leaveIf(ir.Eq, l.call32(routines.BackInCaller, group, call, l.register(instructionPointer)))
	case probe.TracksToCallee:
		l.Call(routines.TrackCall, group, call, l.probedFunction())
	case probe.AtNextTailCall:
		l.Call(routines.ExpectJump, group, call)
	case probe.TracksToCaller:
		l.trackToCaller(group, call)
	case probe.AtCall:
		l.Call(routines.NoteCall, group, call, l.register(instructionPointer))
	case probe.JumpsPastCall:
		l.Call(routines.JumpPastCall, group, call, l.register(instructionPointer))
	}
	if b.Role == probe.AtReturn || b.Role == probe.AtCaller {
		l.finish = func(result ir.Value) {
			l.Call(routines.UntrackCall, group, l.callID(nil))
			finish(result)
		}
	}
}

func (l *lowerer) trackToCaller(group, call ir.Value) {
	function, process := l.probedFunction(), inNamespace(walker.ProcessID, highHalf)(l, nil)
	returnAddress := l.returnAddress()
	try := func() ir.Value {
		return l.call32(routines.TrackToCaller, group, call, function, returnAddress, process)
	}
	failed := l.Copy(try())
	if l.breakpoint().Waits {
		l.Rarely(ir.Eq, failed, ir.Const(routines.Requested), func() {
			l.Call(routines.AwaitResponse, group, returnAddress, process)
			l.Set(failed, try())
		})
	}
	l.Rarely(ir.Ne, failed, ir.Value{}, func() { l.AtomicAdd(l.newLoss(plan.ReturnMissed, l.span, nil), ir.Const(1)) })
}

// A call that was under way when the probes went live has had no entry, so its return does not
// count. To know those, each entry sets a byte of a table, by a hash of its process and its place on
// the stack. No byte is ever cleared, since no call can begin at the place of one that is still
// open. So the table cannot fill up and lose a return. A word before it has the time of the first entry.
const entryBits = 18

func (l *lowerer) entries() ir.Value {
	name := l.Name + "_entries"
	if !slices.ContainsFunc(l.Plan.Specs, func(spec *ebpf.MapSpec) bool { return spec.Name == name }) {
		l.Plan.Specs = append(l.Plan.Specs, &ebpf.MapSpec{Name: name, Type: ebpf.Array, KeySize: 4, ValueSize: layout.WordSize + 1<<entryBits, MaxEntries: 1})
	}
	return ir.Value{Kind: ir.MapValue, Name: name}
}

func (l *lowerer) entryByte() ir.Value {
	const goldenRatio = uint64(0x9e3779b97f4a7c15)
	process := l.Binary(ir.Mul, halfOf(asm.FnGetCurrentPidTgid, highHalf)(l, nil), ir.Const(goldenRatio))
	hash := l.Binary(ir.Mul, l.Binary(ir.Xor, process, l.callID(nil)), ir.Const(goldenRatio))
	index := l.Clamp(l.Binary(ir.Shr, hash, ir.Const(64-entryBits)), 1<<entryBits-1)
	return l.Track(l.Binary(ir.Add, l.entries().Plus(layout.WordSize), index))
}

func (l *lowerer) noteEntry() {
	l.Rarely(ir.Eq, l.Load(l.entries(), layout.WordSize), ir.Value{}, func() { l.Store(l.entries(), layout.WordSize, l.Helper(asm.FnKtimeGetNs)) })
	l.Store(l.entryByte(), 1, ir.Const(1))
}

// hasEntered also holds in a task that is younger than the first entry, since a child returns from the calls of its parent.
func (l *lowerer) hasEntered() ir.Value {
	entered := l.Copy(l.Load(l.entryByte(), 1))
	l.Rarely(ir.Eq, entered, ir.Value{}, func() {
		started := l.readKernel(l.kernelField(l.Helper(asm.FnGetCurrentTask), "task_struct", "start_time"), layout.WordSize)
		// With no entry yet, the subtraction gives the greatest time.
		l.Set(entered, l.Test(ir.Gt, started, l.Binary(ir.Sub, l.Load(l.entries(), layout.WordSize), ir.Const(1))))
	})
	return entered
}
