/*
 * The frames of a virtual thread that are still in the heap.
 *
 * When a virtual thread is mounted again, only its innermost frames are copied back to the stack. The last of them
 * returns to a stub, which thaws more. The rest lie in a chain of chunks, just as they did on the stack, but with
 * pointers into the stack made relative. After those the walk goes on at the continuation's entry, in the carrier's stack.
 */
#pragma once

#include "layout.h"

#include ARCH_HEADER(frames.h)

/* A ContinuationEntry starts with a member for the processor, which is empty here. */
#define ENTRY_PARENT 8
#define ENTRY_CONTINUATION 16
#define MAX_EMPTY_CHUNKS 4

INLINE u64 vm_variable(struct walk *w, u64 variable)
{
	return user_word(w->step.bias + variable);
}

INLINE u64 java_field(struct walk *w, u64 object, u64 offset)
{
	return user_word(object + (u32)vm_variable(w, offset));
}

INLINE u64 java_reference(struct walk *w, const struct continuations *c, u64 object, u64 offset)
{
	u64 value = java_field(w, object, offset);

	if ((u8)vm_variable(w, c->compressed))
		return (u32)value ? vm_variable(w, c->oop_base) + ((u64)(u32)value << vm_variable(w, c->oop_shift) % 64) : 0;
	if ((u8)vm_variable(w, c->coloured))
		return uncoloured(value);
	return value;
}

/* Moves to the first frame in the chunks that a field leads to, or else to the entry. */
GLOBAL int enter_chunk(u32 slot, u64 object, u64 field)
{
	JAVA_WALK(slot, LIST_BROKEN);
	const struct continuations *c = &b->continuations;

	j->arrival = FROM_JAVA;
#pragma nounroll
	for (int i = 0; i < MAX_EMPTY_CHUNKS; i++) {
		j->chunk = java_reference(w, c, object, field);
		if (!j->chunk) {
			j->at = (struct position){vm_variable(w, c->entry_pc), j->entry, 0};
			return LIST_MORE;
		}

		u64 stack = j->chunk + (u32)vm_variable(w, c->chunk_stack);
		u64 sp = stack + (u32)java_field(w, j->chunk, c->chunk_sp) * sizeof(u64), saved_fp = sp - FRAME_END + SAVED_FP;

		j->chunk_end = stack + (u32)java_field(w, j->chunk, c->chunk_bottom) * sizeof(u64);
		if (sp == stack)
			return LIST_BROKEN;
		if (sp < j->chunk_end) {
			j->at = (struct position){user_word(sp - FRAME_END + RETURN_ADDRESS), sp, saved_fp + user_word(saved_fp) * sizeof(u64)};
			return LIST_MORE;
		}
		object = j->chunk;
		field = c->chunk_parent;
	}
	return LIST_BROKEN;
}

/* For a frame that returns to the stub that thaws. While frames are being frozen, the chunks may repeat them. */
GLOBAL int enter_continuation(u32 slot)
{
	JAVA_WALK(slot, LIST_BROKEN);

	j->entry = user_word(j->thread + thawing_offset(j->at.pc));
	if (j->entry < j->at.sp)
		j->entry = user_word(j->entry + ENTRY_PARENT);

	u64 continuation = user_word(j->entry + ENTRY_CONTINUATION);

	if (!b->continuations.entry_pc || j->chunk || j->freezes || j->entry < j->at.sp || !user_word(continuation))
		return LIST_BROKEN;
	return enter_chunk(slot, continuation, b->continuations.tail);
}

/* j->caller is what the frame holds. */
GLOBAL int leave_frozen_frame(u32 slot, u32 interpreted)
{
	JAVA_WALK(slot, LIST_BROKEN);
	u64 fp = j->at.fp, end = j->caller.sp, saved_fp = end - FRAME_END + SAVED_FP;

	if (interpreted) {
		end = fp + (user_word(fp + INTERPRETED_LOCALS) + 1) * sizeof(u64);
		saved_fp = fp + SAVED_FP;
		j->caller.sp = fp + j->caller.sp * sizeof(u64);
	}
	if (end >= j->chunk_end)
		return enter_chunk(slot, j->chunk, b->continuations.chunk_parent);
	j->at = (struct position){j->caller.pc, j->caller.sp, saved_fp + j->caller.fp * sizeof(u64)};
	return LIST_MORE;
}
