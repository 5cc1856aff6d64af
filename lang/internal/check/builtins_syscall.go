package check

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/processor"
	"sonde/lang/types"
)

// These builtins read the registers that the kernel saved as the thread left its program.
// So they work in any probe, and for a thread that is not running.

var syscalls = &processor.Host.Syscalls

func checkSyscallNumber(f *call) checked.Expr {
	if f.has(0) {
		name := f.literal(0)
		number := slices.Index(syscallTable(), name)
		if f.broken || number < 0 || name == unknownSyscall {
			return f.unknown(f.at, "Unknown system call: "+name, name, syscallTable)
		}
		return constant(uint64(number), types.Int64, f.at)
	}
	none := constant(^uint64(0), types.Int64, f.at)
	return f.withSavedRegisters(none, func(task checked.Expr, read func(string) checked.Expr) checked.Expr {
		status := asWord(f.member(f.member(task, "thread_info", f.at), syscalls.Native.Name, f.at))
		return choose(hasBits(status, syscalls.Native, f.at), read(syscalls.Number), none, f.at)
	})
}

func checkSyscallArg(f *call) checked.Expr {
	n := f.number(0, 0, int64(len(syscalls.Arguments)-1))
	return f.withSavedRegisters(zero(types.Int64, f.at), func(_ checked.Expr, read func(string) checked.Expr) checked.Expr {
		return read(syscalls.Arguments[n])
	})
}

// withSavedRegisters gives what use builds, or otherwise for a thread that has no program.
func (f *call) withSavedRegisters(otherwise checked.Expr, use func(task checked.Expr, read func(register string) checked.Expr) checked.Expr) checked.Expr {
	task := f.currentTask()
	if f.broken {
		return invalid
	}
	return f.reuse(asWord(f.member(task, "stack", f.at)), func(stack checked.Expr) checked.Expr {
		result := otherwise
		for _, top := range slices.Backward(syscalls.StackTops) {
			read := func(register string, t *types.Type) checked.Expr {
				offset := top - processor.Host.RegistersSize() + processor.Host.Offset(register)
				return &checked.Load{Typed: typed(t, f.at), Address: stack, Offset: offset, Space: types.Kernel, Speculative: true}
			}
			found := compare(checked.Eq, asWord(read(syscalls.Marker, types.Uint16)), word(syscalls.MarkerValue, f.at), f.at)
			result = choose(found, use(task, func(register string) checked.Expr { return read(register, types.Int64) }), result, f.at)
		}
		return result
	})
}
