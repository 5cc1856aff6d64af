/* The frame that the kernel puts on the stack for a signal's handler, on arm64. */
#pragma once

#include "window.h"

/* Where it keeps things, from the siginfo with which it starts. */
#define SIGNAL_STACK 144
#define SIGNAL_STACK_SIZE 160
#define SIGNAL_FP 544
#define SIGNAL_LR 552
#define SIGNAL_SP 560
#define SIGNAL_PC 568
#define SIGNAL_RECORDS 592
#define FPSIMD_MAGIC 0x46508001 /* starts the first of those */
#define SIGNAL_ALIGNMENT 16

INLINE enum outcome leave_signal_frame(u32 slot, struct walk *w)
{
	u64 frame = w->sp;

	/* Nothing called the code that returns from a signal, so its address is not after a call. */
	w->frames[(w->header.depth - 1) % MAX_DEPTH].exact = true;
	if (!read_stack(slot, w, frame + SIGNAL_FP, &w->fp) || !read_stack(slot, w, frame + SIGNAL_LR, &w->lr) ||
	    !read_stack(slot, w, frame + SIGNAL_SP, &w->sp) || !read_stack(slot, w, frame + SIGNAL_PC, &w->pc))
		return UNREADABLE;
	w->exact = true;
	return WALKING;
}

/*
 * Looks in the window for the frame of a signal that moved the thread to a stack of its own. The
 * task cannot be asked, for with SS_AUTODISARM it forgets that stack while the handler runs.
 */
INLINE void find_signal_frame(struct walk *w, u64 address, u64 size)
{
	u64 first = -address % SIGNAL_ALIGNMENT;

#pragma nounroll
	for (u64 i = 0; i < MIN_PAGE_SIZE; i += SIGNAL_ALIGNMENT) {
		u64 at = first + i;

		OPAQUE(at);
		if (at + sizeof(u64) > size || at > MIN_PAGE_SIZE - sizeof(u64))
			return;
		if (VALUE_AT(u32, w->window[at]) != FPSIMD_MAGIC)
			continue;

		u64 frame = address + at - SIGNAL_RECORDS, base = user_word(frame + SIGNAL_STACK), length = user_word(frame + SIGNAL_STACK_SIZE);
		u64 interrupted = user_word(frame + SIGNAL_SP);

		/* On the stack that it names, and from another. */
		if (frame - base < length && interrupted - base > length) {
			w->interrupted_sp = interrupted;
			w->copy_to = (base + length + MIN_PAGE_SIZE - 1) & -MIN_PAGE_SIZE;
			return;
		}
	}
}
