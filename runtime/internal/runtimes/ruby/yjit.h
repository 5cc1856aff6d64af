/*
 * YJIT's code, which has no rules. One native frame runs any number of methods, and only Ruby's own code calls it.
 *
 * A control frame that the code has entered has an address in it, its jit_return. In the outermost of a run
 * of such frames that is the exit to C, which is among the first code that YJIT writes. So it gives away the region.
 */
#pragma once

#include "frames.h"

#include ARCH_HEADER(yjit.h)

/* By default the region is no larger. */
#define YJIT_REACH (256ULL << 20)

/* Notes the jit_return of each frame in the batch. Returns whether one without has followed. */
GLOBAL int search_jit_returns(u32 slot)
{
	RUBY_WALK(slot, true);
	u64 at = 0;

#pragma nounroll
	for (int i = 0; i < BATCH_FRAMES && r->batch.from + at < r->batch.to; i++, at += r->build.frame_size) {
		struct control_frame *frame = WITHIN(struct control_frame, r->frames, at);
		u64 address = frame ? jit_return_of(r, frame) : 0;

		if (address)
			r->yjit_exit = address;
		else if (r->yjit_exit)
			return true;
	}
	return false;
}

/* Returns the exit's address, with YJIT_KEEPS_FRAME_POINTERS if that is so, or else 0. */
GLOBAL u64 find_yjit_exit(u32 slot)
{
	RUBY_WALK(slot, 0);

	r->yjit_exit = 0;
	r->batch = (struct range){r->innermost, r->innermost};
#pragma nounroll
	for (int i = 0; i <= MAX_DEPTH / BATCH_FRAMES; i++)
		if (r->batch.to >= r->stack_end || !fill_batch(slot, r->batch.to) || search_jit_returns(slot))
			return r->yjit_exit ? check_yjit_exit(slot) : 0;
	return 0;
}

GLOBAL int list_yjit(u32 slot)
{
	RUBY_WALK(slot, 0);
	u64 key = code_key(w, w->step.bias, 0), found = recall_code(key);

	if (!found) {
		found = find_yjit_exit(slot);
		if (!found)
			return 0;
		remember_code(key, found);
	}

	u64 exit = found & ~YJIT_KEEPS_FRAME_POINTERS, bias = w->step.bias;

	list_called_code(w, (struct range){exit - r->build.yjit_lead, exit + YJIT_REACH}, (struct range){bias + r->build.code_start, bias + r->build.code_end},
			 YJIT_FRAME_BYTES, found & YJIT_KEEPS_FRAME_POINTERS ? YJIT_SAVED_FRAME_POINTER : 0);
	return 0;
}
