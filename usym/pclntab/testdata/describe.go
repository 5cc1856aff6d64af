// Prints what the runtime says of its own code.
package main

import "runtime"

//go:noinline
func describeCaller() {
	callers := make([]uintptr, 16)
	callers = callers[:runtime.Callers(2, callers)]
	print("frames ", uint64(callers[0]-1))
	for frames := runtime.CallersFrames(callers); ; {
		frame, _ := frames.Next()
		print(" ", frame.Function, " ", frame.File, " ", frame.Line)
		if frame.Entry != 0 && runtime.FuncForPC(frame.Entry).Name() == frame.Function {
			println()
			return
		}
	}
}

func inner() { describeCaller() }

func outer() {
	inner()
}

func main() {
	outer()
	here, _, _, _ := runtime.Caller(0)
	for pc := here; runtime.FuncForPC(pc) != nil; pc -= 499 {
		f := runtime.FuncForPC(pc)
		if file, line := f.FileLine(pc); line > 0 {
			println("line", uint64(pc), uint64(f.Entry()), file, line)
		}
	}
}
