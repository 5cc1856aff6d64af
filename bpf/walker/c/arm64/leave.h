/* The kinds of rule whose meaning depends on arm64, and frames that have no rule. */
#pragma once

#include "frame.h"
#include "mapping.h"
#include "placing.h"
#include "rules.h"
#include "store.h"

/* Every frame takes walk_frame. */
INLINE void walk_usual_frames(u32 slot) {}

/* For RULE_SP and RULE_BP. A leaf may have no frame at all. */
INLINE enum outcome leave_usual_frame(u32 slot, struct walk *w, u64 rule)
{
	u64 cfa = (RULE_KIND(rule) == RULE_SP ? w->sp : w->fp) + 8 * RULE_N(rule);

	return cfa + w->exact > w->sp ? leave_frame(slot, w, cfa, RULE_SAVED_BP(rule)) : ASK_RULE;
}

#define MAX_PROLOGUE_DISTANCE 64 /* instructions */

/* Returns the size of the frame, if generated code has opened it shortly before a pc with nothing but the push of a record. Otherwise 0. */
GLOBAL int pushed_frame_bytes(u64 pc, u32 exact)
{
#pragma nounroll
	for (u32 i = 0; i < MAX_PROLOGUE_DISTANCE; i++) {
		pc -= INSTRUCTION_BYTES;

		u32 code = instruction(pc);

		if (code == MOV_SP_TO_FP) {
			u32 push = instruction(pc - INSTRUCTION_BYTES), before = instruction(pc - 2 * INSTRUCTION_BYTES);

			return pushes_record(push) && !lowers_sp(before) && !pushes(before) ? -8 * SIGNED_BITS(push, 15, 7) : 0;
		}
		/* The function may start after this, or have closed its frame. */
		if (moves_link_register(code) || code == RET || is_trap(code) || (exact && (is_jump(code) || jumps_by_register(code))))
			return 0;
	}
	return 0;
}

/* A record does not say where its frame ends. So this takes that from a prologue nearby, or what user space has learnt from a file's code. */
INLINE enum outcome leave_frame_without_rule(u32 slot, struct walk *w, u64 rule)
{
	if (!w->mapping.file) {
		s64 bytes = pushed_frame_bytes(w->pc, w->exact);
		u64 caller;

		if (bytes <= 0 || w->fp < w->sp || !read_stack(slot, w, w->fp + 8, &caller) || !follows_call(unsigned_address(caller)))
			return ASK_RULE;
		return leave_frame(slot, w, w->fp + bytes, RECORD_AT_FP);
	}
	rule = learnt_rule(w->mapping.salt + w->pc - 1 + w->exact - w->mapping.bias);
	if (RULE_KIND(rule) == RULE_OUTERMOST)
		return end_walk(slot, w);
	if (RULE_KIND(rule) != RULE_SP && RULE_KIND(rule) != RULE_BP)
		return ASK_RULE;
	return leave_usual_frame(slot, w, rule) == WALKING ? WALKING : ASK_RULE;
}

/* For the kinds that walk.h leaves to each processor. Only the innermost frame has the task's own registers. */
INLINE enum outcome leave_by_processor_rule(u32 slot, struct walk *w, u64 rule)
{
	u64 holder = RULE_SAVED_BP(rule) / 8;

	if (w->header.depth != 1 || !w->exact)
		return ASK_RULE;
	if (RULE_KIND(rule) == RULE_CLONED)
		return w->registers.x[0] ? leave_empty_frame(slot, w, w->sp) : WHOLE;
	OPAQUE(holder);
	if (RULE_KIND(rule) != RULE_POPPED || holder >= sizeof(w->registers.x) / 8)
		return ASK_RULE;
	w->lr = w->registers.x[holder];
	return leave_empty_frame(slot, w, w->sp + 8 * RULE_N(rule));
}

/* For a pc at which there is no code. If a call has led there, nothing has run since, and the link register follows that call. */
GLOBAL int leave_wild_call(u32 slot)
{
	WALK(slot, NO_SCRATCH);
	u64 caller = unsigned_address(w->lr);

	w->mapping.size = 0;
	if (!w->exact || caller == w->pc || !follows_call(caller))
		return ASK_MAPPING;
	if (w->header.depth >= w->limit)
		return TOO_DEEP;
	describe_anonymous(w);
	add_frame(w, w->pc, true);
	return w->header.depth == w->cut ? CUT : leave_empty_frame(slot, w, w->sp);
}
