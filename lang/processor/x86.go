package processor

// X86 is x86-64.
var X86 = &Processor{
	GOARCH: "amd64",

	Registers: []string{
		"r15", "r14", "r13", "r12", "bp", "bx", "r11", "r10", "r9", "r8", "ax", "cx", "dx", "si", "di",
		"orig_ax", "ip", "cs", "flags", "sp", "ss",
	},
	Aliases: map[string]string{
		"pc": "ip", "rip": "ip", "rsp": "sp", "rbp": "bp", "rax": "ax", "rbx": "bx", "rcx": "cx", "rdx": "dx",
		"rsi": "si", "rdi": "di", "orig_rax": "orig_ax", "eflags": "flags",
	},
	PC: "ip", SP: "sp", Flags: "flags",
	UserMode: Bits{Name: "cs", Mask: 3, Value: 3},

	C:            Convention{Arguments: []string{"di", "si", "dx", "cx", "r8", "r9"}, Result: "ax", FirstOnStack: 8},
	Go:           Convention{Arguments: []string{"ax", "bx", "cx", "di", "si", "r8", "r9", "r10", "r11"}, Result: "ax", FirstOnStack: 8},
	Goroutine:    "r14",
	PushedByCall: 8,

	Syscalls: Syscalls{
		Names:  map[int]string{0: x86Syscalls, firstCommonSyscall: commonSyscalls},
		Number: "orig_ax", NumberSize: 8,
		Arguments: []string{"di", "si", "dx", "r10", "r8", "r9"},
		Native:    Bits{Name: "status", Mask: 2}, // TS_COMPAT
		// KASAN doubles the stack, and FRED pads it. The marker is a program's stack segment.
		StackTops: []int{16384, 16384 - 16, 32768, 32768 - 16},
		Marker:    "ss", MarkerValue: 0x2b,
	},

	Compiler: Compiler{KernelFolder: "x86", Multiarch: "x86_64-linux-gnu", Predefined: `
#define __x86_64__ 1
#define __x86_64 1
#define __amd64__ 1
#define __seg_fs
#define __seg_gs
#define __WCHAR_TYPE__ int
#define __WCHAR_MAX__ __INT_MAX__
#define __LDBL_MANT_DIG__ 64
#define __LDBL_DIG__ 18
#define __LDBL_DECIMAL_DIG__ 21
typedef struct { unsigned gp_offset, fp_offset; void *overflow_arg_area, *reg_save_area; } __builtin_va_list[1];
`},
}
