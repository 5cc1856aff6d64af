package child

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// repeatExec makes a process that is stopped at its first instruction call execve with its
// own environment. That call discards all that is changed here.
func repeatExec(pid int, path string, argv []string) error {
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(pid, &registers); err != nil || !is64Bit(&registers) {
		return err
	}
	sp := stackPointer(&registers)
	// The stack starts with the number of arguments, their pointers, a null, and the environment's.
	var count [8]byte
	if _, err := unix.PtracePeekData(pid, uintptr(sp), count[:]); err != nil {
		return err
	}
	environment := sp + 8*(binary.NativeEndian.Uint64(count[:])+2)

	// A #! line has changed the arguments there, so the original ones go below the stack pointer.
	var texts, pointers []byte
	var starts []uint64
	for _, text := range append([]string{path}, argv...) {
		starts = append(starts, uint64(len(texts)))
		texts = append(append(texts, text...), 0)
	}
	textsAt := (sp - uint64(len(texts))) &^ 7
	for _, start := range starts[1:] {
		pointers = binary.NativeEndian.AppendUint64(pointers, textsAt+start)
	}
	pointers = binary.NativeEndian.AppendUint64(pointers, 0)
	pointersAt := textsAt - uint64(len(pointers))
	if _, err := unix.PtracePokeData(pid, uintptr(pointersAt), append(pointers, texts...)); err != nil {
		return nil // They do not fit. Nothing that the program uses has changed, so it just runs.
	}
	if _, err := unix.PtracePokeText(pid, uintptr(registers.PC()), execCode); err != nil {
		return err
	}
	setSyscall(&registers, unix.SYS_EXECVE, textsAt, pointersAt, environment)
	return unix.PtraceSetRegs(pid, &registers)
}
