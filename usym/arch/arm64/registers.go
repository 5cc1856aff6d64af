// Package arm64 has that processor's registers, by their numbers in DWARF.
package arm64

// X0 to X30 are numbered 0 to 30. These are the ones with a role.
const (
	X0 = iota
	X1
	X2
	X3
	X4
	X5
	X6
	X7
	// X8 has the number of a system call, and the place for a large result.
	X8
	// IP0 and IP1 are for the linker's stubs.
	IP0 = 16
	IP1 = 17
	X19 = 19
	X28 = 28
	FP  = 29
	LR  = 30
	SP  = 31
	PC  = 32

	NumRegisters = 33
	V0           = 64
	NumVectors   = 32
)

// WordSize is the size of an address, and InstructionSize that of every instruction.
const (
	WordSize        = 8
	InstructionSize = 4
)
