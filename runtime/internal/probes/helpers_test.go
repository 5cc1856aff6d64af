package probes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/bpf/loader"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/runtime/internal/kerneltypes"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/scope"
	"sonde/tests/need"
)

// A testSet is the providers on the running kernel.
type testSet struct {
	*Set
	t        *testing.T
	warnings []string
}

// newTestSet turns some features off, as --no-feature does.
func newTestSet(t *testing.T, without ...features.Feature) *testSet {
	t.Helper()
	need.Root(t)
	var disabled []string
	for _, feature := range without {
		disabled = append(disabled, string(feature))
	}
	available, err := features.New(disabled...)
	must(t, err)
	s := &testSet{t: t}
	s.Set = New(Options{
		Features: available, Types: kerneltypes.New(ktypes.New("")), Symbols: &ksyms.Table{}, Loader: loader.New(),
		Suspended: func() bool { return false },
		Warn:      func(warning *diag.Diagnostic) { s.warnings = append(s.warnings, warning.Message) },
	})
	t.Cleanup(func() {
		s.Close()
		must(t, s.Loader.Close())
	})
	return s
}

// choose does what -p does.
func (s *testSet) choose(pid int) {
	s.PID, s.PIDs, s.OnlyPID, s.Processes = pid, []int{pid}, true, func() []int { return []int{pid} }
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *testSet) point(pattern string) probe.AttachPoint {
	s.t.Helper()
	points, err := probe.Parse(pattern, diag.Span{})
	must(s.t, err)
	return points[0]
}

// targets returns at least one.
func (s *testSet) targets(pattern string) []probe.Target {
	s.t.Helper()
	targets, err := s.Expand(s.point(pattern))
	if must(s.t, err); len(targets) == 0 {
		s.t.Fatalf("%s has no target", pattern)
	}
	return targets
}

// wantProbes compares the names of a pattern's probes, each of which may have several targets.
func (s *testSet) wantProbes(pattern string, want ...string) {
	s.t.Helper()
	targets, err := s.Expand(s.point(pattern))
	var got []string
	for _, target := range targets {
		if !target.Breakpoint.Extra {
			got = append(got, s.ListedName(target))
		}
	}
	if err != nil || !slices.Equal(got, want) {
		s.t.Errorf("%s gives %q and the error %v, want %q", pattern, got, err, want)
	}
}

// wantMissing expects an error to which missing_probes applies, and wantMistake one to which it does not.
func (s *testSet) wantMissing(pattern, text string) { s.t.Helper(); s.wantError(pattern, text, true) }
func (s *testSet) wantMistake(pattern, text string) { s.t.Helper(); s.wantError(pattern, text, false) }

func (s *testSet) wantError(pattern, text string, missing bool) {
	s.t.Helper()
	targets, err := s.Expand(s.point(pattern))
	if len(targets) > 0 || err == nil || !strings.Contains(err.Error(), text) || errors.Is(err, fs.ErrNotExist) != missing {
		s.t.Errorf("%s gives %d targets and the error %v, want one with %q (missing: %t)", pattern, len(targets), err, text, missing)
	}
}

// wantArgs compares a target's typed arguments, and then any result, each as "type name".
func (s *testSet) wantArgs(target probe.Target, want ...string) probe.Signature {
	s.t.Helper()
	signature, err := s.Signature(target)
	must(s.t, err)
	var got []string
	for _, arg := range signature.Args {
		got = append(got, fmt.Sprint(arg.Type, " ", arg.Name))
	}
	if signature.Result != nil {
		got = append(got, fmt.Sprint(signature.Result.Type, " retval"))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("%s has the arguments %q, want %q", target, got, want)
	}
	return signature
}

func (s *testSet) wantDeclarations(target probe.Target, want ...string) {
	s.t.Helper()
	if got, err := s.Declarations(target); err != nil || !slices.Equal(got, want) {
		s.t.Errorf("%s declares %q with the error %v, want %q", target, got, err, want)
	}
}

// A hitCounter is a program that counts its runs, and its attachment.
type hitCounter struct {
	Attachment
	t     *testing.T
	count *ebpf.Map
}

// A counting says what that program does.
type counting struct {
	// anyProcess is for probes in a file that only the test runs. Otherwise just its own process counts.
	anyProcess bool
	typed      bool
	// result, if not nil, computes R0 from the count, which is in R1.
	result asm.Instructions
}

func (s *testSet) attach(pattern string, how counting) *hitCounter {
	s.t.Helper()
	count, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	must(s.t, err)
	c, targets := &hitCounter{t: s.t, count: count}, s.targets(pattern)
	s.t.Cleanup(func() { must(s.t, errors.Join(c.Close(), count.Close())) })
	var code asm.Instructions
	if !how.anyProcess {
		code, err = scope.ReadProcessID()
		must(s.t, err)
		code = append(code, asm.JNE.Imm(asm.R0, int32(os.Getpid()), "other"))
	}
	var idle int32
	if targets[0].Kind == probe.Tracepoint {
		idle = 1 // With 0 the kernel would hide the event from other tracers.
	}
	code = append(code, asm.LoadMapValue(asm.R2, count.FD(), 0), asm.Mov.Imm(asm.R1, 1), asm.StoreXAdd(asm.R2, asm.R1, asm.DWord))
	if how.result != nil {
		code = slices.Concat(code, asm.Instructions{asm.LoadMem(asm.R1, asm.R2, 0, asm.DWord)}, how.result)
	}
	code = append(code, asm.Mov.Imm(asm.R0, idle).WithSymbol("other"), asm.Return())
	must(s.t, s.Attach([]Program{{Targets: targets, Typed: how.typed, Load: func(shape ebpf.ProgramSpec, _ int) (*ebpf.Program, error) {
		shape.License, shape.Instructions = "GPL", slices.Clone(code)
		return ebpf.NewProgram(&shape)
	}}}, &c.Attachment))
	return c
}

// hits fails the test if a target could not be attached.
func (c *hitCounter) hits() (count uint64) {
	c.t.Helper()
	if c.Failures != nil {
		c.t.Fatalf("cannot attach %s: %v", c.Failures[0].Target, c.Failures[0].Err)
	}
	must(c.t, c.count.Lookup(uint32(0), &count))
	return count
}

// wantHits expects cause to fire the probe so many times, and never once that is detached.
func (c *hitCounter) wantHits(want uint64, cause func()) {
	c.t.Helper()
	cause()
	if got := c.hits(); got != want {
		c.t.Errorf("got %d hits, want %d", got, want)
	}
	must(c.t, c.Close())
	cause()
	if got := c.hits(); got != want {
		c.t.Errorf("got %d hits after detaching, want still %d", got, want)
	}
}

func (c *hitCounter) wantFailure(text string) {
	c.t.Helper()
	if len(c.Failures) != 1 || !strings.Contains(c.Failures[0].Err.Error(), text) || c.Live.Load() != 0 {
		c.t.Errorf("got %d live probes and the failures %v, want only one with %q", c.Live.Load(), c.Failures, text)
	}
}

// getppids returns a function that makes a system call for which Go's runtime has no use.
func getppids(times int) func() {
	return func() {
		for range times {
			os.Getppid()
		}
	}
}
