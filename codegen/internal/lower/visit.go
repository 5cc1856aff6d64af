package lower

// A threads probe runs in sonde's own thread, as an iterator over tasks. So whatever describes
// "this thread" is read from the iterator's task. bpf/walker/c/threads.h describes the pauses.

import (
	"slices"

	"sonde/bpf/walker"
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// awaitUserStacks marks the place where a program pauses until its thread's user stacks are known.
const awaitUserStacks checked.Intrinsic = "await_ustacks"

func (l *lowerer) visits() bool { return l.plan.Probe.Kind == probe.Threads }

// pause ends the program, and has it run again for the same thread.
func (l *lowerer) pause() { l.leave(ir.Const(1)) }

// startVisit leaves out the threads that are not in scope, and returns the code for the others.
func (l *lowerer) startVisit(body []checked.Stmt) []checked.Stmt {
	verdict := l.Call(walker.EnterThread, l.visitedTask())
	l.If(ir.Eq, verdict, ir.Const(uint64(walker.Undecided)), l.pause)
	l.If(ir.Ne, verdict, ir.Const(uint64(walker.Admitted)), func() { l.finish(ir.Value{}) })

	walk.Each(body, func(node walk.Node) bool {
		if call, ok := node.(*checked.Call); ok && call.Fn == checked.UStack && !slices.Contains(l.visitStacks, call.T.Stack) {
			l.visitStacks = append(l.visitStacks, call.T.Stack)
		}
		return true
	})
	switch {
	case len(l.visitStacks) == 0:
		return body
	case len(l.visitStacks) > walker.MaxThreadStacks:
		l.fail("A threads probe can take ustack with at most %d different modes and limits", walker.MaxThreadStacks)
	}
	wait := []checked.Stmt{&checked.Eval{
		Placed: checked.Placed{At: l.span},
		X:      &checked.Call{Typed: checked.Typed{T: types.Uint64, At: l.span}, Fn: awaitUserStacks},
	}}
	// The memory of a thread that the predicate turns down is left alone.
	if predicate, ok := only[*checked.If](body); ok && len(predicate.Else) == 0 && !walk.Any(predicate.Cond, mustFollowPause) {
		return []checked.Stmt{&checked.If{Placed: predicate.Placed, Cond: predicate.Cond, Then: append(wait, predicate.Then...)}}
	}
	return append(wait, body...)
}

// mustFollowPause reports whether a node needs a stack, or may not run twice.
func mustFollowPause(node walk.Node) bool {
	if call, ok := node.(*checked.Call); ok {
		return actions[call.Fn] != nil || slices.Contains([]checked.Intrinsic{checked.UStack, checked.KStack, checked.Delete, checked.Random}, call.Fn)
	}
	_, changesMap := walk.Map(node)
	return changesMap
}

func (l *lowerer) visitedTask() ir.Value {
	return l.Opaque(l.Load(l.context.Plus(layout.WordSize), layout.WordSize))
}

// visitedScalar is scalarIntrinsics for those that differ in a threads probe.
func (l *lowerer) visitedScalar(call *checked.Call) (value ir.Value, differs bool) {
	switch call.Fn {
	case awaitUserStacks:
		l.If(ir.Eq, l.Call(walker.ThreadReady), ir.Value{}, func() {
			for i, stack := range l.visitStacks {
				l.Call(walker.AskUserStack, l.context, l.request(stack), ir.Const(i))
			}
			l.pause()
		})
	case checked.UStack:
		value = l.Call(walker.IteratedUserStack, ir.Const(slices.Index(l.visitStacks, call.T.Stack)))
		l.skipUnlessFinal(call, value)
	case checked.KStack:
		value = walkedBy(walker.IteratedKernelStack)(l, call)
	case checked.Task:
		value = l.visitedTask()
	case checked.PID:
		value = l.call32(walker.IteratedProcessID)
	case checked.TID:
		value = l.call32(walker.IteratedThreadID)
	case checked.InitPID:
		value = l.readKernel(l.kernelField(l.visitedTask(), "task_struct", "tgid"), 4)
	case checked.InitTID:
		value = l.readKernel(l.kernelField(l.visitedTask(), "task_struct", "pid"), 4)
	case checked.UID, checked.GID:
		credentials := l.follow(l.visitedTask(), "task_struct", "cred")
		value = l.readKernel(l.kernelField(credentials, "cred", string(call.Fn)), 4)
	case checked.Cgroup:
		group := l.follow(l.follow(l.visitedTask(), "task_struct", "cgroups"), "css_set", "dfl_cgrp")
		value = l.follow(l.follow(group, "cgroup", "kn"), "kernfs_node", "id")
	case checked.USym, checked.WriteUser:
		l.refuseUserMemory()
	default:
		return value, false
	}
	return value, true
}

func (l *lowerer) refuseUserMemory() {
	l.fail("A threads probe cannot use an address in the thread's memory, since that thread is not the one that runs it")
}
