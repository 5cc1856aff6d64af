/* Finding the JavaThread whose stack the walk is on, in the VM's list of them. */
#pragma once

#include "layout.h"

#define THREAD_HINTS 4096
#define THREADS_PER_CALL 64
#define THREAD_CALLS 256

enum search { SEARCH_FAILED, SEARCH_FOUND, SEARCH_ON };

/* Guesses, which are checked before use. */
ARRAY(sonde_java_threads, u64, THREAD_HINTS);

/* Returns whether a thread has the walk's stack, and if so takes its anchor. Its members stay in j->object. */
GLOBAL int enter_thread(u32 slot, u64 thread)
{
	JAVA_WALK(slot, false);

	if (!READ_INTO(j->object, thread + b->thread_first, b->thread_bytes) ||
	    FIELD(u64, j->object, b->thread_stack_base) - w->sp >= FIELD(u64, j->object, b->thread_stack_size))
		return false;
	j->thread = thread;
	j->thread_state = FIELD(u32, j->object, b->thread_state);
	j->anchor.sp = FIELD(u64, j->object, b->thread_anchor);
	j->anchor.pc = FIELD(u64, j->object, b->thread_anchor + 8);
	j->anchor.fp = FIELD(u64, j->object, b->thread_anchor + 16);
	return true;
}

/* It starts with the newest, which are the least likely to have a hint. j->cursor is 0 after the last. */
GLOBAL u64 take_thread(u32 slot)
{
	JAVA_WALK(slot, 0);
	u64 thread = j->cursor;

	if (!b->thread_next)
		return user_word(j->threads + --j->cursor * sizeof(u64));
	j->cursor = user_word(thread + b->thread_next);
	return thread;
}

GLOBAL int search_threads(u32 slot)
{
	JAVA_WALK(slot, SEARCH_FAILED);

#pragma nounroll
	for (int i = 0; i < THREADS_PER_CALL; i++) {
		if (!j->cursor)
			return SEARCH_FAILED;
		if (enter_thread(slot, take_thread(slot)))
			return SEARCH_FOUND;
	}
	return SEARCH_ON;
}

/* The collector's threads and those of native code are not in the list. */
GLOBAL int find_thread(u32 slot)
{
	JAVA_WALK(slot, SEARCH_FAILED);
	u64 *hint = element(&sonde_java_threads, mix(mix(w->space, 0), w->step.thread_pointer) % THREAD_HINTS);

	if (!hint)
		return SEARCH_FAILED;
	/* A new thread may have the stack of one that has ended. */
	if (enter_thread(slot, READ_ONCE(*hint)) && FIELD(u32, j->object, b->thread_terminated) == b->not_terminated)
		return SEARCH_FOUND;

	u64 list = user_word(w->step.bias + b->threads);
	enum search search = SEARCH_ON;

	j->thread = j->thread_state = j->anchor.sp = 0;
	j->cursor = b->thread_next ? list : USER(u32, list + b->list_length);
	j->threads = user_word(list + b->list_threads);
#pragma nounroll
	for (int i = 0; i < THREAD_CALLS && search == SEARCH_ON; i++)
		search = search_threads(slot);
	if (search == SEARCH_FOUND)
		*hint = j->thread;
	return search;
}
