package tests

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"sonde/tests/need"
)

var patience = flag.Duration("patience", time.Minute, "how long a case waits for something that must happen")

type command = func(ts *testscript.TestScript, negated bool, args []string)

// state is what a case's commands share.
type state struct {
	t         testing.TB
	processes map[string]*process
	// release gives up the case's use of the machine.
	release func()
}

type caseKey struct{}

func commands(workloads, built string) map[string]command {
	all := map[string]command{
		"workload":  plain(1, workloadBuilder(workloads, built)),
		"need":      plain(1, needPrograms),
		"alone":     plain(0, alone),
		"exits":     plain(2, exits),
		"spawn":     plain(2, spawn),
		"trace":     plain(1, trace),
		"await":     plain(2, await),
		"signal":    plain(2, signal),
		"finish":    plain(0, finish),
		"interrupt": plain(0, interrupt),
		"gone":      plain(1, gone),
		"swept":     plain(1, swept),
		"cgroup":    plain(1, cgroup),
		"capture":   plain(3, capture),
		"chains":    plain(0, chains),
		"examples":  plain(1, examples),
		"terminal":  plain(1, terminal),
		"press":     plain(1, press),
		"see":       plain(1, see),
		"unwinds":   plain(1, unwinds),
	}
	all["unloads"] = plain(1, unloads(all))
	return all
}

// plain makes a command that cannot be negated, and takes at least so many arguments.
func plain(least int, run func(*testscript.TestScript, []string)) command {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least {
			ts.Fatalf("takes no ! and at least %d arguments", least)
		}
		run(ts, args)
	}
}

// workloadBuilder returns "workload NAME". Each is compiled once, and each case gets a
// copy, since a uprobe on a shared file would see the processes of other cases.
func workloadBuilder(sources, built string) func(*testscript.TestScript, []string) {
	var builds sync.Map
	return func(ts *testscript.TestScript, names []string) {
		for _, name := range names {
			program := filepath.Join(built, name+".workload", name)
			gcc := exec.Command("gcc", "-O2", "-g", "-pthread", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-o", name, filepath.Join(sources, name+".c"))
			gcc.Dir = filepath.Dir(program) // In an arm64 guest, a compiler writes only to its own folder.
			ts.Check(os.MkdirAll(gcc.Dir, 0o755))
			build, _ := builds.LoadOrStore(name, sync.OnceValues(gcc.CombinedOutput))
			if output, err := build.(func() ([]byte, error))(); err != nil {
				ts.Fatalf("gcc: %v\n%s", err, output)
			}
			// Another process copies it: while this one had it open, a fork could make it busy.
			ts.Check(ts.Exec("cp", program, name))
		}
	}
}

func needPrograms(ts *testscript.TestScript, names []string) {
	for _, name := range names {
		need.Program(ts.Value(caseKey{}).(*state).t, name)
	}
}

func exits(ts *testscript.TestScript, args []string) {
	checkStatus(ts, ts.Exec(args[1], args[2:]...), args[0])
}

// checkStatus compares how a program ended with a status or a signal's name.
func checkStatus(ts *testscript.TestScript, err error, want string) {
	got := "0"
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		got = strconv.Itoa(exit.ExitCode())
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			got = unix.SignalName(status.Signal())
		}
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("ended with %s, want %s", got, want)
	}
}

// eventually polls until the condition holds.
func eventually(ts *testscript.TestScript, what string, holds func() bool) {
	for deadline := time.Now().Add(*patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting for %s", what)
		}
	}
}

func multiline(ts *testscript.TestScript, pattern string) *regexp.Regexp {
	compiled, err := regexp.Compile("(?m)" + pattern)
	ts.Check(err)
	return compiled
}

func await(ts *testscript.TestScript, args []string) {
	pattern := multiline(ts, args[1])
	eventually(ts, fmt.Sprintf("%s in %s", args[1], args[0]), func() bool {
		text, _ := os.ReadFile(ts.MkAbs(args[0])) // It may not exist yet.
		return pattern.Match(text)
	})
}

func capture(ts *testscript.TestScript, args []string) {
	match := multiline(ts, args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
	if match == nil {
		ts.Fatalf("no match for %s in %s", args[2], args[1])
	}
	ts.Setenv(args[0], match[len(match)-1])
}

var zombie = regexp.MustCompile(`(?m)^State:\s+Z`)

func gone(ts *testscript.TestScript, args []string) {
	eventually(ts, "the end of process "+args[0], func() bool {
		status, err := os.ReadFile(filepath.Join("/proc", args[0], "status"))
		return err != nil || zombie.Match(status)
	})
}
