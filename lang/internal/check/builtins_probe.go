package check

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/processor"
	"sonde/lang/types"
)

var (
	userProbes     = []probe.Kind{probe.Uprobe, probe.Uretprobe, probe.USDT}
	functionProbes = []probe.Kind{probe.Kprobe, probe.Kretprobe, probe.Fentry, probe.Fexit, probe.Uprobe, probe.Uretprobe, probe.USDT}
)

func probeBuiltins() []Builtin {
	var withRegisters []probe.Kind
	for _, t := range probe.Types {
		if t.Registers {
			withRegisters = append(withRegisters, t.Kind)
		}
	}
	return []Builtin{
		{Form: "args", Result: "record", check: func(f *call) checked.Expr { return f.allArguments(f.at) },
			Only: []probe.Kind{probe.Tracepoint, probe.RawTracepoint, probe.Fentry, probe.Fexit, probe.Uprobe, probe.Uretprobe},
			Doc:  "The arguments by name and type, as `-lv` lists them. A [uprobe](values.md) needs DWARF, and a uretprobe has those of the call's entry."},
		{Form: localsName, Result: "record", check: checkVariables, yieldsToC: true, Only: []probe.Kind{probe.Uprobe},
			Doc: "The [local variables](values.md) that are in scope, by name."},
		{Form: globalsName, Result: "record", check: checkVariables, yieldsToC: true,
			Doc: "`globals.NAME` is a [global variable](values.md#globals) of the probed file, or of the process of `-p` or `-c`."},
		{Form: resultsName, Result: "record", check: checkVariables, yieldsToC: true, Only: []probe.Kind{probe.Uretprobe},
			Doc: "A Go function's results, by position or by name."},
		{Form: "argN", Result: "int64", check: checkArg, Only: []probe.Kind{probe.Kprobe, probe.Uprobe, probe.USDT, probe.RawTracepoint},
			Doc: "`arg0`, `arg1` and so on: the arguments by position. In [Go](runtimes.md#go) they count registers."},
		{Form: "sargN", Result: "int64", check: checkStackArg, Only: []probe.Kind{probe.Kprobe, probe.Uprobe},
			Doc: "`sarg0`, `sarg1` and so on: the arguments passed on the stack."},
		{Form: "retval", Result: "uint64", check: checkRetval, Only: []probe.Kind{probe.Kretprobe, probe.Uretprobe, probe.Fexit},
			Doc: "The function's result. In `fexit` it has the function's own type."},
		{Form: "reg(name)", Result: "uint64", check: func(f *call) checked.Expr { return f.namedRegister() }, Only: withRegisters,
			Doc: "A register, such as `\"ip\"` or `\"sp\"`."},
		{Form: "ctx", Result: "pointer", check: checkContext, Doc: "What the kernel passed to the program. An iterator's fields are here."},
		{Form: "func", Result: "ksym_t or usym_t", check: checkFunc, Only: functionProbes, Doc: "The probed function."},
		{Form: "call_id", Result: "uint64", check: withGoroutine(checked.CallID), Only: []probe.Kind{probe.Uprobe, probe.Uretprobe},
			Doc: "A key that a call's entry and its return share, and that no other open call in the process has, unless by a tail call."},
		{Form: "probe", Result: "string", check: checkProbe, Doc: "The full name of the probe that fired."},
		{Form: "probetype", Result: "string", check: checkProbeType, Doc: "The probe's type; `special` for `begin`, `end` and `self`."},
	}
}

func symbolBuiltins() []Builtin {
	return []Builtin{
		{Form: "ustack([mode], [limit])", Result: "ustack", check: stack(types.UStack, checked.UStack),
			Doc: "The user stack, with or without frame pointers. `mode` is `bpftrace`, `perf`, `raw`, `build_id` or `names`."},
		{Form: "dw_ustack([mode], [limit])", Result: "ustack", check: checkDwarfStack, Doc: "The same as `ustack`."},
		{Form: "kstack([mode], [limit])", Result: "kstack", check: stack(types.KStack, checked.KStack), Doc: "The kernel stack."},
		{Form: "usym(address)", Result: "usym_t", Doc: "Prints as the user symbol at the address.",
			check: func(f *call) checked.Expr { return f.intrinsic(checked.USym, types.USymType, asWord(f.pointer(0))) }},
		{Form: "cpp_type(type_info)", Result: "cpp_type_t", check: checkCppType,
			Doc: "Prints as the C++ type that a `std::type_info` describes, in a stripped program too."},
		{Form: "ksym(address)", Result: "ksym_t", Doc: "Prints as the kernel symbol at the address.",
			check: func(f *call) checked.Expr { return scalarAs(asWord(f.pointer(0)), types.KSymType) }},
		{Form: "uaddr(name)", Result: "pointer", check: checkUserAddress, Doc: "The address of a symbol of the probed file, or of the process of `-p` or `-c`."},
		{Form: "kaddr(name)", Result: "uint64", check: checkKernelAddress, Doc: "The address of a kernel symbol."},
		{Form: "percpu_kaddr(name, [cpu])", Result: "pointer", check: checkPerCPUAddress,
			Doc: "The address of a per-CPU kernel variable, on this CPU or another; null if there is no such CPU."},
	}
}

