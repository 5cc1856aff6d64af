package lower

// A threads probe runs in sonde's own thread, as an iterator over tasks. So whatever describes
// "this thread" is read from the iterator's task. bpf/walker/c/threads.h describes how it yields to user space.

import (
	"os"
	"slices"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/walker"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// awaitUserStacks marks the place where a program yields until its thread's user stacks are known.
const awaitUserStacks checked.Intrinsic = "await_ustacks"

func (l *lowerer) iteratesThreads() bool { return l.plan.Probe.Kind.VisitsThreads() }

// yield ends the program, and has it run again for the same thread.
func (l *lowerer) yield() { l.leave(ir.Const(1)) }

// enterThread leaves out the threads that are not in scope, and returns the code for the others.
func (l *lowerer) enterThread(body []checked.Stmt) []checked.Stmt {
	walk.Each(body, func(node walk.Node) bool {
		if call, ok := node.(*checked.Call); ok && call.Fn == checked.UStack && !slices.Contains(l.threadStacks, call.T.Stack) {
			l.threadStacks = append(l.threadStacks, call.T.Stack)
		}
		return true
	})
	if len(l.threadStacks) > walker.MaxThreadStacks {
		l.fail("A %s probe can take ustack with at most %d different modes and limits", l.plan.Probe.Kind, walker.MaxThreadStacks)
	}
	if l.plan.Probe.Kind == probe.Tasks {
		l.enterTask()
		return body
	}
	if l.awaitVerdict(walker.EnterThread, l.yield); len(l.threadStacks) == 0 {
		return body
	}
	wait := []checked.Stmt{&checked.Eval{
		Placed: checked.Placed{At: l.span},
		X:      &checked.Call{Typed: checked.Typed{T: types.Uint64, At: l.span}, Fn: awaitUserStacks},
	}}
	// The memory of a thread that the predicate turns down is left alone.
	if predicate, ok := only[*checked.If](body); ok && len(predicate.Else) == 0 && !walk.Any(predicate.Cond, mustFollowYield) {
		return []checked.Stmt{&checked.If{Placed: predicate.Placed, Cond: predicate.Cond, Then: append(wait, predicate.Then...)}}
	}
	return append(wait, body...)
}

func (l *lowerer) awaitVerdict(enter string, ask func()) {
	verdict := l.Call(enter, l.iteratedTask())
	l.If(ir.Eq, verdict, ir.Const(uint64(walker.Undecided)), ask)
	l.If(ir.Ne, verdict, ir.Const(uint64(walker.Admitted)), func() { l.finish(ir.Value{}) })
}

// enterTask has the rest of the program run again after it ends, for the process's next task.
func (l *lowerer) enterTask() {
	l.awaitVerdict(walker.EnterTask, func() {
		for i, stack := range l.threadStacks {
			l.Call(walker.AskTaskStack, l.request(stack), ir.Const(i))
		}
		l.yield()
	})
	l.finish = func(ir.Value) { l.yield() }
}

func (l *lowerer) taskWord(call *checked.Call) ir.Value {
	return l.Call(walker.TaskWord, l.scalar(call.Args[0]))
}

// mustFollowYield reports whether a node needs a stack, or may not run twice.
func mustFollowYield(node walk.Node) bool {
	if call, ok := node.(*checked.Call); ok {
		return actions[call.Fn] != nil || slices.Contains([]checked.Intrinsic{checked.UStack, checked.KStack, checked.Delete, checked.Random}, call.Fn)
	}
	_, changesMap := walk.Map(node)
	return changesMap
}

func (l *lowerer) iteratedTask() ir.Value {
	return l.Opaque(l.Load(l.context.Plus(layout.WordSize), layout.WordSize))
}

// iteratedScalar is scalarIntrinsics for those that differ in a threads probe.
func (l *lowerer) iteratedScalar(call *checked.Call) (value ir.Value, differs bool) {
	switch call.Fn {
	case awaitUserStacks:
		l.If(ir.Eq, l.Call(walker.ThreadReady), ir.Value{}, func() {
			for i, stack := range l.threadStacks {
				l.Call(walker.AskUserStack, l.context, l.request(stack), ir.Const(i))
			}
			l.yield()
		})
	case checked.UStack:
		value = l.Call(walker.IteratedUserStack, ir.Const(slices.Index(l.threadStacks, call.T.Stack)))
		l.skipUnlessFinal(call, value)
	case checked.KStack:
		if l.plan.Probe.Kind == probe.Tasks {
			l.fail("A goroutine or a task has no kstack: a threads probe has those of the threads")
		}
		value = walkedBy(walker.IteratedKernelStack)(l, call)
	case checked.Task:
		value = l.iteratedTask()
	case checked.PID:
		value = l.call32(walker.IteratedProcessID)
	case checked.TID:
		value = l.call32(walker.IteratedThreadID)
	case checked.InitPID:
		value = l.readKernel(l.kernelField(l.iteratedTask(), "task_struct", "tgid"), 4)
	case checked.InitTID:
		value = l.readKernel(l.kernelField(l.iteratedTask(), "task_struct", "pid"), 4)
	case checked.UID, checked.GID:
		credentials := l.follow(l.iteratedTask(), "task_struct", "cred")
		value = l.readKernel(l.kernelField(credentials, "cred", string(call.Fn)), 4)
	case checked.Cgroup:
		group := l.follow(l.follow(l.iteratedTask(), "task_struct", "cgroups"), "css_set", "dfl_cgrp")
		value = l.follow(l.follow(group, "cgroup", "kn"), "kernfs_node", "id")
	case checked.USym:
		value = l.Call(walker.IteratedUserSymbol, l.scalar(call.Args[0]), l.request(types.Stack{}))
	case checked.WriteUser:
		l.fail("A %s probe cannot write to the thread's memory", l.plan.Probe.Kind)
	default:
		return value, false
	}
	return value, true
}

// readVisited stands in for a reader's helper, and has its result. The usual ones would read sonde's own memory.
func (l *lowerer) readVisited(r read, text bool, to, size ir.Value) ir.Value {
	result := l.Copy(ir.Const(-int64(unix.EFAULT)))
	if !l.Host.Has(features.ThreadMemory) {
		if r.space == types.User {
			l.fail("Before Linux 5.18, a %s probe cannot read the thread's memory", l.plan.Probe.Kind)
		}
		return l.Helper(asm.FnProbeReadKernel, to, size, ir.Value{})
	}
	l.plan.Spec.Flags |= unix.BPF_F_SLEEPABLE
	task := l.Track(l.Load(l.context.Plus(layout.WordSize), layout.WordSize))
	l.If(ir.Ne, task, ir.Value{}, func() {
		read := func(size ir.Value) {
			l.Set(result, l.Helper(asm.FnCopyFromUserTask, to, size, r.from, task, ir.Value{}))
		}
		if read(size); !text {
			return
		}
		if size.IsConst() { // The text may end before a page that is not mapped.
			page := ir.Const(os.Getpagesize())
			l.If(ir.SLt, result, ir.Value{}, func() {
				read(l.Clamp(l.Binary(ir.Sub, page, l.Binary(ir.And, r.from, ir.Const(page.N-1))), int(size.N)))
			})
		}
		l.If(ir.Eq, result, ir.Value{}, func() { l.Set(result, l.Helper(asm.FnProbeReadKernelStr, to, size, l.Opaque(to))) })
	})
	return result
}
