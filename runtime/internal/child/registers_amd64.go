package child

import "golang.org/x/sys/unix"

// execCode makes the system call that the registers describe, and exits with 127 if that returns.
var execCode = []byte{
	0x0f, 0x05, // syscall
	0xbf, 127, 0, 0, 0, // mov $127, %edi
	0xb8, unix.SYS_EXIT_GROUP, 0, 0, 0, // mov $SYS_exit_group, %eax
	0x0f, 0x05, // syscall
}

func is64Bit(r *unix.PtraceRegs) bool {
	const userCode64 = 0x33 // a code segment
	return r.Cs == userCode64
}

func stackPointer(r *unix.PtraceRegs) uint64 { return r.Rsp }

func setSyscall(r *unix.PtraceRegs, number, first, second, third uint64) {
	r.Rax, r.Rdi, r.Rsi, r.Rdx = number, first, second, third
}
