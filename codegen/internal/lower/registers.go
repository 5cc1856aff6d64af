package lower

import "sonde/lang/processor"

// The offsets of registers in struct pt_regs.
var (
	goroutineRegister  = processor.Host.Offset(processor.Host.Goroutine) // under probe.GoRegisters
	instructionPointer = processor.Host.Offset(processor.Host.PC)
	stackPointer       = processor.Host.Offset(processor.Host.SP)
)
