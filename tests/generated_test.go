package tests

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sonde/bpf/features"
	"sonde/tests/need"
)

var (
	scripts   = flag.Uint64("scripts", 6, "how many generated scripts to run")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first of them")
)

const (
	probesPerScript = 5
	ofChild         = "/pid == cpid/"
	// outOfCalls is the one excuse: without bpf_loop, a loop over a map around strcontains leaves a loop between them few turns.
	outOfCalls = "after the 1536 turns"
)

var sites = []site{
	{name: "begin", fires: true, ownMemory: true},
	{name: "end", fires: true, ownMemory: true},
	{name: "interval:ms:50", ownMemory: true},
	{name: "uprobe:./calls:leaf", numbers: []string{"arg0", "args.i", `reg("sp")`}, fires: true, ownMemory: true},
	{name: "uprobe:./calls:inner, uprobe:./calls:outer", numbers: []string{"arg0", "call_id"}, fires: true, ownMemory: true},
	{name: "uretprobe:./calls:leaf", numbers: []string{"retval"}, fires: true, ownMemory: true},
	{name: "tracepoint:syscalls:sys_enter_getppid", predicate: ofChild, numbers: []string{"args.__syscall_nr"}, fires: true, ownMemory: true},
	{name: "rawtracepoint:sched_process_exit", predicate: ofChild, numbers: []string{"arg0"}, ownMemory: true},
	{name: "profile:hz:19", predicate: ofChild, numbers: []string{`reg("ip")`}, ownMemory: true},
	{name: "software:page-faults:20", predicate: ofChild, ownMemory: true},
	{name: "threads:begin", predicate: ofChild},
}

// guestSites hook a function of the kernel for the whole machine.
var guestSites = []site{
	{name: "kprobe:__task_pid_nr_ns", predicate: ofChild, numbers: []string{"arg1"}, ownMemory: true},
	{name: "kretprobe:__task_pid_nr_ns", predicate: ofChild, numbers: []string{"retval"}, ownMemory: true},
	{name: "fentry:__task_pid_nr_ns", predicate: ofChild, numbers: []string{"args.task->pid"}, ownMemory: true},
	{name: "fexit:__task_pid_nr_ns", predicate: ofChild, numbers: []string{"retval"}, ownMemory: true},
}

var tally = regexp.MustCompile(`(?m)^probe \d+ ran (\d+) sum (\d+)$`)

// TestGeneratedScripts wants every script to load, and every loop to take all its turns.
func TestGeneratedScripts(t *testing.T) {
	need.Root(t)
	folder, all := install(t), sites
	if *guest {
		all = slices.Concat(sites, guestSites)
	}
	source, err := filepath.Abs("workloads/calls.c")
	if err != nil {
		t.Fatal(err)
	}
	gcc := exec.Command(need.Program(t, "gcc"), "-O2", "-g", "-o", "calls", source)
	gcc.Dir = folder
	if output, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	kernel, err := features.New()
	if err != nil {
		t.Fatal(err)
	}
	if *guest && !kernel.Has(features.Fentry) {
		all = slices.DeleteFunc(all, func(s site) bool { return strings.HasPrefix(s.name, "fe") })
	}
	for seed := *firstSeed; seed < *firstSeed+*scripts; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			var chosen []site
			for _, index := range rand.New(rand.NewPCG(seed, seed)).Perm(len(all))[:probesPerScript] {
				chosen = append(chosen, all[index])
			}
			args := []string{"-q", "-c", "./calls 2"}
			if seed%3 == 2 { // as on Linux 5.10 to 5.16
				args = append(args, "--no-feature", string(features.Loop), "--no-feature", string(features.SmallFrames))
			}
			script, totals := generateScript(seed, chosen, kernel.Has(features.ForEachKey))
			if failure := runGenerated(folder, args, script, chosen, totals); failure != nil {
				t.Errorf("sonde %q: %v\nThe script:\n%s", args, failure, script)
			}
		})
	}
}

func runGenerated(folder string, args []string, script string, chosen []site, totals []int) error {
	var stderr bytes.Buffer
	command := exec.Command(filepath.Join(folder, "sonde"), append(args, "-")...)
	command.Dir, command.Stdin, command.Stderr = folder, bytes.NewBufferString(script), &stderr
	stdout, err := command.Output()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, &stderr)
	}
	tallies := tally.FindAllStringSubmatch(string(stdout), -1)
	if len(tallies) != len(chosen) {
		return fmt.Errorf("printed %d results\n%s", len(tallies), &stderr)
	}
	for i, s := range chosen {
		runs, _ := strconv.Atoi(tallies[i][1])
		sum, _ := strconv.Atoi(tallies[i][2])
		if sum < runs*totals[i] && slices.Contains(args, string(features.Loop)) && bytes.Contains(stderr.Bytes(), []byte(outOfCalls)) {
			continue
		}
		if sum != runs*totals[i] || runs == 0 && s.fires {
			return fmt.Errorf("%s ran %d times, for %d each, and has the sum %d\n%s", s.name, runs, totals[i], sum, &stderr)
		}
	}
	return nil
}
