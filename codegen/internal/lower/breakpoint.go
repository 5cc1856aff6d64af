package lower

// The code for user probes that are not set where their names say: see probe.Breakpoint.

import (
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/bpf/routines"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/processor"
)

var userProbes = []probe.Kind{probe.Uprobe, probe.Uretprobe, probe.USDT}

// byRole divides targets into those whose breakpoints need the same code, but for its constants.
func byRole(targets []probe.Target) [][]probe.Target {
	return groupBy(targets, func(t probe.Target) probe.Breakpoint {
		b := t.Breakpoint
		b.Group, b.Condition.Code, b.Shift, b.Extra = min(b.Group, 1), min(b.Condition.Code, 1), 0, false
		clear(b.Added[:])
		return b
	})
}

func groupBy[Key comparable](targets []probe.Target, keyOf func(probe.Target) Key) (groups [][]probe.Target) {
	index := map[Key]int{}
	for _, target := range targets {
		key := keyOf(target)
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], target)
	}
	return groups
}

// A breakpointConstant is a number in the code that may differ among the targets of a program.
type breakpointConstant func(probe.Breakpoint) int64

func shiftOf(b probe.Breakpoint) int64     { return b.Shift }
func groupOf(b probe.Breakpoint) int64     { return int64(b.Group) }
func conditionOf(b probe.Breakpoint) int64 { return int64(b.Condition.Code) }

func (of breakpointConstant) differs(targets []probe.Target) bool {
	return slices.ContainsFunc(targets, func(t probe.Target) bool { return of(t.Breakpoint) != of(targets[0].Breakpoint) })
}

// byConstants divides targets of one role into those whose code need not ask which of them has fired.
func byConstants(targets []probe.Target, needsAddress, needsName bool) [][]probe.Target {
	type constants struct {
		probe.Breakpoint
		name string
	}
	return groupBy(targets, func(t probe.Target) (c constants) {
		c.Group, c.Condition, c.Added = t.Breakpoint.Group, t.Breakpoint.Condition, t.Breakpoint.Added
		if role := t.Breakpoint.Role; needsAddress || role == probe.TracksToCallee || role == probe.TracksToCaller {
			c.Shift = t.Breakpoint.Shift
		}
		if needsName {
			c.name = t.String()
		}
		return c
	})
}

// constantOf gives the number for the target that has fired.
func (l *lowerer) constantOf(of breakpointConstant) ir.Value {
	if !of.differs(l.plan.Targets) {
		return ir.Const(of(l.breakpoint()))
	}
	var table []byte
	for _, target := range l.plan.Targets {
		table = binary.NativeEndian.AppendUint64(table, uint64(of(target.Breakpoint)))
	}
	index := l.Clamp(l.Helper(asm.FnGetAttachCookie, l.context), len(l.plan.Targets)-1)
	entry := l.Binary(ir.Add, l.constantData(table), l.Track(l.Binary(ir.Mul, index, ir.Const(layout.WordSize))))
	return l.Load(l.Track(entry), layout.WordSize)
}

// breakpoint returns one that has the program's role.
func (p *program) breakpoint() probe.Breakpoint { return p.plan.Targets[0].Breakpoint }

// register reads one as it is at the instruction that the breakpoint stands for.
func (l *lowerer) register(offset int) ir.Value {
	from := offset
	if offset == stackPointer && l.breakpoint().FromFrame {
		from = processor.Host.Offset("bp")
	}
	saved := l.Load(l.context.Plus(from), layout.WordSize)
	if !l.isCorrected(offset) {
		return saved
	}
	return l.Binary(ir.Add, saved, l.constantOf(addedTo(offset)))
}

func addedTo(offset int) breakpointConstant {
	return func(b probe.Breakpoint) int64 { return int64(b.Added[offset/layout.WordSize]) }
}

func (l *lowerer) isCorrected(offset int) bool {
	return offset/layout.WordSize < probe.MovedRegisters && slices.ContainsFunc(l.plan.Targets, func(t probe.Target) bool { return addedTo(offset)(t.Breakpoint) != 0 })
}

// afterReturn gives the registers that a return instruction changes, as they are about to be.
func (l *lowerer) afterReturn(offset int) (value ir.Value, changes bool) {
	switch {
	case l.breakpoint().Role != probe.AtReturn:
	case offset == stackPointer:
		return l.Binary(ir.Add, l.register(stackPointer), ir.Const(processor.Host.PushedByCall)), true
	case offset == instructionPointer:
		return l.returnAddress(), true
	}
	return ir.Value{}, false
}

// probedFunction returns the address of a user probe's target, wherever its breakpoint is.
func (l *lowerer) probedFunction() ir.Value {
	b := l.breakpoint()
	if b.LiesElsewhere() {
		return l.Call(routines.TrackedFunction, l.constantOf(groupOf), l.callID(nil))
	}
	address := l.register(instructionPointer)
	if l.plan.Probe.Kind == probe.Uretprobe && b.Role == probe.Usual {
		// The helper learnt about user probes in the release that brought this feature.
		if !l.Host.Has(features.UprobeMulti) || !l.Host.Has(features.FuncIP) {
			l.fail("func in a uretprobe needs Linux 6.6; use probe instead")
		}
		address = l.Helper(asm.FnGetFuncIp, l.context)
	}
	return l.Binary(ir.Sub, address, l.constantOf(shiftOf))
}

// callID is the place of the return address, which in Go is counted from the top of a stack that may move.
func (l *lowerer) callID(*checked.Call) ir.Value {
	place := l.register(stackPointer)
	if b := l.breakpoint(); b.InCaller() || l.plan.Probe.Kind == probe.Uretprobe && b.Role == probe.Usual {
		place = l.Binary(ir.Sub, place, ir.Const(processor.Host.PushedByCall))
	}
	if l.plan.Targets[0].Convention == probe.C {
		return place
	}
	return l.Call(routines.GoCallID, l.goroutine(), place)
}

func (l *lowerer) goroutineID(call *checked.Call) ir.Value {
	if len(call.Args) > 0 { // the register that Go's code would have the g in, and the stack pointer
		held, sp := l.scalar(call.Args[0]), l.scalar(call.Args[1])
		return l.Call(routines.GoroutineID, l.Call(routines.HeldGoroutine, l.threadPointer(), held, sp))
	}
	return l.Call(routines.GoroutineID, l.goroutine())
}

// goroutine returns the address of the g that Go's runtime has for the current thread, or 0.
func (l *lowerer) goroutine() ir.Value {
	if way := l.plan.Targets[0].Convention; way == probe.GoRegisters || way != probe.C && processor.Host.GoroutineStays {
		return l.register(goroutineRegister)
	}
	return l.Call(routines.ThreadGoroutine, l.threadPointer())
}

func (l *lowerer) threadPointer() ir.Value {
	return l.follow(l.Helper(asm.FnGetCurrentTask), "task_struct", ktypes.ThreadPointer)
}

func (l *lowerer) ownThreadPointer(*checked.Call) ir.Value { return l.threadPointer() }
