package check

import (
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/lang/types"
)

// commSize is the kernel's TASK_COMM_LEN.
const commSize = 16

func taskBuiltins() []Builtin {
	return []Builtin{
		{Form: "pid([namespace])", Result: "uint32", check: taskID(checked.PID, checked.InitPID),
			Doc: "The process's id, in sonde's pid namespace (`curr_ns`) or the machine's (`init`)."},
		{Form: "tid([namespace])", Result: "uint32", check: taskID(checked.TID, checked.InitTID), Doc: "The thread's id, likewise."},
		{Form: "goid", Result: "uint64", check: withGoroutine(checked.GoID), Doc: "The id of the [goroutine](runtimes.md#go) that this thread is running, or 0."},
		{Form: "comm([pid])", Result: "string", check: checkComm, Doc: "The name of this thread, or of the one with that id in the machine's pid namespace."},
		{Form: "ppid([task])", Result: "int32", check: taskField("real_parent", "tgid"), Doc: "The id of the parent process, in the machine's pid namespace."},
		{Form: "pcomm([task])", Result: "string", check: taskField("real_parent", "comm"), Doc: "The parent's name."},
		{Form: "leader_tid([task])", Result: "int32", check: taskField("group_leader", "pid"), Doc: "The main thread's id, in the machine's pid namespace."},
		{Form: "leader_comm([task])", Result: "string", check: taskField("group_leader", "comm"), Doc: "The main thread's name."},
		{Form: "curtask", Result: "struct task_struct *", check: checkTask, Doc: "The kernel's record of this thread."},
		{Form: "task_state([task])", Result: "string", check: checkTaskState,
			Doc: "`running` (on a CPU or waiting for one), `sleeping`, `uninterruptible`, `stopped`, `idle` or `dead`. In a `tasks` probe, [the task's](probes.md#each-goroutine-and-task)."},
		{Form: "syscall_number([name], [otherwise])", Result: "int64", check: checkSyscallNumber,
			Doc: "The 64-bit system call that this thread is in, or -1. With a name, that call's number, as a constant; `otherwise` stands for a call that this processor lacks."},
		{Form: "syscall_arg(n)", Result: "int64", check: checkSyscallArg, Doc: "An argument of that call, from 0 to 5."},
		{Form: "cpid", Result: "uint64", check: checkChild, Doc: "The id of the `-c` child. Without one it is 0, with a warning."},
		{Form: "has_cpid", Result: "bool", Doc: "Whether there is a `-c` child.",
			check: func(f *call) checked.Expr { return boolean(f.options.HasChild, f.at) }},
		{Form: "uid", Result: "uint64", check: simply(checked.UID, types.Uint64), Doc: "The user's id."},
		{Form: "gid", Result: "uint64", check: simply(checked.GID, types.Uint64), Doc: "The group's id."},
		{Form: "username", Result: "username_t", Doc: "Prints as the user's name.",
			check: func(f *call) checked.Expr {
				return scalarAs(f.intrinsic(checked.UID, types.Uint64), types.UsernameType)
			}},
		{Form: "cgroup", Result: "uint64", check: simply(checked.Cgroup, types.Uint64), Doc: "The id of the thread's version 2 cgroup."},
		{Form: "cgroupid(path)", Result: "uint64", check: checkCgroupID, Doc: "The id of the version 2 cgroup at a path."},
		{Form: "cgroup_path(id, [filter])", Result: "cgroup_path_t", check: checkCgroupPath,
			Doc: "Prints as the cgroup's path in each hierarchy whose name fits the wildcard `filter`."},
		{Form: "usermode", Result: "int8", check: checkUserMode, Doc: "1 if the probe interrupted user code, else 0."},
		{Form: "cpu", Result: "uint64", check: simply(checked.CPU, types.Uint64), Doc: "This CPU's number."},
		{Form: "ncpus", Result: "uint64", Doc: "The number of possible CPUs.",
			check: func(f *call) checked.Expr { return word(uint64(f.options.System.CPUs()), f.at) }},
		{Form: "numaid", Result: "uint64", check: simply(checked.NUMANode, types.Uint64), Doc: "This CPU's NUMA node."},
		{Form: "rand", Result: "uint64", check: simply(checked.Random, types.Uint64), Doc: "32 pseudo-random bits."},
	}
}

func timeBuiltins() []Builtin {
	return []Builtin{
		{Form: "nsecs([clock])", Result: "uint64", check: checkNsecs, Doc: "Nanoseconds by a clock: `boot` (the default), `monotonic`, `tai` or `sw_tai`."},
		{Form: "elapsed", Result: "uint64", check: simply(checked.Elapsed, types.Uint64), Doc: "Nanoseconds since the run began."},
		{Form: "jiffies", Result: "uint64", check: simply(checked.Jiffies, types.Uint64), Doc: "The kernel's tick count."},
		{Form: "strftime(format, nanoseconds)", Result: "timestamp", check: checkStrftime,
			Doc: "Prints a reading of `nsecs` as a date, in the format of strftime(3); `%f` is microseconds."},
		{Form: "time([format])", check: checkTime, Doc: "Prints the time at which sonde handles the event."},
	}
}

