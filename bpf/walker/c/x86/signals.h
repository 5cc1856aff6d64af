/* The frame that the kernel puts on the stack for a signal's handler, on x86-64. */
#pragma once

#include "window.h"

/* Where it keeps things, from its ucontext. */
#define UCONTEXT_STACK 16
#define UCONTEXT_STACK_FLAGS 24
#define UCONTEXT_STACK_SIZE 32
#define UCONTEXT_BP 120
#define UCONTEXT_SP 160
#define UCONTEXT_IP 168
#define UCONTEXT_CS 184
#define UCONTEXT_ALIGNMENT 64 /* which it owes to the saved FPU state above it */
#define MAX_SIGNAL_FRAME 16384
#define SS_KNOWN_FLAGS 0x80000003

INLINE enum outcome leave_signal_frame(u32 slot, struct walk *w)
{
	u64 context = w->sp;

	/* Nothing called the code that returns from a signal, so its address is not after a call. */
	w->frames[(w->header.depth - 1) % MAX_DEPTH].exact = true;
	if (!read_stack(slot, w, context + UCONTEXT_BP, &w->fp) || !read_stack(slot, w, context + UCONTEXT_SP, &w->sp) ||
	    !read_stack(slot, w, context + UCONTEXT_IP, &w->pc))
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
	u64 first = -address % UCONTEXT_ALIGNMENT;

#pragma nounroll
	for (u64 i = 0; i < MIN_PAGE_SIZE; i += UCONTEXT_ALIGNMENT) {
		u64 at = first + i;

		OPAQUE(at);
		if (at + UCONTEXT_ALIGNMENT > size || at > MIN_PAGE_SIZE - UCONTEXT_ALIGNMENT)
			return;

		u64 base = VALUE_AT(u64, w->window[at + UCONTEXT_STACK]), length = VALUE_AT(u64, w->window[at + UCONTEXT_STACK_SIZE]);
		u64 flags = VALUE_AT(u32, w->window[at + UCONTEXT_STACK_FLAGS]) & ~SS_KNOWN_FLAGS;

		/* Near the top of the stack that it names. One test, for the verifier's sake. */
		if ((base + length - address - at) / MAX_SIGNAL_FRAME | (w->start.sp - base) >> 32 | length >> 32 | flags)
			continue;

		u64 interrupted = user_word(address + at + UCONTEXT_SP);

		if (interrupted - base > length && (u16)user_word(address + at + UCONTEXT_CS) == USER_CS) {
			w->interrupted_sp = interrupted;
			w->copy_to = (base + length + MIN_PAGE_SIZE - 1) & -MIN_PAGE_SIZE;
			return;
		}
	}
}
