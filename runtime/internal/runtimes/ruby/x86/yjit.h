/*
 * The native frames of YJIT's code, which has no rules. Each saves three registers and leaves rbp alone,
 * however many methods it runs. Only the innermost differs: as it starts and ends, and while it calls the compiler.
 */
#pragma once

#include "../vm.h"

#define YJIT_FRAME_BYTES 32
#define MAX_YJIT_FRAME_WORDS 16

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
