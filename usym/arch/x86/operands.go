package x86

import "golang.org/x/arch/x86/x86asm"

const (
	// XMM0 is the DWARF number of the first of NumVectors registers, each of which is VectorSize bytes without AVX.
	XMM0       = 17
	NumVectors = 16
	VectorSize = 16
)

// inMachineOrder has the DWARF numbers of the general registers, in the order of their encoding.
var inMachineOrder = [16]uint8{RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15}

// Describe returns which bytes of which register, by its DWARF number, an operand names. The size is 0 for any other operand.
func Describe(operand x86asm.Arg) (number uint8, low, size int) {
	switch r, _ := operand.(x86asm.Reg); {
	case x86asm.AL <= r && r <= x86asm.BL:
		return inMachineOrder[r-x86asm.AL], 0, 1
	case x86asm.AH <= r && r <= x86asm.BH:
		return inMachineOrder[r-x86asm.AH], 1, 1
	case x86asm.SPB <= r && r <= x86asm.R15B:
		return inMachineOrder[4+r-x86asm.SPB], 0, 1
	case x86asm.AX <= r && r <= x86asm.R15W:
		return inMachineOrder[r-x86asm.AX], 0, 2
	case x86asm.EAX <= r && r <= x86asm.R15L:
		return inMachineOrder[r-x86asm.EAX], 0, 4
	case x86asm.RAX <= r && r <= x86asm.R15:
		return inMachineOrder[r-x86asm.RAX], 0, WordSize
	case x86asm.X0 <= r && r <= x86asm.X15:
		return XMM0 + uint8(r-x86asm.X0), 0, VectorSize
	case x86asm.Y0 <= r && r <= x86asm.Y15:
		return XMM0 + uint8(r-x86asm.Y0), 0, VectorSize
	case x86asm.Z0 <= r && r <= x86asm.Z15:
		return XMM0 + uint8(r-x86asm.Z0), 0, VectorSize
	}
	return 0, 0, 0
}

// Displacement returns that of an operand. x86asm does not extend its sign.
func Displacement(memory x86asm.Mem) int64 { return int64(int32(memory.Disp)) }
