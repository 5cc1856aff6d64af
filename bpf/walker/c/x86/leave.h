/* The kinds of rule whose meaning depends on x86-64, and frames that have no rule. */
#pragma once

#include "frame.h"
#include "framed.h"
#include "mapping.h"
#include "matchers.h"
#include "rules.h"
#include "store.h"

/* For RULE_SP and RULE_BP. */
INLINE enum outcome leave_usual_frame(u32 slot, struct walk *w, u64 rule)
{
	u64 cfa = (RULE_KIND(rule) == RULE_SP ? w->sp : w->fp) + 8 * RULE_N(rule);

	return cfa > w->sp ? leave_frame(slot, w, cfa, RULE_SAVED_BP(rule)) : ASK_RULE;
}

/* At a function's first or last instruction, or in one with no frame, rbp would skip the caller. */
INLINE bool may_be_frameless(u32 slot, struct walk *w)
{
	u64 top;

	if (!read_stack(slot, w, w->sp, &top) || top == w->fp)
		return true;

	u64 vma = find_vma(slot, top);

	w->mapping.size = 0;
	return vma && MEMBER(vma, vma_flags) & VM_EXEC;
}

INLINE enum outcome follow_frame_pointer(u32 slot, struct walk *w)
{
	u64 caller;

	if (w->fp % 8 || w->fp < w->sp)
		return ASK_RULE;
	if (!read_stack(slot, w, w->fp, &caller) || !read_stack(slot, w, w->fp + 8, &caller) || !caller)
		return ASK_RULE;
	return leave_frame(slot, w, w->fp + 16, 16);
}

/* User space can decode instructions, so every doubt goes there. */
INLINE enum outcome leave_frame_without_rule(u32 slot, struct walk *w, u64 rule)
{
	u64 name = w->mapping.salt + w->pc - 1 + w->exact - w->mapping.bias;
	bool generated = !w->mapping.file;

	/* What was the body of one generated function may now be the prologue of another. */
	if (w->exact && generated)
		name += user_word(w->pc & -sizeof(u64));
	if (RULE_KIND(rule) != RULE_FRAME_POINTER || !keeps_frame(slot, w, w->pc, name) || (w->exact && may_be_frameless(slot, w)))
		rule = learnt_rule(name);
	if (RULE_KIND(rule) == RULE_FRAME_POINTER)
		return follow_frame_pointer(slot, w);
	if (generated && rule == RULE_ASK) {
		u64 bytes = matcher_frame_bytes(slot, w);

		return bytes ? leave_frame(slot, w, w->sp + bytes, MATCHER_SAVED_BYTES) : ASK_RULE;
	}
	return rule != RULE_ASK && leave_usual_frame(slot, w, rule) == WALKING ? WALKING : ASK_RULE;
}

/* Only the innermost frame has the task's own registers. */
INLINE enum outcome leave_by_registers(u32 slot, struct walk *w, u64 rule)
{
	if (RULE_KIND(rule) == RULE_CLONED)
		return w->registers.ax ? leave_empty_frame(slot, w, w->sp) : WHOLE;
	w->pc = RULE_SAVED_BP(rule) ? w->registers.dx : w->registers.di;
	w->sp += 8 * RULE_N(rule);
	w->exact = false;
	return WALKING;
}

/* For the kinds that walk.h leaves to each processor. */
INLINE enum outcome leave_by_processor_rule(u32 slot, struct walk *w, u64 rule)
{
	u64 cfa;

	switch (RULE_KIND(rule)) {
	case RULE_PLT:
		return leave_frame(slot, w, w->sp + (w->pc % 16 >= RULE_N(rule) ? 16 : 8), 0);
	case RULE_REALIGNED:
		if (!read_stack(slot, w, w->fp - 8 * RULE_N(rule), &cfa))
			return UNREADABLE;
		return cfa > w->sp ? leave_frame(slot, w, cfa, cfa - w->fp) : ASK_RULE;
	case RULE_POPPED:
	case RULE_CLONED:
		return w->header.depth == 1 ? leave_by_registers(slot, w, rule) : ASK_RULE;
	default:
		return ASK_RULE;
	}
}

/*
 * For a pc at which there is no code. If a call has led there, nothing has run since: its return
 * address is on top of the stack, and rsp is aligned as at a function's start.
 */
GLOBAL int leave_wild_call(u32 slot)
{
	WALK(slot, NO_SCRATCH);
	u64 caller = user_word(w->sp), vma = w->exact && w->sp % 16 == 8 ? find_vma(slot, caller - 1) : 0;

	w->mapping.size = 0;
	if (!vma || !(MEMBER(vma, vma_flags) & VM_EXEC) || (w->pc && user_word(w->sp - 8) == w->pc))
		return ASK_MAPPING;
	if (w->header.depth >= w->limit)
		return TOO_DEEP;
	describe_anonymous(w);
	add_frame(w, w->pc, true);
	return w->header.depth == w->cut ? CUT : leave_empty_frame(slot, w, w->sp);
}
