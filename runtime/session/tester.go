package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/lang/probe"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/triggers"
)

// A Tester runs the test or bench probes of a started unit, and writes their results.
type Tester struct {
	output *runOutput
	to     io.Writer
	json   bool
	// err is the first failure to write.
	err error
}

// Tester returns that of a run which has a started unit.
func (s *Session) Tester() *Tester {
	return &Tester{output: s.output, to: s.output.results.file, json: s.options.format.Records}
}

func (t *Tester) printf(format string, args ...any) {
	if t.err == nil {
		_, t.err = fmt.Fprintf(t.to, format, args...)
	}
}

// text writes unless the format is JSON.
func (t *Tester) text(format string, args ...any) {
	if !t.json {
		t.printf(format, args...)
	}
}

// record writes a JSON record, if that is the format.
func (t *Tester) record(kind, name, format string, args ...any) {
	if t.json {
		t.printf("{\"type\": %q, \"data\": {%s: {%s}}}\n", kind, quote(name), fmt.Sprintf(format, args...))
	}
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // Any string can be marshalled.
	return quoted
}

func tests(n int) string {
	if n == 1 {
		return "1 test"
	}
	return fmt.Sprintf("%d tests", n)
}

// RunTests runs the unit's test probes. It shows the output of those that fail.
func (t *Tester) RunTests(u *Unit) (passed bool, err error) {
	all := u.triggers.Of(probe.Test)
	var failures []string
	t.text("[==========] Running %s.\n", tests(len(all)))
	for _, test := range all {
		t.text("[ RUN      ] %s\n", test.Name)
		start := time.Now()
		output, passed, err := t.runTest(u, test)
		if err != nil {
			return false, err
		}
		took := time.Since(start)
		t.record("test_result", test.Name, `"duration": %d, "passed": %t, "output": %s`, took.Nanoseconds(), passed, quote(output))
		if passed {
			t.text("[       OK ] %s (%d μs)\n", test.Name, took.Microseconds())
		} else {
			t.text("%s[  FAILED  ] %s (%d μs)\n", output, test.Name, took.Microseconds())
			failures = append(failures, "[  FAILED  ] "+test.Name+"\n")
		}
	}
	t.text("[==========] %s ran.\n[  PASSED  ] %s.\n", tests(len(all)), tests(len(all)-len(failures)))
	if failures != nil {
		t.text("[  FAILED  ] %s, listed below:\n%s", tests(len(failures)), strings.Join(failures, ""))
	}
	return failures == nil, t.err
}

// runTest fails a test that returns or exits with other than 0, or that calls errorf.
func (t *Tester) runTest(u *Unit, test triggers.Trigger) (output string, passed bool, err error) {
	u.gate.Reset()
	var result uint32
	output, hadErrors := t.output.capture(func() { result, err = test.Run() })
	return output, result == 0 && !hadErrors && (t.output.exitStatus() == 0 || !u.Exited()), err
}

// benchRuns is how often each benchmark runs.
const benchRuns = 20000

// RunBenchmarks times the unit's bench probes by the kernel's own account of their
// running time, less that of a program that does nothing.
func (t *Tester) RunBenchmarks(u *Unit) error {
	accounting, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	if err != nil {
		return fmt.Errorf("timing programs needs CAP_SYS_ADMIN: %w", err)
	}
	defer accounting.Close()
	empty, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: probes.ProgramType(probe.Bench), License: "GPL", Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		return err
	}
	defer empty.Close()
	overhead, err := t.measure(triggers.Trigger{Program: empty})
	if err != nil {
		return err
	}
	var times []time.Duration
	for _, bench := range u.triggers.Of(probe.Bench) {
		each, err := t.measure(bench)
		if err != nil {
			return err
		}
		times = append(times, max(each-overhead, 0))
	}
	t.text("%-40s %-14s %s\n%s\n", "Benchmark", "Time(ns)", "Iterations", strings.Repeat("-", 66))
	for i, bench := range u.triggers.Of(probe.Bench) {
		t.text("%-40s %-14d %d\n", bench.Name, times[i].Nanoseconds(), benchRuns)
		t.record("benchmark_result", bench.Name, `"average": %d, "iters": %d`, times[i].Nanoseconds(), benchRuns)
	}
	return cmp.Or(t.err, t.output.flush())
}

// measure returns the mean time of one run.
func (t *Tester) measure(bench triggers.Trigger) (time.Duration, error) {
	var err error
	triggers.OnMainThread(func() {
		for i := 0; i < benchRuns && err == nil; i++ {
			_, err = bench.RunHere()
			t.output.drain()
		}
	})
	if err != nil {
		return 0, err
	}
	stats, err := bench.Program.Stats()
	if err != nil {
		return 0, err
	}
	return stats.Runtime / time.Duration(max(stats.RunCount, 1)), nil
}
