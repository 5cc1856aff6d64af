/* Where a Go thread's stacks are, for snapshots. They lie in Go's heap, where no mapping bounds them. */
#pragma once

#include "goroutine_amd64.h"
#include "state.h"

/* Go estimates the top of a stack that C made, a frame or two low. */
#define G_STACK_SLACK 256

/* Notes the g of the thread's system stack, and the goroutine that it works for. Either may be 0. */
INLINE void find_goroutines(struct walk *w)
{
	u64 running = settings.have_types ? sonde_thread_goroutine(MEMBER(w->task, task_fsbase)) : 0;

	w->system_g = running ? word_at(word_at(running, G_THREAD), M_SYSTEM_G) : 0;
	w->user_g = running ? sonde_user_goroutine(running) : 0;
}

/* Returns the end of a g's stack if that holds sp, or else 0. */
GLOBAL u64 go_stack_end(u64 g, u64 sp)
{
	u64 high = g ? word_at(g, G_STACK_HIGH) : 0;

	return sp < high && sp >= word_at(g, G_STACK_LOW) ? high + G_STACK_SLACK : 0;
}

/* Returns where the goroutine stopped, if the thread is on its system stack. rbp need not lead there, for C may have any value in it. */
INLINE u64 goroutine_under(struct walk *w, u64 sp)
{
	if (!w->user_g || go_stack_end(w->user_g, sp))
		return 0;

	u64 saved = word_at(w->user_g, G_SAVED_SP);

	/* Before Go 1.9, the size of the stack comes first. */
	return saved && saved < word_at(w->user_g, G_STACK_LOW) ? word_at(w->user_g, G_SAVED_SP + 1) : saved;
}
