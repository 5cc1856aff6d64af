package x86

// The DWARF numbers of the registers that a stack walk follows. They have no
// type, so that package arch, which has one for them, can import this one.
const (
	RAX = iota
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

const (
	// WordSize is the size of an address and of a stack slot.
	WordSize = 8
	// StackAlignment is what the psABI demands of rsp before a call.
	StackAlignment = 16
)
