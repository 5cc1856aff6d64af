package check

import "sonde/lang/probe"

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

// argumentRegisters are those of each calling convention, for integers and pointers.
var argumentRegisters = [...][]string{
	probe.C:           {"di", "si", "dx", "cx", "r8", "r9"},
	probe.GoRegisters: {"ax", "bx", "cx", "di", "si", "r8", "r9", "r10", "r11"},
}

const (
	resultRegister = "ax"
	firstStackArg  = 8 // above the stack pointer at a function's entry, past the return address
)

// The low bits of privilegeRegister are userPrivilege while user code runs.
const (
	privilegeRegister = "cs"
	userPrivilege     = 3
)

// A thread's saved registers end at one of these offsets in its kernel stack, which KASAN doubles
// and FRED pads. They are recognised by the program's stack segment.
var kernelStackTops = []int{16384, 16384 - 16, 32768, 32768 - 16}

const (
	stackSegmentRegister = "ss"
	userStackSegment     = 0x2b

	syscallNumberRegister = "orig_ax"
	inCompatSyscall       = 2 // TS_COMPAT, in thread_info.status
)

var syscallArgumentRegisters = []string{"di", "si", "dx", "r10", "r8", "r9"}
