package check

import (
	"strings"

	"golang.org/x/sys/unix"

	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

func unsafeBuiltins() []Builtin {
	inTask := []probe.Kind{
		probe.Kprobe, probe.Kretprobe, probe.Fentry, probe.Fexit, probe.Tracepoint, probe.RawTracepoint,
		probe.Uprobe, probe.Uretprobe, probe.USDT, probe.Profile,
	}
	return []Builtin{
		{Form: "system(format, ...)", Unsafe: true, check: formatted(checked.System), Doc: "Runs a shell command, and prints its output."},
		{Form: "signal(signal)", Unsafe: true, Only: inTask, check: signalling(checked.Signal), Doc: "Sends a signal, by name or number, to this process."},
		{Form: "signal_thread(signal)", Unsafe: true, Only: inTask, check: signalling(checked.SignalThread), Doc: "Sends a signal to this thread."},
		{Form: "override(result)", Unsafe: true, Only: []probe.Kind{probe.Kprobe},
			Doc:   "Skips a function that allows error injection, and returns `result` for it.",
			check: func(f *call) checked.Expr { return f.intrinsic(checked.Override, void, asWord(f.integer(0))) }},
		{Form: "write_user(destination, source, length)", Result: "bool", Unsafe: true, check: checkWriteUser,
			Doc: "Writes to this process's memory, and says whether it worked."},
		{Form: "unwatch(address)", Doc: "Removes the watchpoint at an address.",
			check: func(f *call) checked.Expr { return f.intrinsic(checked.Unwatch, void, asWord(f.pointer(0))) }},
	}
}

func signalling(fn checked.Intrinsic) func(*call) checked.Expr {
	return func(f *call) checked.Expr {
		x := f.any(0)
		if name, ok := textOf(x); ok {
			x = word(uint64(unix.SignalNum("SIG"+strings.TrimPrefix(strings.ToUpper(name), "SIG"))), x.Span())
		}
		x = f.expect(x, isInteger(x), "a signal's name or number", word(1, f.at))
		if n, known := constantOf(x); known && (n < 1 || n > lastSignal) {
			return f.fail(x.Span(), "%s is not a valid signal", x.Span().Text())
		}
		return f.intrinsic(fn, void, asWord(x))
	}
}

func checkWriteUser(f *call) checked.Expr {
	destination, source, length := f.pointer(0), f.any(1), f.integer(2)
	size := f.extent(source)
	if n, known := constantOf(length); known && isPointer(source) {
		size = int(min(n, MaxValueBytes))
	}
	return f.intrinsic(checked.WriteUser, types.BoolType, asWord(destination), f.bytes(source, max(1, size)), asWord(length))
}
