package check

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// A taskState is the name of a task that has any of the bits. Of linux/sched.h's, the first that fits counts.
type taskState struct {
	bits uint64
	name string
}

var taskStates = []taskState{
	{0x80, "dead"},             // TASK_DEAD
	{0x4 | 0x8, "stopped"},     // by a signal or a debugger
	{0x400 | 0x40, "idle"},     // TASK_NOLOAD and TASK_PARKED, of kernel threads
	{0x1 | 0x200, "sleeping"},  // TASK_INTERRUPTIBLE, and TASK_WAKING, which is on no run queue yet
	{^uint64(0), longestState}, // also frozen, or waiting for a real-time lock
}

const longestState = "uninterruptible"

func checkTaskState(f *call) checked.Expr {
	if f.group.kind() == probe.Tasks && !f.has(0) {
		var words []checked.Expr
		for i := range checked.TaskStateWords {
			words = append(words, f.taskWord(1+i))
		}
		all := compose(nil, words, f.at)
		return reinterpret(all, types.StringOf(all.Type().Size))
	}
	task := f.task()
	if f.broken {
		return invalid
	}
	field := "__state" // since Linux 5.14
	if _, found := task.Type().Elem.Field(field); !found {
		field = "state"
	}
	t := types.StringOf(len(longestState) + 1)
	return f.reuse(asWord(f.member(task, field, f.at)), func(bits checked.Expr) checked.Expr {
		name := f.convert(text("running", f.at), t)
		for _, state := range slices.Backward(taskStates) {
			fits := compare(checked.Ne, arithmetic(checked.And, bits, word(state.bits, f.at), types.Uint64, f.at), word(0, f.at), f.at)
			name = choose(fits, f.convert(text(state.name, f.at), t), name, f.at)
		}
		return name
	})
}

func (f *call) taskWord(index int) checked.Expr {
	return f.intrinsic(checked.TaskWord, types.Uint64, word(uint64(index), f.at))
}
