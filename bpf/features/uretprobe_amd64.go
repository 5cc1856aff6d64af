package features

import (
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// harmlessUretprobes fails where the kernel's uretprobe kills some processes, whatever their code.
//
// From Linux 6.11 a probed function returns by way of a system call, which a seccomp filter refused
// until 6.14 and the stable releases that followed. Anywhere else that call raises SIGILL, so it is
// tried in a child. Before it came, the replaced address did not match that of a shadow stack.
func harmlessUretprobes() error {
	const shadowStackStatus = 0x5005 // ARCH_SHSTK_STATUS
	if callUretprobe(true).Signal() == unix.SIGILL {
		return nil
	}
	var status uint64
	_, _, lacksShadowStacks := unix.Syscall(unix.SYS_ARCH_PRCTL, shadowStackStatus, uintptr(unsafe.Pointer(&status)), 0)
	// A filter on sonde itself may also say ENOSYS.
	filtered, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	if lacksShadowStacks != 0 && filtered == 0 && callUretprobe(false).ExitStatus() == int(unix.ENOSYS) {
		return nil
	}
	return errors.ErrUnsupported
}

// callUretprobe returns how a child ends that makes the system call, and exits with its error number.
func callUretprobe(filtered bool) (status unix.WaitStatus) {
	code := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_URETPROBE, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	filter, signals := &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}, ^uint64(0)
	if !filtered {
		filter = nil
	}
	if child := forkAndCall(filter, &signals); child > 0 {
		for {
			if _, err := unix.Wait4(child, &status, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
				break
			}
		}
	}
	return status
}

// forkAndCall must not enter Go's runtime in the child. A blocked SIGILL ends that without a handler.
//
//go:nosplit
//go:norace
func forkAndCall(filter *unix.SockFprog, signals *uint64) int {
	if child, _, _ := syscall.RawSyscall6(unix.SYS_CLONE, 0, 0, 0, 0, 0, 0); child != 0 {
		return int(child)
	}
	var errno syscall.Errno
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_BLOCK, uintptr(unsafe.Pointer(signals)), 0, unsafe.Sizeof(*signals), 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0, 0, 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0)
	if filter != nil {
		_, _, errno = syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(filter)), 0, 0, 0)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_URETPROBE, 0, 0, 0, 0, 0, 0)
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, uintptr(errno), 0, 0, 0, 0, 0)
	return 0
}
