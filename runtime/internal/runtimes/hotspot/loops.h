/* Finding the loop that an instruction of compiled code is in, by reading on to a jump back. */
#pragma once

#include "blobs.h"

#include ARCH_HEADER(instructions.h)

#define MAX_LOOP_INSTRUCTIONS 512

/*
 * Moves j->cursor past one instruction. If that jumps back into j->loop, or around it, the loop grows to hold the jump.
 * One around the descriptors on both sides says nothing, and may come before that of a smaller loop.
 */
GLOBAL int pass_instruction(u32 slot, u64 before, u64 after)
{
	JAVA_WALK(slot, false);
	u64 code = user_word(j->cursor);

	j->cursor += instruction_bytes(code);

	u64 target = j->cursor + jump_distance(code), lowest = after < j->cursor ? before : blob_part(j, b->code);

	if (lowest <= target && target < j->loop.to && target < j->cursor) {
		/* A call's descriptor is at its end, and a poll's at its start. */
		j->loop.from = at_most(j->loop.from, target + follows_call(target));
		j->loop.to = j->cursor;
	}
	return !is_return(code) && j->cursor < blob_part(j, b->stubs);
}

/* Sets j->loop to the least around the pc that holds a descriptor on either side, and returns whether there is one. */
GLOBAL int find_loop(u32 slot, u64 before, u64 after)
{
	JAVA_WALK(slot, false);

	j->cursor = j->at.pc;
	j->loop = (struct range){j->at.pc + 1, j->at.pc + 1};
#pragma nounroll
	for (int i = 0; i < MAX_LOOP_INSTRUCTIONS && pass_instruction(slot, before, after); i++)
		if (j->loop.from <= before || after < j->loop.to)
			return true;
	return false;
}
