package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"sonde/tests/meter"
)

// A service is a run of sonde that listens on loopback.
type service struct {
	cmd *exec.Cmd
	// folder receives what it prints and serves.
	folder, url string
	began       time.Time
	meter       *meter.Meter
	accounting  io.Closer
}

// startSonde returns once the probe is attached.
func startSonde(program, cgroup, folder string) (*service, error) {
	s := &service{folder: folder, began: time.Now()}
	s.cmd = exec.Command(program, "-t", "cpu", "--stats", "--listen", ":0", "--cgroup", cgroup, "--", fmt.Sprint("--hz=", hertz))
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	stdout, stdoutErr := os.Create(filepath.Join(folder, "stdout"))
	stderr, stderrErr := os.Create(filepath.Join(folder, "stderr"))
	defer stdout.Close()
	defer stderr.Close()
	s.cmd.Stdout, s.cmd.Stderr = stdout, stderr
	var err error
	if s.accounting, err = meter.CountRunTime(); err == nil {
		err = errors.Join(stdoutErr, stderrErr)
	}
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	ready := regexp.MustCompile(`(?s)Serving (\S+).*Attached`)
	for ; time.Since(s.began) < time.Minute; time.Sleep(10 * time.Millisecond) {
		if match := ready.FindStringSubmatch(s.messages()); match != nil {
			s.url, s.meter = match[1], meter.New(s.cmd.Process.Pid)
			return s, nil
		}
	}
	s.kill()
	return nil, fmt.Errorf("sonde did not attach: %s", s.messages())
}

func (s *service) messages() string {
	text, _ := os.ReadFile(filepath.Join(s.folder, "stderr")) // startSonde has made it.
	return strings.TrimSpace(string(text))
}

// get also keeps the answer, under a name.
func (s *service) get(ctx context.Context, path, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*scrapeInterval)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+path, nil)
	if err != nil {
		return nil, err
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if answer.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", path, answer.Status, body)
	}
	return body, errors.Join(err, os.WriteFile(filepath.Join(s.folder, name), body, 0o666))
}

func (s *service) interrupt() error {
	if err := errors.Join(s.cmd.Process.Signal(os.Interrupt), s.cmd.Wait()); err != nil {
		return fmt.Errorf("sonde: %w: %s", err, s.messages())
	}
	return nil
}

// kill does nothing to a process that has ended.
func (s *service) kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
	s.accounting.Close()
}
