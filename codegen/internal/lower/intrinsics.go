package lower

import (
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/walker"
	"sonde/codegen/plan"
	"sonde/lang/checked"
)

// Each intrinsic is in one of these tables, by what it yields.
var (
	scalarIntrinsics map[checked.Intrinsic]scalarLowering
	memoryIntrinsics map[checked.Intrinsic]func(*lowerer, *checked.Call) writer
	actions          map[checked.Intrinsic]func(*lowerer, *checked.Call)
)

// The lowerings refer back to the tables, which an initialiser may not.
func init() {
	scalarIntrinsics = map[checked.Intrinsic]scalarLowering{
		checked.PID:           inNamespace(walker.ProcessID, highHalf),
		checked.TID:           inNamespace(walker.ThreadID, lowHalf),
		checked.InitPID:       halfOf(asm.FnGetCurrentPidTgid, highHalf),
		checked.InitTID:       halfOf(asm.FnGetCurrentPidTgid, lowHalf),
		checked.ChildPID:      (*lowerer).childPID,
		checked.GoID:          (*lowerer).goroutineID,
		checked.TaskWord:      (*lowerer).taskWord,
		checked.UID:           halfOf(asm.FnGetCurrentUidGid, lowHalf),
		checked.GID:           halfOf(asm.FnGetCurrentUidGid, highHalf),
		checked.Task:          fromHelper(asm.FnGetCurrentTask),
		checked.Cgroup:        fromHelper(asm.FnGetCurrentCgroupId),
		checked.CPU:           fromHelper(asm.FnGetSmpProcessorId),
		checked.NUMANode:      fromHelper(asm.FnGetNumaNodeId),
		checked.Random:        halfOf(asm.FnGetPrandomU32, lowHalf),
		checked.Jiffies:       fromHelper(asm.FnJiffies64),
		checked.Nsecs:         (*lowerer).nsecs,
		checked.Elapsed:       (*lowerer).elapsed,
		checked.PerCPUAddress: (*lowerer).perCPUAddress,
		checked.WriteUser:     (*lowerer).writeUser,

		checked.ContextAddress: (*lowerer).contextAddress,
		checked.FuncAddress:    (*lowerer).funcAddress,
		checked.CallID:         (*lowerer).callID,
		checked.ThreadPointer:  (*lowerer).ownThreadPointer,
		checked.UStack:         (*lowerer).userStack,
		checked.KStack:         walkedBy(walker.KernelStack),
		checked.StackLen:       (*lowerer).stackLen,
		checked.USym:           (*lowerer).userSymbol,

		checked.ByteSwap:     (*lowerer).byteSwap,
		checked.StrLen:       (*lowerer).strlen,
		checked.StrNCmp:      (*lowerer).strncmp,
		checked.StrStr:       (*lowerer).strstr,
		checked.MemCmp:       (*lowerer).memcmp,
		checked.SocketCookie: (*lowerer).socketCookie,
		checked.SkbOutput:    (*lowerer).packet,

		checked.HasKey: (*lowerer).hasKey,
		checked.Find:   (*lowerer).find,
		checked.Delete: (*lowerer).delete,
		checked.MapLen: (*lowerer).mapLen,
	}
	memoryIntrinsics = map[checked.Intrinsic]func(*lowerer, *checked.Call) writer{
		checked.Comm:       (*lowerer).comm,
		checked.CommOf:     (*lowerer).commOf,
		checked.CgroupName: (*lowerer).cgroupName,
		checked.ProbeName:  (*lowerer).probeName,
		checked.Str:        (*lowerer).str,
		checked.Buf:        (*lowerer).buf,
		checked.Path:       (*lowerer).path,
		checked.StrConcat:  (*lowerer).concatenate,
	}
	actions = map[checked.Intrinsic]func(*lowerer, *checked.Call){
		checked.Printf:   (*lowerer).printf,
		checked.Debugf:   (*lowerer).debugf,
		checked.Errorf:   output(plan.Errorf),
		checked.Warnf:    output(plan.Warnf),
		checked.Cat:      output(plan.Cat),
		checked.System:   output(plan.System),
		checked.Print:    output(plan.Print),
		checked.Time:     output(plan.Time),
		checked.Unwatch:  output(plan.Unwatch),
		checked.Span:     output(plan.Span),
		checked.Commit:   output(plan.Commit),
		checked.Discard:  output(plan.Discard),
		checked.Join:     (*lowerer).join,
		checked.Exit:     (*lowerer).exit,
		checked.PrintMap: (*lowerer).mapAction,
		checked.Clear:    (*lowerer).mapAction,
		checked.Zero:     (*lowerer).mapAction,

		keepOnEntry: (*lowerer).keepOnEntry,
		readOnly:    func(l *lowerer, call *checked.Call) { l.place(call.Args[0]) },

		checked.Signal:       toHelper(asm.FnSendSignal, "send_signal"),
		checked.SignalThread: toHelper(asm.FnSendSignalThread, "send_signal_thread"),
		checked.Override:     (*lowerer).override,
	}
}