func taskID(own, initial checked.Intrinsic) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		if f.has(0) && f.keyword(0, "curr_ns", "init") == 1 {
			return f.intrinsic(initial, types.Uint32)
		}
		return f.intrinsic(own, types.Uint32)
	}
}

func checkComm(f *call) checked.Expr {
	if f.has(0) {
		return f.intrinsic(checked.CommOf, types.StringOf(commSize), asWord(f.integer(0)))
	}
	return f.intrinsic(checked.Comm, types.StringOf(commSize))
}

func checkTask(f *call) checked.Expr {
	return f.intrinsic(checked.Task, f.kernelPointer("struct task_struct"))
}

// task returns the argument of a builtin that takes a task, or else this thread.
func (f *call) task() checked.Expr {
	current := f.currentTask()
	if f.has(0) && !f.broken {
		return scalarAs(f.pointer(0), current.Type())
	}
	return current
}

func (f *call) currentTask() checked.Expr {
	t := f.options.System.Type("struct task_struct", noTarget)
	if t == nil {
		return f.fail(f.at, "%s needs the kernel's types, and no BTF was found", f.name)
	}
	return f.intrinsic(checked.Task, types.PointerTo(t, types.Kernel))
}

func taskField(relative, field string) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		task := f.task()
		if f.broken {
			return invalid
		}
		return terminated(f.member(scalarAs(f.member(task, relative, f.at), task.Type()), field, f.at))
	}
}

func checkChild(f *call) checked.Expr {
	if f.options.HasChild {
		return f.intrinsic(checked.ChildPID, types.Uint64)
	}
	return sequence(effects(runtimeWarning("No child command (`-c`); cpid is zero", f.at)), word(0, f.at))
}

func checkCgroupID(f *call) checked.Expr {
	path := f.literal(0)
	if f.broken {
		return invalid
	}
	id, err := f.options.System.CgroupID(path)
	if err != nil {
		return f.fail(f.at, "cgroupid(): %v", err)
	}
	return word(id, f.at)
}

func checkCgroupPath(f *call) checked.Expr {
	id, filter := asWord(f.integer(0)), "*"
	if f.has(1) {
		filter = f.literal(1)
	}
	return &checked.Compose{Typed: typed(types.CgroupPathType, f.at), Parts: []checked.Expr{id, word(f.text(filter), f.at)}}
}

func checkUserMode(f *call) checked.Expr {
	switch kind := f.group.kind(); {
	case kind.Type().Registers:
		user := processor.Host.UserMode
		return scalarAs(hasBits(f.register(user.Name, f.at), user, f.at), types.Int8)
	case kind == probe.Begin || kind == probe.End || kind == probe.Self || kind == probe.Test || kind == probe.Bench:
		return constant(1, types.Int8, f.at)
	}
	return constant(0, types.Int8, f.at)
}

func checkNsecs(f *call) checked.Expr {
	result := f.intrinsic(checked.Nsecs, types.Uint64)
	if f.has(0) {
		clocks := [...]types.Clock{types.BootClock, types.MonotonicClock, types.TAIClock, types.SoftTAIClock}
		result.Clock = clocks[f.keyword(0, "boot", "monotonic", "tai", "sw_tai")]
	}
	return result
}

func checkStrftime(f *call) checked.Expr {
	format, when := f.literal(0), f.integer(1)
	if isIntegerLiteral(when) && isNegative(when.Type()) {
		return f.fail(when.Span(), "strftime() expects a time that is not negative")
	}
	parts := []checked.Expr{constant(f.text(format), types.Uint32, f.at), constant(uint64(clockOf(when)), types.Uint32, f.at), asWord(when)}
	return &checked.Compose{Typed: typed(types.TimestampType, f.at), Parts: parts}
}

// clockOf returns the clock that x was read from, as far as x itself shows.
func clockOf(x checked.Expr) types.Clock {
	switch x := x.(type) {
	case *checked.Call:
		return x.Clock
	case *checked.Convert:
		return clockOf(x.X)
	case *checked.Binary:
		return clockOf(x.X)
	}
	return types.BootClock
}

func checkTime(f *call) checked.Expr {
	result := f.intrinsic(checked.Time, void)
	result.Text = "%H:%M:%S\n"
	if f.has(0) {
		result.Text = f.literal(0)
	}
	return result
}
