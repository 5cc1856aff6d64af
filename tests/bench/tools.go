package main

// What the tools cost a server, and how long they take on a large one.

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

func toolCosts(w workloads, sonde tracer) []benchmark {
	return []benchmark{{
		name: "tool-slow", against: "the server alone", figures: []figure{{"us", 1.05}},
		ours:   func() []float64 { return w.requestTime(sonde.path, "-t", "slow", "--", "--function=main.handle") },
		theirs: func() []float64 { return w.requestTime() },
	}}
}

// requestTime returns the inverse of the throughput of a saturated Go server, which a tracer may watch. One request in 1,000 is slow.
func (w workloads) requestTime(tracer ...string) []float64 {
	const hashedKilobytes = "450" // for about 5,000 requests a second on two cores
	shop, socket := w.path("shop"), w.path("socket")
	if _, err := os.Stat(shop); err != nil {
		execute("go", "build", "-o", shop, "tests/testdata/shop.go")
	}
	os.Remove(socket)
	server := startUntil("ready", shop, "serve", socket, "1000", hashedKilobytes)
	defer stop(server)
	if tracer != nil {
		defer stop(startUntil("Attached", append([]string{tracer[0], "-p", fmt.Sprint(server.Process.Pid)}, tracer[1:]...)...))
	}
	return []float64{1e6 / number(execute(shop, "load", socket, "5s").stdout, `requests_a_second (\S+)`)}
}

// startUntil returns once a command has printed some text.
func startUntil(text string, command ...string) *exec.Cmd {
	process := exec.Command(command[0], command[1:]...)
	lines := bufio.NewScanner(must(process.StdoutPipe()))
	process.Stderr = process.Stdout
	check(process.Start())
	for !strings.Contains(lines.Text(), text) {
		if !lines.Scan() {
			panic(command[0] + " has ended early")
		}
	}
	return process
}

func stop(process *exec.Cmd) {
	check(process.Process.Kill())
	_ = process.Wait() // It reports the signal.
}
