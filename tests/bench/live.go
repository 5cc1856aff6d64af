package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"sonde/tests/meter"
)

// A liveRun is a tracer whose costs in the kernel are being counted.
type liveRun struct {
	cmd            *exec.Cmd
	stdout, stderr *os.File
	accounting     io.Closer
	meter          *meter.Meter
}

// start returns once the probes are attached.
func (t tracer) start(arguments ...string) *liveRun {
	r := &liveRun{cmd: exec.Command(t.path, arguments...), stdout: scratchFile(), stderr: scratchFile()}
	r.accounting = must(meter.CountRunTime())
	r.cmd.Stdout, r.cmd.Stderr = r.stdout, r.stderr
	check(r.cmd.Start())
	for deadline := time.Now().Add(time.Minute); !strings.Contains(read(r.stderr.Name())+read(r.stdout.Name()), "Attached"); {
		if time.Sleep(5 * time.Millisecond); time.Now().After(deadline) {
			check(fmt.Errorf("%s did not attach: %s", t.path, tail(r.interrupt().stderr)))
		}
	}
	r.meter = meter.New(r.cmd.Process.Pid)
	return r
}

func (r *liveRun) interrupt() result {
	check(r.cmd.Process.Signal(os.Interrupt))
	return r.wait()
}

// wait returns the output, and the programs' run time as the CPU time.
func (r *liveRun) wait() result {
	defer discard(r.stdout, r.stderr)
	defer r.accounting.Close()
	err := r.cmd.Wait()
	ended := result{stdout: read(r.stdout.Name()), stderr: read(r.stderr.Name()), cpu: must(r.meter.RunTime())}
	check(r.meter.Close())
	if err != nil {
		check(fmt.Errorf("%s: %w: %s", r.cmd.Path, err, tail(ended.stderr)))
	}
	return ended
}
