package main

// The same scripts on the same workloads, by sonde and by bpftrace.

import (
	"fmt"
	"os/exec"
	"strings"
)

const (
	onGetppid = "tracepoint:syscalls:sys_enter_getppid /pid == cpid/"
	// depth makes a stack of 35 frames.
	depth = "28"
)

func races(w workloads, sonde, bpftrace tracer) []benchmark {
	race := func(name string, measure func(workloads, tracer) []float64, figures ...figure) benchmark {
		return benchmark{
			name: name, against: "bpftrace", figures: figures,
			ours: func() []float64 { return measure(w, sonde) }, theirs: func() []float64 { return measure(w, bpftrace) },
		}
	}
	framePointers := race("stack-vs-frame-pointers", stackCost, figure{"ns", 0.35})
	framePointers.theirs = func() []float64 {
		return bpftrace.addedCost(w.loadWithFramePointers(), 200_000, "@[ustack] = count();", `(.*?north\+){8}.*\]: 200000`)
	}
	return []benchmark{
		race("start-hello", hello, figure{"ms", 0.025}, figure{"MiB", 0.1}),
		race("start-first-stack", func(w workloads, t tracer) []float64 { return t.firstStack(w.load())[:1] }, figure{"ms", 0.15}),
		race("event-count", countCost, figure{"ns", 0.95}),
		race("event-latency", latencyCost, figure{"ns", 0.75}),
		race("uprobe-entry", entryCost, figure{"ns", 0.2}),
		race("stack-dwarf", stackCost, figure{"ns", 0.1}),
		framePointers,
		race("print-line", lineCost, figure{"ns", 0.15}),
		race("print-stack", printedStackCost, figure{"ns", 0.02}),
		race("print-map", func(w workloads, t tracer) []float64 { return manyKeys(w, t, 500_000)[:1] }, figure{"ms", 0.15}),
		race("big-profile", bigProfile, figure{"ms", 0.1}, figure{"MiB", 0.2}),
	}
}

// trace runs a script until the command calls getpgrp.
func (t tracer) trace(script, command string) result {
	stop := "exit();"
	if strings.Contains(script, "@[") {
		stop = "print(@); clear(@); exit();"
	}
	return execute(t.path, "-e", script+" tracepoint:syscalls:sys_enter_getpgrp /pid == cpid/ { "+stop+" }", "-c", command)
}

// traceCalls runs an action at each of a load program's calls.
func (t tracer) traceCalls(load string, calls int, action string) result {
	return t.trace(onGetppid+" { "+action+" }", fmt.Sprintf("%s %d %s linger", load, calls, depth))
}

func hello(_ workloads, t tracer) []float64 {
	return execute(t.path, "-e", `begin { printf("%d\n", 6 * 7); exit(); }`).expect("42").timeAndMemory()
}

// firstStack reads the kernel's types, attaches, catches one stack, prints it and detaches.
func (t tracer) firstStack(load string) []float64 {
	script := fmt.Sprintf("uprobe:%s:bottom { @[%s, curtask->pid == tid] = count(); }", load, t.stack)
	return t.trace(script, load+" 1 3 linger").expect(`bottom\+.*north\+.*main\+`).timeAndMemory()
}

func (t tracer) addedCost(load string, calls int, action, output string) []float64 {
	return addedTo(load, calls, t.traceCalls(load, calls, action).expect(output))
}

// addedTo returns the nanoseconds that tracing added to each call.
func addedTo(load string, calls int, traced result) []float64 {
	const perCall = `ns_per_call (\S+)`
	return []float64{number(traced.stderr, perCall) - number(execute(load, fmt.Sprint(calls), depth).stderr, perCall)}
}

func countCost(w workloads, t tracer) []float64 {
	return t.addedCost(w.load(), 3_000_000, "@[comm] = count();", `@\[load\]: 3000000`)
}

func latencyCost(w workloads, t tracer) []float64 {
	const action = "if (@t[tid]) { @h = hist(nsecs - @t[tid]); delete(@t, tid); @n = count(); } else { @t[tid] = nsecs; }"
	return t.addedCost(w.load(), 2_000_000, action, "@n: 1000000")
}

// entryCost is the time of a call of a function that starts with endbr64, under a uprobe.
func entryCost(w workloads, t tracer) []float64 {
	program := w.build("entries", "gcc", "-O2", "-fcf-protection", w.path("entries.c"))
	r := execute(t.path, "-e", "uprobe:"+program+":probed_* { @ = sum(arg0); }", "-c", program).expect("@: 160000\n")
	return []float64{number(r.stderr, `ns_per_call (\S+)`)}
}

func stackCost(w workloads, t tracer) []float64 {
	return t.addedCost(w.load(), 200_000, "@["+t.stack+"] = count();", `bottom\+(.*?north\+){8}.*main\+.*\]: 200000`)
}

// printingCost returns the CPU time of tracer and workload, start-up aside, for each event that was printed.
func (t tracer) printingCost(load string, calls int, action, marker string) []float64 {
	full, idle := t.traceCalls(load, calls, action).expect(marker), t.traceCalls(load, 1, action)
	return []float64{float64(full.cpu-idle.cpu) / float64(strings.Count(full.stdout, marker))}
}

func lineCost(w workloads, t tracer) []float64 {
	return t.printingCost(w.load(), 1_000_000, `printf("%-8d %-16s %lu event\n", pid, comm, nsecs);`, " event")
}

func printedStackCost(w workloads, t tracer) []float64 {
	return t.printingCost(w.load(), 20_000, `printf("%s\n", `+t.stack+`);`, "bottom")
}

// bigProfile samples one second of node, a program of about 100 MB. The time is what it takes beyond that second.
func bigProfile(w workloads, t tracer) []float64 {
	script := "profile:hz:997 /pid == cpid/ { @[" + t.stack + "] = count(); } interval:s:1 { print(@); clear(@); exit(); }"
	r := execute(t.path, "-e", script, "-c", must(exec.LookPath("node"))+" "+w.path("parse.js")+" 30000").expect("JsonParser")
	return []float64{milliseconds(r.wall) - 1000, r.peakMiB}
}
