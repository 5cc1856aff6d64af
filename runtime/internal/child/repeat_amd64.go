package child

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// execCode makes the system call that the registers describe, and exits with 127 if that returns.
var execCode = []byte{
	0x0f, 0x05, // syscall
	0xbf, 127, 0, 0, 0, // mov $127, %edi
	0xb8, unix.SYS_EXIT_GROUP, 0, 0, 0, // mov $SYS_exit_group, %eax
	0x0f, 0x05, // syscall
}

// userCode64 is the code segment of a 64-bit program.
const userCode64 = 0x33

// repeatExec makes a process that is stopped at its first instruction call execve with its
// own environment. That call discards all that is changed here.
func repeatExec(pid int, path string, argv []string) error {
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(pid, &registers); err != nil || registers.Cs != userCode64 {
		return err
	}
	// The stack starts with the number of arguments, their pointers, a null, and the environment's.
	var count [8]byte
	if _, err := unix.PtracePeekData(pid, uintptr(registers.Rsp), count[:]); err != nil {
		return err
	}
	environment := registers.Rsp + 8*(binary.NativeEndian.Uint64(count[:])+2)

	// A #! line has changed the arguments there, so the original ones go below the stack pointer.
	var texts, pointers []byte
	var starts []uint64
	for _, text := range append([]string{path}, argv...) {
		starts = append(starts, uint64(len(texts)))
		texts = append(append(texts, text...), 0)
	}
	textsAt := (registers.Rsp - uint64(len(texts))) &^ 7
	for _, start := range starts[1:] {
		pointers = binary.NativeEndian.AppendUint64(pointers, textsAt+start)
	}
	pointers = binary.NativeEndian.AppendUint64(pointers, 0)
	pointersAt := textsAt - uint64(len(pointers))
	if _, err := unix.PtracePokeData(pid, uintptr(pointersAt), append(pointers, texts...)); err != nil {
		return nil // They do not fit. Nothing that the program uses has changed, so it just runs.
	}
	if _, err := unix.PtracePokeText(pid, uintptr(registers.Rip), execCode); err != nil {
		return err
	}
	registers.Rax, registers.Rdi, registers.Rsi, registers.Rdx = unix.SYS_EXECVE, textsAt, pointersAt, environment
	return unix.PtraceSetRegs(pid, &registers)
}
