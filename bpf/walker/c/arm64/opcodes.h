/* The instructions of arm64 that steps look for in generated code. usym/arch/arm64 decodes the same. */
#pragma once

#include "state.h"

#define RET 0xd65f03c0
#define PACIASP 0xd503233f
#define MOV_SP_TO_FP 0x910003fd
#define MOV_FP_TO_SP 0x910003bf
#define LINK_REGISTER 30
#define STACK_REGISTER 31

#define BITS(code, lowest, width) ((code) >> (lowest) & ((1 << (width)) - 1))
#define SIGNED_BITS(code, lowest, width) ((s64)((u64)(code) << (64 - (lowest) - (width))) >> (64 - (width)))

/* A read that fails gives zero, which is undefined. */
INLINE u32 instruction(u64 address)
{
	u32 code;

	bpf_probe_read_user(&code, sizeof(code), (void *)address);
	return code;
}

/* stp x29, x30, [sp, #-n]! */
INLINE bool pushes_record(u32 code)
{
	return (code & 0xffc07fff) == 0xa9807bfd;
}

/* sub sp, sp, #n */
INLINE bool lowers_sp(u32 code)
{
	return (code & 0xff8003ff) == 0xd10003ff;
}

/* str or stp that lowers sp first */
INLINE bool pushes(u32 code)
{
	return (code & 0x3bc003e0) == 0x298003e0 || (code & 0x3b600fe0) == 0x38000fe0;
}

/* ldr, str, ldp or stp of x30 */
INLINE bool moves_link_register(u32 code)
{
	bool pair = (code & 0xfe000000) == 0xa8000000, single = (code & 0xfe800000) == 0xf8000000;

	return (pair && BITS(code, 10, 5) == LINK_REGISTER) || ((pair || single) && BITS(code, 0, 5) == LINK_REGISTER);
}

/* ldp x29, x30, [sp], #n */
INLINE bool pops_record(u32 code)
{
	return (code & 0xffc07fff) == 0xa8c07bfd;
}

/* b */
INLINE bool is_jump(u32 code)
{
	return code >> 26 == 0x05;
}

/* br */
INLINE bool jumps_by_register(u32 code)
{
	return (code & 0xfffffc1f) == 0xd61f0000;
}

/* bl, or blr with or without authentication */
INLINE bool is_call(u32 code)
{
	return code >> 26 == 0x25 || (code & 0xfefff000) == 0xd63f0000;
}

/* udf, brk and their like */
INLINE bool is_trap(u32 code)
{
	return !(code >> 16) || code >> 24 == 0xd4;
}

/* Returns how far away the target of a direct call or jump is, with or without a condition, or 0. */
INLINE s64 branch_distance(u32 code)
{
	if (BITS(code, 26, 5) == 0x05)
		return SIGNED_BITS(code, 0, 26) * INSTRUCTION_BYTES;
	if (code >> 24 == 0x54 || BITS(code, 25, 6) == 0x1a)
		return SIGNED_BITS(code, 5, 19) * INSTRUCTION_BYTES;
	return BITS(code, 25, 6) == 0x1b ? SIGNED_BITS(code, 5, 14) * INSTRUCTION_BYTES : 0;
}
