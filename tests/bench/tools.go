package main

// What -t slow costs a saturated server of about 5,000 requests a second, one in 1,000 of which is slow.

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A server starts one, and returns it with a function that loads it and gives its requests a second.
type server func(workloads) (process *exec.Cmd, load func() float64)

func toolCosts(w workloads, sonde tracer) []benchmark {
	cost := func(name string, start server, parameters ...string) benchmark {
		requestTime := func(traced bool) []float64 {
			process, load := start(w)
			defer stop(process)
			if traced {
				defer stop(startUntil("Attached", append([]string{sonde.path, "-t", "slow", "-p", fmt.Sprint(process.Process.Pid), "--"}, parameters...)...))
			}
			return []float64{1e6 / load()}
		}
		return benchmark{
			name: name, against: "the server alone", figures: []figure{{"us", 1 / 0.95}},
			ours: func() []float64 { return requestTime(true) }, theirs: func() []float64 { return requestTime(false) },
		}
	}
	return []benchmark{
		cost("slow-postgres-function", postgres, "--function=PortalRun"), cost("slow-postgres-requests", postgres),
		cost("slow-go-function", goServer, "--function=main.handle"), cost("slow-go-requests", goServer),
	}
}

// goServer has its client in another file, which the uprobes leave alone.
func goServer(w workloads) (*exec.Cmd, func() float64) {
	const source, hashedKilobytes = "tests/testdata/shop.go", "550"
	shop, client, socket := w.build("shop", "go", "build", source), w.build("client", "go", "build", source), w.path("socket")
	os.Remove(socket)
	return startUntil("ready", shop, "serve", socket, "1000", hashedKilobytes), func() float64 {
		return number(execute(client, "load", socket, "5s").stdout, `requests_a_second (\S+)`)
	}
}

func postgres(w workloads) (*exec.Cmd, func() float64) {
	programs, folder := must(filepath.Glob("/usr/lib/postgresql/*/bin"))[0], w.path("postgres")
	asNobody := func(command ...string) []string { return append([]string{"setpriv", "--reuid", "nobody"}, command...) }
	if os.Mkdir(folder, 0o700) == nil {
		check(os.Chmod(w.folder, 0o711))
		execute("chown", "nobody", folder)
		execute(asNobody(programs+"/initdb", "--no-sync", "-U", "postgres", "-D", folder)...)
	}
	usual, slow := w.repeat("usual.sql", "select count(*) from generate_series(1, 7000);", 0, ""), w.repeat("slow.sql", "select pg_sleep(0.1);", 0, "")
	return startUntil("ready to accept", asNobody(programs+"/postgres", "-D", folder, "-k", folder, "-h", "")...), func() float64 {
		return number(execute("pgbench", "-n", "-h", folder, "-U", "postgres", "-c", "8", "-T", "5", "-f", usual+"@999", "-f", slow+"@1", "postgres").stdout, `tps = (\S+)`)
	}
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
	go func() {
		for lines.Scan() { // It must not block on the rest.
		}
	}()
	return process
}

func stop(process *exec.Cmd) {
	check(process.Process.Signal(syscall.SIGTERM))
	_ = process.Wait() // It may report the signal.
}
