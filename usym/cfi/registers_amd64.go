package cfi

// Register is a register's number in DWARF.
type Register uint8

// The registers of the x86-64 psABI that a walk follows. RIP doubles as the
// column of the return address.
const (
	RAX Register = iota
	RDX
	RCX
	RBX
	RSI
	RDI
	RBP
	RSP
	R8
	R9
	R10
	R11
	R12
	R13
	R14
	R15
	RIP
	NumRegisters
)

// WordSize is the size of an address and of a stack slot.
const WordSize = 8
