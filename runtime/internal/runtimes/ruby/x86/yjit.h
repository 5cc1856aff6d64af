/*
 * The native frames of YJIT's code, which has no rules. Each saves three registers and leaves rbp alone,
 * however many methods it runs. Only the innermost differs: as it starts and ends, and while it calls the compiler.
 */
#pragma once

#include "../vm.h"

#define YJIT_FRAME_BYTES 32
#define MAX_YJIT_FRAME_WORDS 16

/* The instructions with which 3.1 starts a method's control frame, and stores its iseq. r13 is the frame. */
#define SUB_FRAME_FROM_R13 0x40ed8349
#define STORE_ISEQ_AT_R13 0x10458949
#define FRAME_SETUP_BYTES 64

/* 3.1 makes a frame the innermost before it fills that in. Returns whether the sample is between the two. */
GLOBAL int has_unfilled_frame(u32 slot, u32 in_generated_code)
{
	RUBY_WALK(slot, false);
	u8 *code = (u8 *)r->object;

	if (w->pc != w->registers.pc || !w->exact)
		return false;
	/* The frame of a C function is not the register's. */
	if (w->registers.r13 != r->innermost)
		return in_generated_code && w->registers.r13 == r->innermost + r->build.frame_size;
	if (r->build.frame_size != MAX_FRAME_SIZE || bpf_probe_read_user(code, FRAME_SETUP_BYTES, (void *)w->pc))
		return false;

	u32 last = 0;

#pragma nounroll
	for (int i = 0; i < FRAME_SETUP_BYTES && last != SUB_FRAME_FROM_R13 && last != STORE_ISEQ_AT_R13; i++)
		last = last >> 8 | code[i] << 24;
	return last == STORE_ISEQ_AT_R13;
}

/* With --yjit-perf, the code that returns to C pops rbx, r12, r13 and then rbp twice. Frames then need no rule. */
INLINE bool keeps_frame_pointers(u64 leave_exit)
{
	return user_word(leave_exit) == 0xc35d5d5d415c415bULL;
}

INLINE bool follows_call_of_register(u64 address)
{
	return (user_word(address - 2) & 0xf8ff) == 0xd0ff;
}

/* Returns the size of the frame at which the walk stands, or 0. Its return address is the first one into Ruby's own code. */
GLOBAL u64 measure_yjit_frame(u32 slot)
{
	RUBY_WALK(slot, 0);
	struct range code = {w->step.bias + r->build.code_start, w->step.bias + r->build.code_end};

	if (bpf_probe_read_user(r->object, MAX_YJIT_FRAME_WORDS * sizeof(u64), (void *)w->sp))
		return 0;
#pragma nounroll
	for (u64 i = 0; i < MAX_YJIT_FRAME_WORDS; i++)
		if (holds(code, r->object[i]) && follows_call_of_register(r->object[i]))
			return (i + 1) * sizeof(u64);
	return 0;
}
