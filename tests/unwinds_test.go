package tests

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

const countGetppid = `tracepoint:syscalls:sys_enter_getppid /pid == cpid/ { @[ustack] = count(); }`

var unnamedFrame = regexp.MustCompile(`0x[0-9a-f]+`)

// unwinds runs a command under each walker, counting the stacks of its getppid calls. A second
// argument is more script. The stacks must be whole and the same. They become stdout, as chains
// with "?" for an unnamed frame, and stderr has the statistics of unwind=auto.
func unwinds(ts *testscript.TestScript, args []string) {
	script := strings.Join(append([]string{countGetppid}, args[1:]...), "\n")
	var results []string
	for _, walker := range []string{"user", "auto"} {
		ts.Check(ts.Exec("env", "SONDE_UNWIND="+walker, "sonde", "--stats", "-e", script, "-c", args[0]))
		result := chainsOf(ts, unnamedFrame.ReplaceAllString(ts.ReadFile("stdout"), "?"))
		if strings.Contains(result, "[truncated") {
			ts.Fatalf("unwind=%s left stacks unfinished:\n%s", walker, result)
		}
		results = append(results, result)
	}
	if results[0] != results[1] {
		ts.Fatalf("unwind=user gave\n%sbut unwind=auto\n%s", results[0], results[1])
	}
	statistics := ts.ReadFile("stderr")
	fmt.Fprint(ts.Stdout(), results[0])
	fmt.Fprint(ts.Stderr(), statistics)
}
