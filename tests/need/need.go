// Package need skips a test that this machine cannot run, and says why.
// With CI=true such a skip is a failure.
package need

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/cilium/ebpf/rlimit"
)

// Skip ends a test that cannot run here for the given reason.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		t.Fatalf("cannot skip with CI=true: %s", reason)
	}
	Excuse(t, reason)
}

// Excuse skips a test that does not apply here, which is no failure even with CI=true.
func Excuse(t testing.TB, reason string) {
	t.Helper()
	// tests/run and tests/matrix print this list, where they have asked for one.
	if list, err := os.OpenFile(os.Getenv("SONDE_TEST_SKIPS"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintf(list, "%s: %s\n", t.Name(), reason)
		list.Close()
	}
	t.Skip(reason)
}

// Root skips the test unless it may load programs into the kernel.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "needs root")
	}
	_ = rlimit.RemoveMemlock() // Only kernels before 5.11 need it, and there a load fails and says so.
}

// Program returns the path of a program on PATH, or skips the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(t, "needs %s", name)
	}
	return path
}
