/*
 * A tasks probe is a threads probe whose program pauses again after each run. In place of a verdict
 * on the thread, user space gives it one of the process's goroutines or the like, until none is left.
 */
#pragma once

#include "threads.h"

GLOBAL u64 sonde_enter_task(u64 thread)
{
	ITERATED_THREAD(PASSED_OVER);
	enum verdict verdict = sonde_enter_thread(thread);

	if (verdict == ADMITTED)
		t->verdict = UNDECIDED;
	return verdict;
}

GLOBAL u64 sonde_ask_task_ustack(u64 request, u64 index)
{
	ITERATED_THREAD(0);
	t->requests[index % MAX_THREAD_STACKS] = request;
	t->tries = index + 1;
	return 0;
}

GLOBAL u64 sonde_task_word(u64 index)
{
	ITERATED_THREAD(0);
	return index < TASK_WORDS ? t->description[index] : 0;
}
