package startup

/*
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

struct state {
	long actions[65][4], mask;
	struct rlimit files, memlock;
	long streams[3];
} recorded;

// The C library's wrappers would hide the signals that it keeps for itself.
__attribute__((constructor)) static void record(void) {
	for (int signal = 1; signal <= 64; signal++) syscall(SYS_rt_sigaction, signal, 0L, recorded.actions[signal], 8L);
	syscall(SYS_rt_sigprocmask, 0, 0L, &recorded.mask, 8L);
	for (int fd = 0; fd < 3; fd++) recorded.streams[fd] = fcntl(fd, F_GETFD);
	getrlimit(RLIMIT_NOFILE, &recorded.files);
	getrlimit(RLIMIT_MEMLOCK, &recorded.memlock);
}
*/
import "C"

import "unsafe"

// Inherited returns the state before Go's runtime started.
func Inherited() State { return *(*State)(unsafe.Pointer(&C.recorded)) }