func (f *call) namedRegister() checked.Expr {
	if name := f.literal(0); !f.broken {
		return f.register(name, f.at)
	}
	return invalid
}

// position returns the N of argN.
func (f *call) position() int {
	n, _ := strconv.ParseUint(strings.TrimLeft(f.name, "sarg"), 10, 16) // the largest if too long
	return int(n)
}

func checkArg(f *call) checked.Expr {
	n, kind := f.position(), f.group.kind()
	t := types.Int64.In(kind.Type().Space)
	switch kind {
	case probe.RawTracepoint:
		const mostArguments = 12
		if n >= mostArguments {
			return f.fail(f.at, "A raw tracepoint has at most %d arguments", mostArguments)
		}
		f.group.argsRead = append(f.group.argsRead, f.name)
		return contextWord(8*n, t, f.at)
	case probe.USDT:
		signature := f.signature(f.at)
		if signature == nil {
			return invalid
		}
		if n >= len(signature.Args) {
			return f.fail(f.at, "%s has %d arguments, so there is no %s", f.group.first(), len(signature.Args), f.name)
		}
		return scalarAs(f.argument(signature.Args[n], f.name, f.at), t)
	}
	switch f.convention() {
	case probe.GoStack:
		return checkStackArg(f)
	case probe.GoUnknown:
		return f.failInUnknownGo()
	}
	inRegisters := f.places().Arguments
	if n >= len(inRegisters) {
		f.errorf(f.at, "%s is not passed in a register", f.name).Hintf("it is on the stack: use sarg%d", n-len(inRegisters))
		return invalid
	}
	return scalarAs(f.register(inRegisters[n], f.at), t)
}

// places says where the probed function has its arguments and its result.
func (f *call) places() processor.Convention {
	if f.convention() == probe.C {
		return processor.Host.C
	}
	return processor.Host.Go
}

func checkStackArg(f *call) checked.Expr {
	sp := f.register(processor.Host.SP, f.at)
	return load(sp, f.places().FirstOnStack+8*f.position(), types.Int64.In(sp.Type().Space), spaceOf(sp), f.at)
}

func checkRetval(f *call) checked.Expr {
	switch f.convention() {
	case probe.GoStack:
		return f.resultOnStack()
	case probe.GoUnknown:
		return f.failInUnknownGo()
	}
	if f.group.kind() != probe.Fexit {
		return f.register(f.places().Result, f.at)
	}
	signature := f.signature(f.at)
	switch {
	case signature == nil:
		return invalid
	case signature.Result == nil:
		return f.fail(f.at, "%s returns nothing, so there is no retval", f.group.first())
	}
	return f.argument(*signature.Result, f.name, f.at)
}

func checkContext(f *call) checked.Expr {
	var name string
	switch f.group.kind() {
	case probe.Iter:
		return f.allArguments(f.at)
	case probe.Profile, probe.Software, probe.Hardware, probe.Watchpoint:
		name = "struct bpf_perf_event_data"
	case probe.Kprobe, probe.Kretprobe, probe.Uprobe, probe.Uretprobe, probe.USDT:
		name = "struct pt_regs"
	default:
		name = "void"
	}
	return scalarAs(contextAddress(f.at), f.kernelPointer(name))
}

// kernelPointer returns the type of pointers to a kernel type, or to void if it is unknown.
func (f *call) kernelPointer(name string) *types.Type {
	t := f.findType(name)
	if t == nil {
		t = void
	}
	return types.PointerTo(t, types.Kernel)
}

// probedAddress returns the address of the probed instruction, or of the function that is returning.
func (f *call) probedAddress() checked.Expr {
	if f.group.kind() == probe.Kprobe {
		return asWord(f.register(processor.Host.PC, f.at))
	}
	return f.intrinsic(checked.FuncAddress, types.Uint64)
}

func checkFunc(f *call) checked.Expr {
	if slices.Contains(userProbes, f.group.kind()) {
		return f.intrinsic(checked.USym, types.USymType, f.probedAddress())
	}
	// Older kernels cannot tell a return probe or fentry its function.
	if len(f.group.targets) == 1 && f.group.kind() != probe.Kprobe {
		if address, err := f.options.System.KernelSymbol(f.group.first().Name); err == nil {
			return constant(address, types.KSymType, f.at)
		}
	}
	return scalarAs(f.probedAddress(), types.KSymType)
}

