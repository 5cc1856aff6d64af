// Package child runs the command of -c, and those of system().
//
// The child is started under ptrace, which stops it once exec has succeeded. So its pid and
// its program are known before the script is compiled, and yet none of its instructions
// runs before the probes are live, and no probe sees it while it is still a copy of sonde.
// The kernel kills the child when sonde ends, however that happens: see killswitch.go.
package child

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// Options says how to run the command.
type Options struct {
	// Stdout takes the child's output. The other two streams are sonde's own.
	Stdout *os.File
	// Background keeps the terminal's input and its Ctrl-C from the child.
	Background bool
	// User is the account to run as, or nil for sonde's own.
	User *User
	// OwnMounts gives it a copy of the mount namespace, in which shared mounts stay shared.
	OwnMounts bool
}

// A Child is a command that was started and is suspended until Resume.
type Child struct {
	name       string
	process    *os.Process
	killSwitch killSwitch
	// path and argv are what it was started with.
	path    string
	argv    []string
	chosen  chan action
	done    chan struct{}
	failure error
	decided atomic.Bool
}

// An action is what is done with a suspended child.
type action uint8

const (
	kill action = iota
	resume
	resumeWithExec
)

// Start starts the command and suspends it before its first instruction.
func Start(command string, options Options) (*Child, error) {
	argv, err := split(command)
	if err != nil {
		return nil, fmt.Errorf("-c: %w", err)
	}
	c := &Child{name: argv[0], chosen: make(chan action, 1), done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Only the thread that started the child may detach from it.
		runtime.LockOSThread()
		defer close(c.done)
		err := c.start(argv, options)
		started <- err
		if err == nil {
			defer c.killSwitch.trip()
			c.failure = c.supervise()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", c.name, cause(err))
	}
	return c, nil
}

// cause strips the wrappers that repeat the program's name.
func cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (c *Child) start(argv []string, options Options) error {
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // The shell does honour "." in PATH.
		return err
	}
	p := program{
		path: path, argv: argv, env: os.Environ(), streams: [3]*os.File{os.Stdin, options.Stdout, os.Stderr},
		user: options.User, suspended: true, background: options.Background, ownMounts: options.OwnMounts,
	}
	if options.Background {
		if p.streams[0], err = noInput(); err != nil {
			return err
		}
		defer p.streams[0].Close()
	}
	if options.User != nil {
		p.env = options.User.environment()
	}
	c.process, err = p.start()
	if errors.Is(err, unix.ENOEXEC) {
		// The shell takes a file with no #! line for a script of its own.
		p.path, p.argv = "/bin/sh", append([]string{"sh", path}, argv[1:]...)
		c.process, err = p.start()
	}
	if err != nil {
		return explain(err)
	}
	c.path, c.argv = p.path, p.argv
	if err := c.awaitExec(); err != nil {
		return err
	}
	if c.killSwitch, err = newKillSwitch(c.process.Pid); err != nil {
		c.decide(kill)
		_ = c.supervise() // It can only say that the child was killed.
	}
	return err
}

// explain names the privilege that a failed start lacked.
func explain(err error) error {
	if failure := new(failedStep); errors.As(err, &failure) && errors.Is(err, unix.EPERM) {
		switch failure.Call {
		case unix.SYS_SETGROUPS, unix.SYS_SETGID, unix.SYS_SETUID:
			return errors.New("--user needs CAP_SETUID and CAP_SETGID")
		case unix.SYS_PTRACE:
			return errors.New("holding it until the probes are live needs ptrace, which is not permitted here")
		}
	}
	return err
}

// awaitExec waits for the stop that follows exec. It passes on any other signal.
func (c *Child) awaitExec() error {
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(c.process.Pid, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case !status.Stopped():
			return errors.New("it ended before it began")
		case status.StopSignal() == unix.SIGTRAP:
			// This holds even for a set-user-id program, whose exec clears Pdeathsig.
			return cmp.Or(unix.PtraceSetOptions(c.process.Pid, unix.PTRACE_O_EXITKILL), restoreMask(c.process.Pid))
		default:
			if err := unix.PtraceCont(c.process.Pid, int(status.StopSignal())); err != nil {
				return err
			}
		}
	}
}

func (c *Child) supervise() error {
	choice := <-c.chosen
	if choice == kill || choice == resumeWithExec && repeatExec(c.process.Pid, c.path, c.argv) != nil || unix.PtraceDetach(c.process.Pid) != nil {
		_ = c.process.Kill() // It fails only if the child is already dead.
	}
	state, err := c.process.Wait()
	if err != nil {
		return err
	}
	switch status := state.Sys().(syscall.WaitStatus); {
	case status.Signaled():
		return fmt.Errorf("%s was ended by %s", c.name, cmp.Or(unix.SignalName(status.Signal()), status.Signal().String()))
	case !state.Success():
		return fmt.Errorf("%s exited with status %d", c.name, state.ExitCode())
	}
	return nil
}

// PID returns the child's process id.
func (c *Child) PID() int { return c.process.Pid }

// Resume lets the child run.
func (c *Child) Resume() { c.decide(resume) }

// ResumeWithExec is Resume for probes that watch for exec: the child first executes its program again.
func (c *Child) ResumeWithExec() { c.decide(resumeWithExec) }

// decide says what to do with a suspended child. Only the first call counts.
func (c *Child) decide(choice action) {
	if !c.decided.Swap(true) {
		c.chosen <- choice
	}
}

// Suspended reports whether the child has yet to run an instruction.
func (c *Child) Suspended() bool { return !c.decided.Load() }

// Done is closed when the child has ended.
func (c *Child) Done() <-chan struct{} { return c.done }

// Failure says how a child that has ended went wrong. It is nil if it succeeded.
func (c *Child) Failure() error {
	<-c.done
	return c.failure
}

// Name returns the first word of the command.
func (c *Child) Name() string { return c.name }

// Terminate asks the child to end, with SIGTERM. One that is still suspended has nothing to clean up, and is killed.
func (c *Child) Terminate() {
	c.decide(kill)
	// Signals fail only if the child is already dead.
	_ = c.process.Signal(unix.SIGTERM)
	_ = c.process.Signal(unix.SIGCONT)
}
