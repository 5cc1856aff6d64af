// Bench measures sonde's costs beside those of bpftrace and perf, for docs/performance.md.
// It needs root and an idle machine, and traces only processes that it starts.
//
//	go run ./tests/bench [-only REGEXP] [-rounds N] [-sonde PATH] [-perf PATH] BPFTRACE
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// A benchmark sets the costs of some work beside others. Each side returns a cost for each figure.
type benchmark struct {
	name, against string
	ours, theirs  func() []float64
	figures       []figure
	// long is set if one round says enough.
	long bool
}

// A figure's target is the most that ours may be of theirs.
type figure struct {
	unit   string
	target float64
}

// A tracer is a program that runs bpftrace's language.
type tracer struct {
	path string
	// stack is its builtin for stacks without frame pointers.
	stack string
}

func main() {
	log.SetFlags(0)
	only := flag.String("only", "", "run the benchmarks whose names match this regular expression")
	rounds := flag.Int("rounds", 5, "how often each side runs")
	sondePath := flag.String("sonde", "", "measure this program, not a new build")
	perf := flag.String("perf", "perf", "the second peer")
	flag.Parse()
	chosen, err := regexp.Compile(*only)
	if err != nil || flag.NArg() != 1 || *rounds < 1 {
		log.Fatal("usage: go run ./tests/bench [-only REGEXP] [-rounds N] [-sonde PATH] [-perf PATH] BPFTRACE")
	}
	mountTracefs()
	work := newWorkloads()
	if *sondePath == "" {
		*sondePath = work.sonde()
	}
	sonde, bpftrace := tracer{*sondePath, "ustack"}, tracer{flag.Arg(0), "dw_ustack"}

	var missed []string
	fmt.Printf("%-24s %-26s %10s %10s %-4s %7s %7s\n", "", "against", "sonde", "other", "", "ratio", "target")
	for _, b := range slices.Concat(races(work, sonde, bpftrace), perfRaces(work, sonde, *perf), frameCosts(work, sonde, bpftrace), growth(work, sonde, bpftrace), toolCosts(work, sonde), steadyState(work, sonde)) {
		if chosen.MatchString(b.name) && !b.report(*rounds) {
			missed = append(missed, b.name)
		}
	}
	check(os.RemoveAll(work.folder))
	if missed != nil {
		log.Fatalf("short: %s", strings.Join(missed, ", "))
	}
	fmt.Println("every target met")
}

// mountTracefs starts again in a mount namespace that has tracefs, which the peers need.
func mountTracefs() {
	if _, err := os.Stat("/sys/kernel/tracing/events"); err == nil {
		return
	}
	arguments := []string{"unshare", "-m", "sh", "-c", `mount -t tracefs tracefs /sys/kernel/tracing && exec "$@"`, "sh"}
	check(syscall.Exec(must(exec.LookPath("unshare")), append(arguments, os.Args...), os.Environ()))
}

// report runs the two sides in turn, and prints the medians and the median of the rounds' ratios.
func (b benchmark) report(rounds int) (met bool) {
	defer func() {
		if cause := recover(); cause != nil {
			fmt.Printf("%-24s no figure: %v\n", b.name, cause)
			met = false
		}
	}()
	if b.long {
		rounds = 1
	}
	var ours, theirs [][]float64
	for range rounds {
		ours, theirs = append(ours, b.ours()), append(theirs, b.theirs())
	}
	met = true
	for i, f := range b.figures {
		ratio := median(rounds, func(round int) float64 { return ours[round][i] / theirs[round][i] })
		fmt.Printf("%-24s %-26s %10.1f %10.1f %-4s %7.3f %7.2f\n", b.name, b.against,
			median(rounds, func(round int) float64 { return ours[round][i] }),
			median(rounds, func(round int) float64 { return theirs[round][i] }), f.unit, ratio, f.target)
		met = met && ratio <= f.target
	}
	return met
}

func median(rounds int, of func(round int) float64) float64 {
	all := make([]float64, rounds)
	for round := range all {
		all[round] = of(round)
	}
	slices.Sort(all)
	return (all[(rounds-1)/2] + all[rounds/2]) / 2
}

// check ends the present benchmark without a figure.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
