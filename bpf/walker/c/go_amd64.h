/*
 * Where a Go thread's stacks are, for snapshots. They lie in Go's heap, where no mapping
 * bounds them. The fields read here have stayed in place since Go 1.4.
 */
#pragma once

#include "state.h"

#define G_STACK_LOW 0
#define G_STACK_HIGH 8
#define G_THREAD 48
#define G_SAVED_SP 56

/* Go estimates the top of a stack that C made, a frame or two low. */
#define G_STACK_SLACK 256

INLINE u64 running_goroutine(u64 thread_pointer)
{
	return user_word(thread_pointer - 8);
}

/* Returns the g of the thread's system stack, or 0 if this is not a Go thread. */
GLOBAL u64 system_goroutine(u64 thread_pointer)
{
	u64 m = user_word(running_goroutine(thread_pointer) + G_THREAD), g = user_word(m);

	return m && user_word(g + G_THREAD) == m ? g : 0;
}

INLINE u64 end_if_within(u64 g, u64 sp)
{
	u64 high = user_word(g + G_STACK_HIGH);

	return sp >= user_word(g + G_STACK_LOW) && sp < high ? high + G_STACK_SLACK : 0;
}

/* Returns the end of the running goroutine's stack or of the system stack, whichever holds sp, or 0. */
GLOBAL u64 go_stack_end(u64 thread_pointer, u64 system, u64 sp)
{
	return end_if_within(running_goroutine(thread_pointer), sp) ?: end_if_within(system, sp);
}

/*
 * Returns a place in the stack of the goroutine that a thread on its system stack works for, or 0.
 * rbp need not lead there, for C may have any value in it. But asmcgocall opens the system stack
 * with the goroutine and the depth of its stack, and systemstack's callee with the goroutine's rbp.
 */
GLOBAL u64 goroutine_under(u64 system, u64 sp)
{
	u64 first = user_word(system + G_SAVED_SP) - 16, top = first & ~15ULL;
	u64 g = user_word(top + 8), bp = user_word(first);

	if (sp > first || !end_if_within(system, sp))
		return 0;
	if (g != system && user_word(g + G_THREAD) == user_word(system + G_THREAD))
		return user_word(g + G_STACK_HIGH) - user_word(top);
	return user_word(bp) - bp - 1 < settings.max_snapshot_bytes ? bp : 0;
}
