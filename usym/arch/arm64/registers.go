// Package arm64 has that processor's registers, by their numbers in DWARF.
package arm64

// X0 to X30 are numbered 0 to 30. These are the ones with a role.
const (
	X0, X1, X2, X3, X4, X5, X6, X7 = 0, 1, 2, 3, 4, 5, 6, 7
	// X8 has the number of a system call, and the place for a large result.
	X8 = 8
	// IP0 and IP1 are for the linker's stubs.
	IP0, IP1 = 16, 17
	X19, X28 = 19, 28
	FP, LR   = 29, 30
	SP, PC   = 31, 32

	NumRegisters   = 33
	V0, NumVectors = 64, 32
)

// WordSize is the size of an address, and InstructionSize that of every instruction.
const WordSize, InstructionSize = 8, 4
