package probes

// instructionPointer is its offset in the kernel's pt_regs.
const instructionPointer = 128
