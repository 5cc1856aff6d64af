package tests

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// tracer is the name of the process that "trace" starts.
const tracer = "sonde"

// A process runs beside the case. Its output goes to NAME.out and NAME.err, where "await" can watch it.
type process struct {
	pid  int
	done chan struct{}
	err  error
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func named(ts *testscript.TestScript, name string) *process {
	p := ts.Value(caseKey{}).(*state).processes[name]
	if p == nil {
		ts.Fatalf("nothing was started as %s", name)
	}
	return p
}

func spawn(ts *testscript.TestScript, args []string) {
	name := args[0]
	ts.Check(ts.Exec("sh", "-c", "env -0 >.environment"))                                         // testscript shows its environment in no other way.
	command := exec.Command("/usr/bin/env", append([]string{"--default-signal"}, args[1:]...)...) // nohup would have SIGHUP ignored.
	command.Env = strings.FieldsFunc(ts.ReadFile(".environment"), func(r rune) bool { return r == 0 })
	command.Dir = ts.MkAbs(".")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	create := func(suffix string) *os.File {
		file, err := os.Create(ts.MkAbs(name + suffix))
		ts.Check(err)
		ts.Defer(func() { file.Close() })
		return file
	}
	command.Stdout, command.Stderr = create(".out"), create(".err")
	ts.Check(command.Start())
	p := &process{pid: command.Process.Pid, done: make(chan struct{})}
	go func() {
		p.err = command.Wait()
		close(p.done)
	}()
	ts.Defer(func() {
		if !p.ended() {
			_ = unix.Kill(-p.pid, unix.SIGKILL) // It may have ended just now.
		}
		<-p.done
	})
	ts.Value(caseKey{}).(*state).processes[name] = p
	ts.Setenv(name, strconv.Itoa(p.pid))
}

func trace(ts *testscript.TestScript, args []string) {
	spawn(ts, append([]string{tracer, "sonde"}, args...))
	attached := multiline(ts, `^Attached \d+ probes?$|"attached_probes"`)
	eventually(ts, "Attached", func() bool {
		ended := named(ts, tracer).ended()
		output := ts.ReadFile(tracer+".out") + ts.ReadFile(tracer+".err")
		if ended && !attached.MatchString(output) {
			ts.Fatalf("sonde ended without attaching:\n%s", output)
		}
		return attached.MatchString(output)
	})
}

func signal(ts *testscript.TestScript, args []string) {
	pid := named(ts, args[0]).pid
	ts.Check(unix.Kill(pid, unix.SignalNum(args[1])))
	if args[1] == "SIGSTOP" { // Its other threads go on until one has taken the signal.
		eventually(ts, args[0]+" to stop", func() bool {
			var info unix.Siginfo
			return unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && info.Signo != 0
		})
	}
}

func finish(ts *testscript.TestScript, args []string) {
	defaults := []string{tracer, "0"}
	copy(defaults, args)
	name, status := defaults[0], defaults[1]
	p := named(ts, name)
	eventually(ts, "the end of "+name, p.ended)
	fmt.Fprint(ts.Stdout(), ts.ReadFile(name+".out"))
	fmt.Fprint(ts.Stderr(), ts.ReadFile(name+".err"))
	checkStatus(ts, p.err, status)
}

func interrupt(ts *testscript.TestScript, _ []string) {
	signal(ts, []string{tracer, "SIGINT"})
	finish(ts, nil)
}
