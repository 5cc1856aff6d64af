package child

// os.StartProcess cannot give a process its dispositions or its limits, so this file forks by
// itself. The copy of a Go program has one thread and no working runtime. So all that it is to do
// is first written down as a list of system calls, the last of which is execve. If one fails,
// the copy reports which through a pipe, which a successful execve closes.

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"reflect"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"sonde/runtime/internal/startup"
)

// A program is what to start, and how.
type program struct {
	path      string
	argv, env []string
	streams   [3]*os.File
	// user is nil for sonde's own.
	user *User
	// suspended stops it under ptrace after exec, with its signals still blocked, and lets it die with the calling thread.
	suspended bool
	// background gives it a process group of its own.
	background bool
	ownMounts  bool
}

// A step is a system call: its number, and then its arguments.
type step [5]uintptr

// A failedStep is the copy's report.
type failedStep struct{ Call, Errno uint64 }

func (f *failedStep) Error() string { return f.Unwrap().Error() }
func (f *failedStep) Unwrap() error { return unix.Errno(f.Errno) }

// A launch is the list of steps, and keeps in place the memory that they point to.
type launch struct {
	steps  []step
	memory runtime.Pinner
}

func (l *launch) add(words ...uintptr) {
	var s step
	copy(s[:], words)
	l.steps = append(l.steps, s)
}

func (l *launch) address(pointer any) uintptr {
	l.memory.Pin(pointer)
	return reflect.ValueOf(pointer).Pointer()
}

func (p *program) start() (*os.Process, error) {
	reports, reporter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reports.Close()
	var l launch
	defer l.memory.Unpin()
	var pid int
	if err = l.plan(p, reports.Fd(), reporter.Fd()); err == nil {
		pid, err = l.fork(reporter.Fd())
	}
	if reporter.Close(); err != nil {
		return nil, err
	}
	process, _ := os.FindProcess(pid) // On Linux it always succeeds.
	failure := new(failedStep)
	for failure.Errno == 0 {
		if err := binary.Read(reports, binary.NativeEndian, failure); errors.Is(err, io.EOF) {
			return process, nil
		} else if err != nil {
			return nil, errors.Join(err, process.Kill())
		}
	}
	_, _ = process.Wait() // Its report has said it all.
	return nil, failure
}

func (l *launch) plan(p *program, reports, reporter uintptr) error {
	path, pathErr := syscall.BytePtrFromString(p.path)
	argv, argvErr := syscall.SlicePtrFromStrings(p.argv)
	env, envErr := syscall.SlicePtrFromStrings(p.env)
	if err := cmp.Or(pathErr, argvErr, envErr); err != nil {
		return err
	}
	var streams [3]uintptr
	for fd, stream := range p.streams {
		if streams[fd] = stream.Fd(); streams[fd] != uintptr(fd) {
			l.add(unix.SYS_DUP3, streams[fd], uintptr(fd))
		}
	}
	if p.background {
		l.add(unix.SYS_SETPGID)
	}
	if p.ownMounts {
		l.add(unix.SYS_UNSHARE, unix.CLONE_NEWNS)
	}
	l.restoreInherited(streams)
	mask := startup.Inherited().Mask
	if p.suspended {
		// Asked for with sonde's privileges, ptrace lets a set-user-id program gain its own.
		l.add(unix.SYS_PTRACE, unix.PTRACE_TRACEME)
		// A signal would stop it here, where nobody waits for a stop. SIGTRAP is the one that follows exec.
		mask = allSignals &^ (1 << (unix.SIGTRAP - 1))
	}
	if user := p.user; user != nil {
		l.add(unix.SYS_SETGROUPS, uintptr(len(user.Groups)), l.address(unsafe.SliceData(user.Groups)))
		l.add(unix.SYS_SETGID, uintptr(user.Gid))
		l.add(unix.SYS_SETUID, uintptr(user.Uid))
	}
	if p.suspended {
		l.add(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
		// If sonde has died already, this empty report finds no reader.
		l.add(unix.SYS_CLOSE, reports)
		l.add(unix.SYS_WRITE, reporter, l.address(new(failedStep)), unsafe.Sizeof(failedStep{}))
	}
	l.add(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, l.address(&mask), 0, setSize)
	l.add(unix.SYS_EXECVE, l.address(path), l.address(&argv[0]), l.address(&env[0]))
	return nil
}

// fork blocks all signals first, so that none of Go's handlers runs in the copy.
func (l *launch) fork(reporter uintptr) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	var all, before unix.Sigset_t
	all.Val[0] = allSignals
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // The same call has just worked.
	pid, errno := forkAndRun(l.steps, reporter)
	if errno != 0 {
		return 0, errno
	}
	return int(pid), nil
}

// forkAndRun returns only in the parent. It must not allocate, grow its stack or call the scheduler.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkAndRun(steps []step, reporter uintptr) (pid uintptr, errno syscall.Errno) {
	if pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid != 0 || errno != 0 {
		return pid, errno
	}
	var failure failedStep
	for _, s := range steps {
		if _, _, errno := syscall.RawSyscall6(s[0], s[1], s[2], s[3], s[4], 0, 0); errno != 0 {
			failure = failedStep{uint64(s[0]), uint64(errno)}
			break
		}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, reporter, uintptr(unsafe.Pointer(&failure)), unsafe.Sizeof(failure), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
}

// noInput returns a file that is at its end. A chroot may have no /dev/null.
func noInput() (*os.File, error) {
	nothing, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	return nothing, writer.Close()
}
