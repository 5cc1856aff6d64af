package main

// A minute of profiling 100 busy processes, once their files are known.

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	busyProcesses = 100
	warmUp        = 20 * time.Second
)

func steadyState(w workloads, sonde tracer) []benchmark {
	return []benchmark{{
		name: "steady-minute", against: "1% of the CPUs, 100 MB", figures: []figure{{"ms", 1}, {"MB", 1}}, long: true,
		ours:   func() []float64 { return steadyMinute(w, sonde) },
		theirs: func() []float64 { return []float64{milliseconds(time.Minute) * float64(runtime.NumCPU()) / 100, 100} },
	}}
}

func steadyMinute(w workloads, sonde tracer) []float64 {
	// At equal priority, sonde's share of the CPUs would stretch its start past the warm-up.
	crowd := exec.Command("nice", "-n", "19", "sh", "-c", strings.Join(w.busyCommands(), " &\n")+" & wait")
	crowd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(crowd.Start())
	defer func() {
		check(syscall.Kill(-crowd.Process.Pid, syscall.SIGKILL))
		_ = crowd.Wait() // It was killed.
	}()
	run := sonde.start("--follow", "-p", fmt.Sprint(crowd.Process.Pid), "-e", "profile:hz:99 { @[pid, ustack] = count(); }")
	time.Sleep(warmUp)
	check(run.meter.ForgetPeak())
	before := must(run.meter.CPU()) + must(run.meter.RunTime())
	time.Sleep(time.Minute)
	spent := must(run.meter.CPU()) + must(run.meter.RunTime()) - before
	memory := must(run.meter.Memory())

	seen := map[string]bool{}
	for line := range strings.Lines(run.interrupt().stdout) {
		if strings.HasPrefix(line, "@[") {
			seen[line] = true
		}
	}
	if len(seen) < busyProcesses {
		check(fmt.Errorf("only %d processes were sampled", len(seen)))
	}
	return []float64{milliseconds(spent), float64(memory.Peak+memory.Maps) / 1e6}
}

// busyCommands run three large programs, and copies of ten small ones. A copy is another file, which shares nothing.
func (w workloads) busyCommands() []string {
	commands := []string{
		"node " + w.path("parse.js") + " 300000",
		w.cCompilation(1000),
		`python3 -c 'import json
while True: json.loads(json.dumps(list(range(999))))'`,
	}
	small := []string{
		"gzip -c /dev/urandom", "xz -0 -T1 -c </dev/urandom", "sha256sum /dev/zero", "md5sum /dev/zero", "od /dev/urandom",
		"perl -e 'while (1) { %h = map { $_, 1 } 1..99 }'", "awk 'BEGIN { while (1) s = sprintf(\"%g\", rand()) }'",
		"bash -c 'while :; do ((i++)); done'", "base64 /dev/zero", "tr a-z A-Z </dev/urandom",
	}
	for i := 0; len(commands) < busyProcesses; i++ {
		program, arguments, _ := strings.Cut(small[i%len(small)], " ")
		duplicate := w.path(fmt.Sprint(program, i))
		check(os.WriteFile(duplicate, []byte(read(must(exec.LookPath(program)))), 0o700))
		commands = append(commands, duplicate+" "+arguments)
	}
	return commands
}
