package child

import "golang.org/x/sys/unix"

// execCode makes the system call that the registers describe, and exits with 127 if that returns.
var execCode = []byte{
	0x01, 0x00, 0x00, 0xd4, // svc #0
	0xe0, 0x0f, 0x80, 0xd2, // mov x0, #127
	0xc8, 0x0b, 0x80, 0xd2, // mov x8, #SYS_exit_group
	0x01, 0x00, 0x00, 0xd4, // svc #0
}

// is64Bit goes by the stack pointer, since a 32-bit program's registers do not fill the struct so far.
func is64Bit(r *unix.PtraceRegs) bool { return r.Sp != 0 }

func stackPointer(r *unix.PtraceRegs) uint64 { return r.Sp }

func setSyscall(r *unix.PtraceRegs, number, first, second, third uint64) {
	r.Regs[8], r.Regs[0], r.Regs[1], r.Regs[2] = number, first, second, third
}
