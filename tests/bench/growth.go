package main

// Each kind of work at its usual size and at ten times that: time and memory may grow tenfold.

import (
	"fmt"
	"strings"
)

func growth(w workloads, sonde, bpftrace tracer) (all []benchmark) {
	for _, kind := range []struct {
		name    string
		usual   int
		measure func(w workloads, t tracer, size int) []float64
	}{
		{"keys", 100_000, manyKeys}, {"processes", 100, manyProcesses}, {"megabytes", 10, largeProgram},
		{"probes", 100, manyProbes}, {"blocks", 100, manyBlocks("")}, {"stack-blocks", 100, manyBlocks(", ustack")},
	} {
		large := 10 * kind.usual
		name := fmt.Sprintf("grow-%d-%s", large, kind.name)
		ours := func() []float64 { return kind.measure(w, sonde, large) }
		all = append(all, benchmark{
			name: name, against: fmt.Sprint("sonde with ", kind.usual), figures: []figure{{"ms", 10}, {"MiB", 10}},
			ours: ours, theirs: func() []float64 { return kind.measure(w, sonde, kind.usual) },
		})
		if kind.name == "stack-blocks" { // bpftrace takes minutes without them.
			continue
		}
		all = append(all, benchmark{
			name: name, against: "bpftrace", figures: []figure{{"ms", 1}, {"MiB", 1}}, long: true,
			ours: ours, theirs: func() []float64 { return kind.measure(w, bpftrace, large) },
		})
	}
	return all
}

func manyKeys(w workloads, t tracer, keys int) []float64 {
	script := fmt.Sprintf("config = { max_map_keys = %d } %s { @n++; @[@n] = count(); }", keys, onGetppid)
	return t.trace(script, fmt.Sprintf("%s %d 1 linger", w.load(), keys)).expectCount("]: 1\n", keys).timeAndMemory()
}

// manyProcesses takes a stack in each. bpftrace's is its cheaper kind, since dw_ustack serves only processes that it was told of.
func manyProcesses(w workloads, t tracer, processes int) []float64 {
	const script = `tracepoint:syscalls:sys_enter_getppid /comm == "crowd"/ { @[pid, ustack] = count(); }`
	return t.trace(script, fmt.Sprint(w.crowd(), " ", processes)).expect(`syscall\+`).expectCount("]: 1\n", processes).timeAndMemory()
}

func largeProgram(w workloads, t tracer, megabytes int) []float64 {
	return t.firstStack(w.paddedLoad(megabytes * 4000))
}

// manyProbes attaches and detaches one block with a wildcard, and manyBlocks a block for each function.
func manyProbes(w workloads, t tracer, probes int) []float64 {
	load := w.paddedLoad(probes)
	return t.attachAll(fmt.Sprintf("uprobe:%s:padding_* { @[func] = count(); }", load), load, probes)
}

func manyBlocks(key string) func(workloads, tracer, int) []float64 {
	return func(w workloads, t tracer, probes int) []float64 {
		load := w.paddedLoad(probes)
		var script strings.Builder
		for i := range probes {
			fmt.Fprintf(&script, "uprobe:%s:padding_%d { @[%[2]d%s] = count(); }\n", load, i, key)
		}
		return t.attachAll(script.String(), load, probes)
	}
}

func (t tracer) attachAll(script, load string, probes int) []float64 {
	r := t.trace(script, load+" 1 1 linger")
	r.stdout += r.stderr
	return r.expect(fmt.Sprintf("Attached %d probes", probes+1)).timeAndMemory()
}
