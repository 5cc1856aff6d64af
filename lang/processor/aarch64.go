package processor

// ARM64 is AArch64. Its registers have bpftrace's names.
var ARM64 = &Processor{
	GOARCH: "arm64",

	Registers: []string{
		"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
		"r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29", "r30",
		"sp", "pc", "pstate",
	},
	Aliases: map[string]string{"ip": "pc", "fp": "r29", "lr": "r30"},
	PC:      "pc", SP: "sp", Flags: "pstate",
	UserMode: Bits{Name: "pstate", Mask: 0xf},

	C: Convention{Arguments: []string{"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7"}, Result: "r0"},
	Go: Convention{
		Arguments: []string{"r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"},
		Result:    "r0", FirstOnStack: 8,
	},
	Goroutine: "r28",

	Compiler: Compiler{KernelFolder: "arm64", Multiarch: "aarch64-linux-gnu", Predefined: `
#define __aarch64__ 1
`},
}
