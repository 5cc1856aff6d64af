package check

// registers are the members of struct pt_regs, in order.
var registers = []string{
	"r15", "r14", "r13", "r12", "bp", "bx", "r11", "r10", "r9", "r8", "ax", "cx", "dx", "si", "di",
	"orig_ax", "ip", "cs", "flags", "sp", "ss",
}

const registersSize = 21 * 8

var registerAliases = map[string]string{
	"pc": "ip", "rip": "ip", "rsp": "sp", "rbp": "bp", "rax": "ax", "rbx": "bx", "rcx": "cx", "rdx": "dx",
	"rsi": "si", "rdi": "di", "orig_rax": "orig_ax", "eflags": "flags",
}

// The C calling convention.
var argumentRegisters = []string{"di", "si", "dx", "cx", "r8", "r9"}

const (
	resultRegister = "ax"
	firstStackArg  = 8 // above the stack pointer at a function's entry, past the return address
)

// The low bits of privilegeRegister are userPrivilege while user code runs.
const (
	privilegeRegister = "cs"
	userPrivilege     = 3
)