// checkCppType leaves the name to be read from the file: at a first throw its page may not be in memory.
func checkCppType(f *call) checked.Expr {
	const nameOffset = 8 // after the pointer to the virtual table
	name := load(asWord(f.pointer(0)), nameOffset, types.Uint64, types.User, f.at)
	return f.intrinsic(checked.USym, types.StackOf(types.USym, types.Stack{Mode: types.CppTypeMode}), name)
}

func checkProbe(f *call) checked.Expr {
	first := f.group.first().String()
	longest, differ := 0, false
	for _, target := range f.group.targets {
		name := target.String()
		longest, differ = max(longest, len(name)), differ || name != first
	}
	t := types.StringOf(longest + 1 + f.roomForLateNames())
	if !differ {
		return &checked.Bytes{Typed: typed(t, f.at), Data: first}
	}
	return f.intrinsic(checked.ProbeName, t)
}

func checkProbeType(f *call) checked.Expr {
	if kind := f.group.kind(); kind != probe.Begin && kind != probe.End && kind != probe.Self {
		return text(string(kind), f.at)
	}
	return text("special", f.at)
}

var stackModes = []string{string(types.BpftraceMode), string(types.PerfMode), string(types.RawMode), string(types.BuildIDMode), string(types.NamesMode)}

func stack(kind types.Kind, fn checked.Intrinsic) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		options, limit := types.Stack{Mode: f.config.StackMode}, 0
		if f.has(1) || f.has(0) && slices.Contains(stackModes, f.bareWord(0)) {
			options.Mode, limit = types.StackMode(stackModes[f.keyword(0, stackModes...)]), 1
		}
		if f.has(limit) {
			if options.Limit = int(f.number(limit, 0, math.MaxInt32)); options.Limit == 0 {
				return zero(types.StackOf(kind, options), f.at)
			}
		}
		if kind == types.KStack && options.Mode == types.BuildIDMode {
			if limit == 1 {
				return f.fail(f.at, "'build_id' stack mode can only be used for ustack")
			}
			options.Mode = types.BpftraceMode
		}
		return f.intrinsic(fn, types.StackOf(kind, options))
	}
}

func checkDwarfStack(f *call) checked.Expr {
	f.allowUnstable(f.at, "dw_ustack", "unstable_dw_ustack", f.config.UnstableDwUstack)
	return stack(types.UStack, checked.UStack)(f)
}

func checkKernelAddress(f *call) checked.Expr {
	name := f.literal(0)
	if f.broken {
		return invalid
	}
	address, err := f.options.System.KernelSymbol(name)
	if err != nil {
		return f.fail(f.at, "Failed to resolve kernel symbol: %v", err)
	}
	return constant(address, types.Uint64.In(types.Kernel), f.at)
}

func checkUserAddress(f *call) checked.Expr {
	name := f.literal(0)
	if f.broken || f.group.missing {
		return invalid
	}
	if slices.Contains(userProbes, f.group.kind()) {
		f.dependOn(byFile)
	}
	symbol, err := f.options.System.UserSymbol(name, f.group.first())
	if err != nil {
		return f.fail(f.at, "Could not resolve symbol: %s: %v", strings.TrimPrefix(f.group.first().Path+":"+name, ":"), err)
	}
	elem := types.Uint64
	if symbol.Size == 1 || symbol.Size == 2 || symbol.Size == 4 {
		elem = types.Integer(int(symbol.Size), false)
	}
	if symbol.Address.Uses(probe.NearProbe) {
		f.dependOnPlaceInFile()
	}
	f.onlyWithin(symbol.Within, f.at)
	return scalarAs(f.term(symbol.Address, f.at), types.PointerTo(elem, types.User))
}

func checkPerCPUAddress(f *call) checked.Expr {
	name := f.literal(0)
	if f.broken {
		return invalid
	}
	t := f.options.System.PerCPUVariable(name)
	if t == nil {
		return f.fail(f.at, "Could not resolve variable \"%s\" from BTF", name)
	}
	if _, err := f.options.System.KernelSymbol(name); err != nil { // the kernel looks it up there on loading
		return f.fail(f.at, "Failed to resolve kernel symbol: %v", err)
	}
	result := f.intrinsic(checked.PerCPUAddress, types.PointerTo(t, types.Kernel))
	result.Text = name
	if f.has(1) {
		result.Args = []checked.Expr{asWord(f.integer(1))}
	}
	return result
}
