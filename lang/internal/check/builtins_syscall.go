package check

import (
	"math"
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
			if f.has(1) && !f.broken {
				return constant(uint64(f.number(1, math.MinInt32, math.MaxInt32)), types.Int64, f.at)
			}
			return f.unknown(f.at, "Unknown system call: "+name, name, syscallTable)
		}
		return constant(uint64(number), types.Int64, f.at)
	}
	none := constant(^uint64(0), types.Int64, f.at)
	return f.withSavedRegisters(none, func(task checked.Expr, read savedRegisters) checked.Expr {
		status := asWord(f.member(f.member(task, "thread_info", f.at), syscalls.Native.Name, f.at))
		number := scalarAs(read(syscalls.Number, types.Integer(syscalls.NumberSize, true)), types.Int64)
		return choose(hasBits(status, syscalls.Native, f.at), number, none, f.at)
	})
}

func checkSyscallArg(f *call) checked.Expr {
	n := f.number(0, 0, int64(len(syscalls.Arguments)-1))
	return f.withSavedRegisters(zero(types.Int64, f.at), func(_ checked.Expr, read savedRegisters) checked.Expr {
		return read(syscalls.Arguments[n], types.Int64)
	})
}

// savedRegisters reads one of them.
type savedRegisters func(register string, t *types.Type) checked.Expr

// savedAt is for a struct pt_regs at an offset from base.
func (f *call) savedAt(base checked.Expr, offset int) savedRegisters {
	return func(register string, t *types.Type) checked.Expr {
		return &checked.Load{Typed: typed(t, f.at), Address: base, Offset: offset + processor.Host.SavedOffset(register), Space: types.Kernel, Speculative: true}
	}
}

// withSavedRegisters gives what use builds, or otherwise for a thread that has no program.
func (f *call) withSavedRegisters(otherwise checked.Expr, use func(task checked.Expr, read savedRegisters) checked.Expr) checked.Expr {
	task := f.currentTask()
	if f.broken {
		return invalid
	}
	if syscalls.SwitchedSP != nil {
		const kernelThread = 0x200000 // PF_KTHREAD
		hasProgram := hasBits(asWord(f.member(task, "flags", f.at)), processor.Bits{Mask: kernelThread}, f.at)
		size := f.kernelPointer("struct pt_regs").Elem.Size // It differs between kernels.
		return choose(hasProgram, use(task, f.savedAt(f.lastByteOfStack(task), 1-size)), otherwise, f.at)
	}
	return f.reuse(asWord(f.member(task, "stack", f.at)), func(stack checked.Expr) checked.Expr {
		result := otherwise
		for _, top := range slices.Backward(syscalls.StackTops) {
			read := f.savedAt(stack, top-processor.Host.RegistersSize())
			found := compare(checked.Eq, asWord(read(syscalls.Marker, types.Uint16)), word(syscalls.MarkerValue, f.at), f.at)
			result = choose(found, use(task, read), result, f.at)
		}
		return result
	})
}

// lastByteOfStack holds for a larger stack too, such as that of a kernel with 64 KiB pages, since the code that runs on it goes no deeper.
func (f *call) lastByteOfStack(task checked.Expr) checked.Expr {
	sp := task
	for _, name := range syscalls.SwitchedSP {
		sp = f.member(sp, name, f.at)
	}
	return arithmetic(checked.Or, asWord(sp), word(syscalls.SmallestStack-1, f.at), types.Uint64, f.at)
}
