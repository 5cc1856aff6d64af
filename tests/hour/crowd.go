package main

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const busyProcesses = 100

//go:embed testdata
var sources embed.FS

// interpreted are the busy commands that are not native, and how many of each there are.
var interpreted = map[string]int{"/usr/bin/python3 busy.py": 20, "node busy.js": 5, "perl busy.pl": 5}

// native ones are the rest. Debian builds them without frame pointers. Each runs from a copy of its own, as in a container.
var native = []string{
	"gzip -c /dev/urandom", "xz -0 -T1 -c </dev/urandom", "sha256sum /dev/zero", "od /dev/urandom", "base64 /dev/zero",
	"awk 'BEGIN { while (1) s = sprintf(\"%g\", rand()) }'", "bash -c 'while :; do ((i++)); done'", "tr a-z A-Z </dev/urandom",
	"sed s/a/b/g /dev/urandom", "grep -aE '[a-z]{20}[0-9]{20}' /dev/urandom",
}

// brief commands start in turn. The last runs a new file, and deletes it soon after.
var brief = []string{
	"ls -l /usr/bin", "cat /proc/meminfo", "date", "grep -r define /usr/include/asm-generic | wc -l", "/usr/bin/python3 -c 'import json'",
	"sort busy.py", "id", "awk '{ n += NF } END { print n }' busy.js", "sha256sum /usr/bin/bash", "gcc -O2 -c -o /dev/null brief.c",
	"df .", "find /usr/include/linux -name 'if*'", "gzip -c /usr/bin/ls", "uname -a", "perl -MPOSIX -e 1",
	"sed s/a/b/ busy.pl", "bash -c 'echo {1..999}'", "tar c /usr/include/asm-generic | wc -c", "stat .",
	"cp /usr/bin/gzip new$$ && sleep 0.1 && ./new$$ -c /usr/bin/ls && sleep 2 && rm new$$",
}

// A crowd is the processes to profile, in a cgroup of their own.
type crowd struct {
	folder string
	cgroup *os.File
	// A command that fails, or a busy one that ends, gives ctx its cause.
	ctx     context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	// finished counts the brief commands.
	finished atomic.Int64
}

func newCrowd() (*crowd, error) {
	mount, mountErr := exec.Command("findmnt", "-nft", "cgroup2", "-o", "TARGET").Output()
	own, err := os.ReadFile("/proc/self/cgroup")
	if err = errors.Join(mountErr, err); err != nil {
		return nil, fmt.Errorf("find the cgroups of version 2: %w", err)
	}
	_, path, _ := strings.Cut(string(own), "0::")
	cgroup, err := os.MkdirTemp(strings.TrimSpace(string(mount))+strings.TrimSpace(path), "sonde-hour")
	if err != nil {
		return nil, err
	}
	c := &crowd{}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	if c.cgroup, err = os.Open(cgroup); err == nil {
		c.folder, err = os.MkdirTemp("", "sonde-hour")
	}
	return c, err
}

// start returns once the busy processes have been started, and goes on starting brief ones.
func (c *crowd) start(perSecond int) error {
	files, _ := fs.Sub(sources, "testdata") // It fails only for a bad name.
	if err := os.CopyFS(c.folder, files); err != nil {
		return err
	}
	var busy []string
	for command, count := range interpreted {
		for range count {
			busy = append(busy, command)
		}
	}
	for i := 0; len(busy) < busyProcesses; i++ {
		program, arguments, _ := strings.Cut(native[i%len(native)], " ")
		if err := c.command(fmt.Sprintf("mkdir %d && cp $(command -v %s) %[1]d", i, program)).Run(); err != nil {
			return fmt.Errorf("copy %s: %w", program, err)
		}
		busy = append(busy, fmt.Sprintf("%d/%s %s", i, program, arguments))
	}
	for _, command := range busy {
		// At the usual priority they would hold up the brief commands, which would pile up.
		cmd := c.command("exec chrt --idle 0 " + command)
		if err := cmd.Start(); err != nil {
			return errors.Join(c.check(), err)
		}
		c.running.Go(func() { c.end(errors.Join(fmt.Errorf("%s has ended", command), cmd.Wait())) })
	}
	c.running.Go(func() { c.startBrief(perSecond) })
	return nil
}

func (c *crowd) startBrief(perSecond int) {
	for i, began := 0, time.Now(); c.ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		c.running.Go(func() {
			command := brief[i%len(brief)]
			if err := c.command(command).Run(); err != nil {
				c.end(fmt.Errorf("%s: %w", command, err))
			}
			c.finished.Add(1)
		})
	}
}

func (c *crowd) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(c.ctx, "sh", "-c", line)
	cmd.Dir = c.folder
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(c.cgroup.Fd()), Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (c *crowd) check() error { return context.Cause(c.ctx) }

// cpu returns the time that its processes have run, by the scheduler's account.
func (c *crowd) cpu() (time.Duration, error) {
	stat, err := os.ReadFile(filepath.Join(c.cgroup.Name(), "cpu.stat"))
	var microseconds time.Duration
	if err == nil {
		_, err = fmt.Sscanf(string(stat), "usage_usec %d", &microseconds)
	}
	return microseconds * time.Microsecond, err
}

func (c *crowd) close() (err error) {
	c.end(nil)
	c.running.Wait()
	// The children of brief commands may be left.
	for range 100 {
		if err = os.Remove(c.cgroup.Name()); err == nil {
			break
		}
		left, _ := os.ReadFile(filepath.Join(c.cgroup.Name(), "cgroup.procs"))
		for word := range bytes.FieldsSeq(left) {
			if pid, _ := strconv.Atoi(string(word)); pid > 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended.
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	return errors.Join(err, c.cgroup.Close(), os.RemoveAll(c.folder))
}
