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

#define USUAL_FRAMES_PER_CALL 48

/* Returns whether a return address is in a file's code. If not, walk_frame looks again. */
INLINE bool enter_file(u32 slot, struct walk *w, u64 pc)
{
	if (w->runtimes.placing || !pc || pc == w->trampoline)
		return false;
	if (find_mapping(slot, pc - 1) == MAPPED && w->mapping.file && w->mapping.executable)
		return true;
	w->mapping.size = 0;
	return false;
}

/* Is walk_frame for a run of callers whose rules are plain and cached, and whose frames are in the window. It keeps their state in registers. */
GLOBAL int walk_usual_frames(u32 slot)
{
	WALK(slot, 0);
	u64 pc = w->pc, sp = w->sp, depth = w->header.depth;

#pragma nounroll
	for (int i = 0; i < USUAL_FRAMES_PER_CALL; i++) {
		if (pc - 1 - w->mapping.start >= w->mapping.size && !enter_file(slot, w, pc))
			break;

		u64 offset = pc - w->mapping.bias, code = w->mapping.file + offset - 1;

		OPAQUE(depth);

		/* The last walk's rule at this depth can be loaded before pc is known, so the processor runs ahead while that fits. */
		struct last_rule *last = &w->last_rules[depth % LAST_RULES];

		if (last->code != code) {
			struct cached_rule *cached = cache_entry(code);
			u64 found = cached ? READ_ONCE(cached->rule) : 0;

			if (!cached || (READ_ONCE(cached->check) ^ found) != code || RULE_KIND(found) - RULE_SP > RULE_BP - RULE_SP)
				break;
			*last = (struct last_rule){code, found};
		}

		u64 rule = last->rule;
		u64 cfa = (RULE_KIND(rule) == RULE_SP ? sp : w->fp) + 8 * RULE_N(rule), at = cfa - RETURN_ADDRESS_BYTES - w->window_start;

		if (cfa <= sp || at >= w->window_size || depth + 1 >= w->limit || depth + 1 == w->cut)
			break;
		if (RULE_SAVED_BP(rule)) {
			u64 saved = cfa - RULE_SAVED_BP(rule) - w->window_start;

			if (saved >= w->window_size)
				break;
			OPAQUE(saved);
			w->fp = VALUE_AT(u64, w->window[saved % MIN_PAGE_SIZE]);
		}
		w->frames[depth++ % MAX_DEPTH] = (struct frame){pc, w->mapping.file, offset};
		w->hash = mix(w->hash, (w->mapping.salt + offset) ^ (pc << 16 & w->address_mask));
		OPAQUE(at);
		pc = VALUE_AT(u64, w->window[at % MIN_PAGE_SIZE]);
		sp = cfa;
	}
	w->pc = pc, w->sp = sp, w->header.depth = depth;
	return 0;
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
