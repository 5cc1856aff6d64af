/*
 * Go's step. A goroutine's stack lies in Go's heap, where no mapping bounds it, and a thread leaves it
 * for a system stack to run C or the scheduler. Only the runtime's own structures lead back.
 *
 * Those are found from the thread alone, so the first snapshot of an unknown program is whole too.
 */
#include "goroutine.h"
#include "runtime.h"

#include ARCH_HEADER(switches.h)

/* Go estimates the top of a stack that C made, a frame or two low. */
#define G_STACK_SLACK 256

/* The B of a rule for code that has left a goroutine's stack and has no frame. Any other is for a call of C. */
enum go_rule { GO_RULE_PARKED = 255 };

const enum go_rule *go_rule_type SEC(".data.types");

INLINE struct range stack_of(u64 g)
{
	u64 low = g ? word_at(g, G_STACK_LOW) : 0, high = g ? word_at(g, G_STACK_HIGH) : 0;

	return (struct range){low, high > low ? high : low};
}

/* Returns where the goroutine stopped, if the thread is on its system stack. fp need not lead there, for C may have any value in it. */
GLOBAL u64 saved_sp(u64 goroutine, u64 sp)
{
	struct range stack = stack_of(goroutine);

	if (!goroutine || holds(stack, sp))
		return 0;

	u64 saved = word_at(goroutine, G_SAVED_SP);

	/* Before Go 1.9, the size of the stack comes first. */
	return saved && saved < stack.from ? word_at(goroutine, G_SAVED_SP + 1) : saved;
}

INLINE struct range stack_to_copy(u64 g)
{
	struct range stack = stack_of(g);

	return (struct range){stack.from, stack.to > stack.from ? stack.to + G_STACK_SLACK : stack.from};
}

INLINE void describe_stacks(struct walk *w, u64 running, u64 goroutine)
{
	w->start.saved_sp = saved_sp(goroutine, w->start.sp);
	w->described.stacks[0] = stack_to_copy(goroutine);
	w->described.stacks[1] = stack_to_copy(word_at(word_at(running, G_THREAD), M_SYSTEM_G));
	/* The bounds of the goroutine's stack lead back from C. */
	if (goroutine)
		w->described.data = (struct range){goroutine, goroutine + 8 * (G_STACK_HIGH + 1)};
}

/* Finds the frame that called C as Go itself will. The fp that C saved is stale if a callback has moved the stack. */
INLINE enum outcome return_from_c(u32 slot, struct walk *w, u64 rule)
{
	u64 notes = w->sp + 8 * RULE_RUNTIME_N(rule), frame, g;

	if (!read_stack(slot, w, notes + NOTED_DEPTH, &frame) || !read_stack(slot, w, notes + NOTED_GOROUTINE, &g))
		return UNREADABLE;
	/* Without a goroutine, the call came from the system stack and the depth is an address. */
	if (g)
		frame = word_at(g, G_STACK_HIGH) - frame;
	return leave_switching_frame(slot, w, frame, RULE_SAVED_BP(rule));
}

/* Without a frame pointer, only the goroutine knows where it was left for the system stack. */
INLINE enum outcome return_to_goroutine(u32 slot, struct walk *w, u64 goroutine)
{
	u64 sp = saved_sp(goroutine, w->sp);

	return sp ? leave_switching_frame(slot, w, sp, 0) : ASK_RULE;
}

STEP(slot)
{
	WALK(slot, 0);

	if (w->step.request == LEAVE_FRAME && RULE_SAVED_BP(w->step.rule) != 8 * GO_RULE_PARKED) {
		w->outcome = return_from_c(slot, w, w->step.rule);
		return 0;
	}

	u64 running = running_goroutine(w);

	if (!running)
		return 0;

	u64 goroutine = sonde_user_goroutine(running);

	if (w->step.request == LEAVE_FRAME)
		w->outcome = return_to_goroutine(slot, w, goroutine);
	else
		describe_stacks(w, running, goroutine);
	return 0;
}
