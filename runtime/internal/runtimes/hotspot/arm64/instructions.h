/* What loops.h asks of an instruction, which is the low half of its word. */
#pragma once

#include "frames.h"

INLINE u64 instruction_bytes(u64 code)
{
	return INSTRUCTION_BYTES;
}

/* Returns how far from its end an instruction jumps, or 0. */
INLINE s64 jump_distance(u32 code)
{
	return is_call(code) || !branch_distance(code) ? 0 : branch_distance(code) - INSTRUCTION_BYTES;
}

INLINE bool is_return(u32 code)
{
	return code == RET;
}
