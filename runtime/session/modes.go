package session

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/lang/probe"
	"sonde/runtime/internal/formats"
	"sonde/runtime/internal/probes"
)

// A report writes the results of tests or benchmarks.
type report struct {
	firstError
	json bool
}

func (s *Session) newReport() *report {
	return &report{firstError{Writer: s.results.file}, s.format == formats.JSON}
}

// text writes unless the format is JSON.
func (r *report) text(format string, args ...any) {
	if !r.json {
		fmt.Fprintf(r, format, args...)
	}
}

// record writes a JSON record, if that is the format.
func (r *report) record(kind, name, format string, args ...any) {
	if r.json {
		fmt.Fprintf(r, "{\"type\": %q, \"data\": {%s: {%s}}}\n", kind, quote(name), fmt.Sprintf(format, args...))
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

// RunTests runs a started unit's test probes. It shows the output of those that fail.
func (s *Session) RunTests(u *Unit) (passed bool, err error) {
	r := s.newReport()
	all := u.triggersOf(probe.Test)
	var failures []string
	r.text("[==========] Running %s.\n", tests(len(all)))
	for _, test := range all {
		r.text("[ RUN      ] %s\n", test.Name)
		start := time.Now()
		output, passed, err := s.runTest(u, test)
		if err != nil {
			return false, err
		}
		took := time.Since(start)
		r.record("test_result", test.Name, `"duration": %d, "passed": %t, "output": %s`, took.Nanoseconds(), passed, quote(output))
		if passed {
			r.text("[       OK ] %s (%d μs)\n", test.Name, took.Microseconds())
		} else {
			r.text("%s[  FAILED  ] %s (%d μs)\n", output, test.Name, took.Microseconds())
			failures = append(failures, "[  FAILED  ] "+test.Name+"\n")
		}
	}
	r.text("[==========] %s ran.\n[  PASSED  ] %s.\n", tests(len(all)), tests(len(all)-len(failures)))
	if failures != nil {
		r.text("[  FAILED  ] %s, listed below:\n%s", tests(len(failures)), strings.Join(failures, ""))
	}
	return failures == nil, r.err
}

// runTest fails a test that returns or exits with other than 0, or that calls errorf.
func (s *Session) runTest(u *Unit, test trigger) (output string, passed bool, err error) {
	s.results.held = &bytes.Buffer{}
	defer func() { s.results.held = nil }()
	errorsBefore := s.printer.Errors()
	u.gate.Shut()
	result, err := test.run()
	s.drain()
	status, _ := s.printer.Exited()
	passed = result == 0 && s.printer.Errors() == errorsBefore && (status == 0 || !u.gate.Exited())
	return s.results.held.String(), passed, err
}

// benchRuns is how often each benchmark runs.
const benchRuns = 20000

// RunBenchmarks times a started unit's bench probes by the kernel's own account of their
// running time, less that of a program that does nothing.
func (s *Session) RunBenchmarks(u *Unit) error {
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
	overhead, err := s.measure(trigger{program: empty})
	if err != nil {
		return err
	}
	var times []time.Duration
	for _, bench := range u.triggersOf(probe.Bench) {
		each, err := s.measure(bench)
		if err != nil {
			return err
		}
		times = append(times, max(each-overhead, 0))
	}
	r := s.newReport()
	r.text("%-40s %-14s %s\n%s\n", "Benchmark", "Time(ns)", "Iterations", strings.Repeat("-", 66))
	for i, bench := range u.triggersOf(probe.Bench) {
		r.text("%-40s %-14d %d\n", bench.Name, times[i].Nanoseconds(), benchRuns)
		r.record("benchmark_result", bench.Name, `"average": %d, "iters": %d`, times[i].Nanoseconds(), benchRuns)
	}
	return cmp.Or(r.err, s.printer.Flush())
}

// measure returns the mean time of one run.
func (s *Session) measure(t trigger) (time.Duration, error) {
	var err error
	onMainThread(func() {
		for i := 0; i < benchRuns && err == nil; i++ {
			_, err = t.runHere()
			s.drain()
		}
	})
	if err != nil {
		return 0, err
	}
	stats, err := t.program.Stats()
	if err != nil {
		return 0, err
	}
	return stats.Runtime / time.Duration(max(stats.RunCount, 1)), nil
}
