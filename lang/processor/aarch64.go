package processor

import "strconv"

// ARM64 is AArch64. Its registers have bpftrace's names.
var ARM64 = &Processor{
	GOARCH: "arm64",

	Registers: []string{
		"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
		"r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29", "r30",
		"sp", "pc", "pstate",
	},
	Aliases: arm64Aliases(),
	PC:      "pc", SP: "sp", Flags: "pstate",
	UserMode: Bits{Name: "pstate", Mask: 0xf},

	InstructionSize: 4,

	C: Convention{Arguments: []string{"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7"}, Result: "r0"},
	Go: Convention{
		Arguments: []string{"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"},
		Result:    "r0", FirstOnStack: 8,
	},
	Goroutine: "r28", GoroutineStays: true,
	TagBits:   8,
	WeakOrder: true,

	Syscalls: Syscalls{
		Names:  map[int]string{0: arm64Syscalls, arm64FirstLaterSyscall: arm64LaterSyscalls, firstCommonSyscall: commonSyscalls},
		Number: "syscallno", NumberSize: 4,
		Arguments:  []string{"orig_x0", "r1", "r2", "r3", "r4", "r5"}, // The result takes the place of r0.
		Extra:      []string{"orig_x0", "syscallno"},
		Native:     Bits{Name: "flags", Mask: 1 << 22}, // TIF_32BIT
		SwitchedSP: []string{"thread", "cpu_context", "sp"}, SmallestStack: 16384,
	},

	// The C library's math.h names the compiler's vector types.
	Compiler: Compiler{KernelFolder: "arm64", Multiarch: "aarch64-linux-gnu", UnsignedChar: true, Predefined: `
#define __aarch64__ 1
#define __AARCH64EL__ 1
#define __ARM_64BIT_STATE 1
#define __ARM_ARCH 8
#define __ARM_ARCH_ISA_A64 1
#define __ARM_PCS_AAPCS64 1
#define __CHAR_UNSIGNED__ 1
#define __WCHAR_TYPE__ unsigned int
#define __WCHAR_MAX__ 0xffffffffU
#define __WCHAR_MIN__ 0U
#define __LDBL_MANT_DIG__ 113
#define __LDBL_DIG__ 33
#define __LDBL_DECIMAL_DIG__ 36
typedef struct { void *__stack, *__gr_top, *__vr_top; int __gr_offs, __vr_offs; } __builtin_va_list;
typedef struct { _Alignas(16) float lanes[4]; } __Float32x4_t;
typedef struct { _Alignas(16) double lanes[2]; } __Float64x2_t;
typedef struct __scalable_vector __SVFloat32_t, __SVFloat64_t, __SVBool_t;
`},
}

// arm64Aliases has the assembler's names, and those of the members of struct pt_regs.
func arm64Aliases() map[string]string {
	aliases := map[string]string{"ip": "pc", "fp": "r29", "lr": "r30"}
	for i := range 31 {
		n := strconv.Itoa(i)
		aliases["x"+n], aliases["regs["+n+"]"] = "r"+n, "r"+n
	}
	return aliases
}
