/*
 * The walk itself: note the frame, find its rule, and move to the caller.
 *
 * The usual frame takes no helper call. Its mapping is the last frame's, its rule is cached,
 * and its return address lies in a window that holds the rest of the stack's current page.
 * Everything rarer is a GLOBAL function, which the verifier looks at once. Calls nest six
 * deep at most, of the kernel's eight, which leaves the script one level of its own.
 * usym/unwind walks in the same way, and is the reference.
 */
#pragma once

#include "mapping.h"
#include "placing.h"
#include "rules.h"
#include "store.h"
#include "task.h"

#include ARCH_HEADER(leave.h)
#include ARCH_HEADER(signals.h)

#define FRAMES_PER_CALL 8

INLINE enum outcome leave_interpreter_frame(u32 slot, struct walk *w, u64 rule)
{
	struct range frame = {w->sp, (RULE_KIND(rule) == RULE_INTERPRETER_SP ? w->sp : w->fp) + 8 * RULE_RUNTIME_N(rule)};

	if (frame.to <= frame.from)
		return ASK_RULE;

	enum outcome outcome = leave_frame(slot, w, frame.to, RULE_SAVED_BP(rule));

	if (outcome != WALKING)
		return outcome;
	if (RULE_RUNTIME_NUMBER(rule) && !w->runtimes.reentered)
		return pass_interpreter_frame(slot, w, RULE_RUNTIME_NUMBER(rule), frame);
	/* Build.Reentries has no runtime's number. If it has called the last loop, that has taken over the next one's group. */
	w->runtimes.reentered = !RULE_RUNTIME_NUMBER(rule) && w->interpreter_frame.to == frame.from;
	w->interpreter_frame = frame;
	return WALKING;
}

GLOBAL int leave_unusual_frame(u32 slot, u64 rule)
{
	WALK(slot, NO_SCRATCH);

	if (rule == NO_TABLE)
		return ASK_TABLE;
	switch (RULE_KIND(rule)) {
	case RULE_OUTERMOST:
		return end_walk(slot, w);
	case RULE_SIGNAL:
		return leave_signal_frame(slot, w);
	case RULE_ASK:
	case RULE_FRAME_POINTER:
		return leave_frame_without_rule(slot, w, rule);
	case RULE_SWITCH:
		return leave_frame(slot, w, w->fp + 8 * RULE_N(rule), RULE_SAVED_BP(rule));
	case RULE_RUNTIME:
		w->step.rule = rule;
		return ask_for_step(w, RULE_RUNTIME_NUMBER(rule), LEAVE_FRAME, ASK_RULE);
	case RULE_INTERPRETER_SP:
	case RULE_INTERPRETER_BP:
		return leave_interpreter_frame(slot, w, rule);
	default:
		return leave_by_processor_rule(slot, w, rule);
	}
}

/* Those who make a stack by hand end it with a return address of zero. On a thread's own stack, that is damage. */
GLOBAL int end_at_zero(u32 slot)
{
	WALK(slot, NO_SCRATCH);

	find_own_stack(slot, w);
	return w->sp > w->start.own_stack_from && w->sp < w->start.own_stack_to ? ASK_MAPPING : end_walk(slot, w);
}

/* Finds the mapping of a frame that is not in the last one's. */
INLINE enum outcome enter_mapping(u32 slot, struct walk *w)
{
	if (!w->pc && !w->exact)
		return end_at_zero(slot);
	if (find_mapping(slot, w->pc - 1 + w->exact) == MOVED_CODE)
		return ASK_TABLE;
	return w->mapping.executable ? WALKING : ASK_MAPPING;
}

INLINE enum outcome walk_frame(u32 slot, struct walk *w)
{
	if (w->pc == w->trampoline && !w->exact)
		w->pc = real_return_address(w->returns, return_place(w->sp)) ?: w->trampoline;

	/* A return address may lie past the end of the function that made the call. */
	u64 code = w->pc - 1 + w->exact;

	if (code - w->mapping.start >= w->mapping.size) {
		if (w->runtimes.placing)
			return place_entries(slot);

		enum outcome outcome = enter_mapping(slot, w);

		if (outcome != WALKING)
			return outcome == ASK_MAPPING ? leave_wild_call(slot) : outcome;
	}

	u64 rule = w->mapping.file ? find_rule(w->mapping.file, code - w->mapping.bias) : w->runtimes.compilers ? RULE_OWNED : RULE_FRAME_POINTER;

	if (RULE_KIND(rule) == RULE_OWNED) {
		enum outcome outcome = enter_runtime_code(slot, RULE_RUNTIME_NUMBER(rule));

		if (outcome != WALKING)
			return outcome == IN_SEGMENT ? WALKING : outcome;
		rule = w->rule;
	}
	if (w->header.depth >= w->limit)
		return TOO_DEEP;
	add_frame(w, w->pc, w->exact);
	if (w->header.depth == w->cut)
		return CUT;
	if (RULE_KIND(rule) != RULE_SP && RULE_KIND(rule) != RULE_BP) {
		if (RULE_KIND(rule) < RULE_INTERPRETER_SP || !(w->runtimes.finished >> RULE_RUNTIME_NUMBER(rule) & 1))
			return leave_unusual_frame(slot, rule);
		rule = MAKE_RULE(RULE_KIND(rule) - RULE_INTERPRETER_SP + RULE_SP, 8 * RULE_RUNTIME_N(rule), RULE_SAVED_BP(rule), 0);
	}
	return leave_usual_frame(slot, w, rule);
}

GLOBAL int walk_some_frames(u32 slot)
{
	WALK(slot, NO_SCRATCH);

#pragma nounroll
	for (int i = 0; i < FRAMES_PER_CALL; i++) {
		if (w->mapping.file && !w->exact)
			walk_usual_frames(slot);

		enum outcome outcome = walk_frame(slot, w);

		if (outcome != WALKING)
			return outcome;
	}
	return WALKING;
}

INLINE enum outcome walk_frames(u32 slot)
{
	/* A list has entries that are no frames. */
#pragma nounroll
	for (int i = 0; i <= 2 * MAX_DEPTH / FRAMES_PER_CALL; i++) {
		enum outcome outcome = walk_some_frames(slot);

		if (outcome != WALKING)
			return outcome;
	}
	return TOO_DEEP;
}
