/*
 * The walk itself: note the frame, find its rule, and move to the caller.
 *
 * The usual frame takes no helper call. Its mapping is the last frame's, its rule is cached,
 * and its return address lies in a window that holds the rest of the stack's current page.
 * Everything rarer is a GLOBAL function, which the verifier looks at once. Calls nest six
 * deep at most, of the kernel's eight, which leaves the script one level of its own.
 * usym/unwind takes the same steps, and is the reference.
 */
#pragma once

#include "framed_amd64.h"
#include "go_amd64.h"
#include "mapping.h"
#include "python.h"
#include "rules.h"
#include "store.h"
#include "task_amd64.h"

#define FRAMES_PER_CALL 8

GLOBAL int fill_window(u32 slot, u64 address)
{
	WALK(slot, false);
	u64 size = PAGE_SIZE - address % PAGE_SIZE;

	OPAQUE(size);
	if (size < sizeof(u64) || size > PAGE_SIZE)
		size = sizeof(u64);
	w->window_start = address;
	w->window_size = size - (sizeof(u64) - 1);
	if (!bpf_probe_read_user(w->window, size, (void *)address))
		return true;
	w->window_size = 0;
	return false;
}

INLINE bool read_stack(u32 slot, struct walk *w, u64 address, u64 *word)
{
	u64 at = address - w->window_start;

	if (at >= w->window_size) {
		if (!fill_window(slot, address))
			return false;
		at = 0;
	}
	OPAQUE(at);
	*word = *(u64 *)&w->window[at % PAGE_SIZE];
	return true;
}

/* Moves to the caller of the frame that ends at cfa. Its rbp is saved that many bytes below, or is unchanged. */
INLINE enum outcome leave_frame(u32 slot, struct walk *w, u64 cfa, u64 saved_bp)
{
	if (saved_bp && !read_stack(slot, w, cfa - saved_bp, &w->bp))
		return UNREADABLE;
	if (!read_stack(slot, w, cfa - 8, &w->pc))
		return UNREADABLE;
	w->sp = cfa;
	w->exact = false;
	return WALKING;
}

/* For RULE_SP and RULE_BP. */
INLINE enum outcome leave_usual_frame(u32 slot, struct walk *w, u64 rule)
{
	u64 cfa = (RULE_KIND(rule) == RULE_SP ? w->sp : w->bp) + 8 * RULE_N(rule);

	return cfa > w->sp ? leave_frame(slot, w, cfa, RULE_SAVED_BP(rule)) : ASK_RULE;
}

INLINE enum outcome leave_signal_frame(u32 slot, struct walk *w)
{
	u64 context = w->sp;

	/* Nothing called the code that returns from a signal, so its address is not after a call. */
	w->frames[(w->header.depth - 1) % MAX_DEPTH].exact = true;
	if (!read_stack(slot, w, context + UCONTEXT_BP, &w->bp) || !read_stack(slot, w, context + UCONTEXT_SP, &w->sp) ||
	    !read_stack(slot, w, context + UCONTEXT_IP, &w->pc))
		return UNREADABLE;
	w->exact = true;
	return WALKING;
}

/* At a function's first or last instruction, or in one with no frame, rbp would skip the caller. */
INLINE bool may_be_frameless(u32 slot, struct walk *w)
{
	u64 top;

	if (!read_stack(slot, w, w->sp, &top) || top == w->bp)
		return true;

	u64 vma = find_vma(slot, top);

	w->mapping.size = 0;
	return vma && MEMBER(vma, vma_flags) & VM_EXEC;
}

INLINE enum outcome follow_frame_pointer(u32 slot, struct walk *w)
{
	u64 caller;

	if (w->bp % 8 || w->bp < w->sp)
		return ASK_RULE;
	if (!read_stack(slot, w, w->bp, &caller) || !read_stack(slot, w, w->bp + 8, &caller) || !caller)
		return ASK_RULE;
	return leave_frame(slot, w, w->bp + 16, 16);
}

/* User space can decode instructions, so every doubt goes there. */
INLINE enum outcome leave_frame_without_rule(u32 slot, struct walk *w, u64 rule)
{
	u64 name = w->mapping.salt + w->pc - 1 + w->exact - w->mapping.bias;

	/* What was the body of one generated function may now be the prologue of another. */
	if (w->exact && !w->mapping.file)
		name += user_word(w->pc & -sizeof(u64));
	if (RULE_KIND(rule) != RULE_FRAME_POINTER || !keeps_frame(slot, w, w->pc, name) || (w->exact && may_be_frameless(slot, w)))
		rule = learnt_rule(name);
	if (RULE_KIND(rule) == RULE_FRAME_POINTER)
		return follow_frame_pointer(slot, w);
	return rule != RULE_ASK && leave_usual_frame(slot, w, rule) == WALKING ? WALKING : ASK_RULE;
}

/* Finds the frame that called C as Go itself will. The rbp that C saved is stale if a callback has moved the stack. */
INLINE enum outcome return_from_c(u32 slot, struct walk *w, u64 rule)
{
	u64 notes = w->sp + 8 * RULE_N(rule), frame, g;

	if (!read_stack(slot, w, notes, &frame) || !read_stack(slot, w, notes + 8, &g))
		return UNREADABLE;
	/* Without a goroutine, the call came from the system stack and the depth is an address. */
	if (g)
		frame = word_at(g, G_STACK_HIGH) - frame;
	return leave_frame(slot, w, frame + (RULE_SAVED_BP(rule) ?: 8), RULE_SAVED_BP(rule));
}

/* Only the innermost frame has the task's own registers. */
INLINE enum outcome leave_by_registers(u32 slot, struct walk *w, u64 rule)
{
	if (RULE_KIND(rule) == RULE_CLONED)
		return w->start.registers.ax ? leave_frame(slot, w, w->sp + 8, 0) : WHOLE;
	w->pc = RULE_SAVED_BP(rule) ? w->start.registers.dx : w->start.registers.di;
	w->sp += 8 * RULE_N(rule);
	w->exact = false;
	return WALKING;
}

/* Before Go 1.21, only the goroutine knows where it was left for the system stack. */
INLINE enum outcome return_to_goroutine(u32 slot, struct walk *w)
{
	find_goroutines(w);

	u64 sp = goroutine_under(w, w->sp);

	return sp ? leave_frame(slot, w, sp + 8, 0) : ASK_RULE;
}

INLINE enum outcome leave_interpreter_frame(u32 slot, struct walk *w, u64 rule)
{
	u64 cfa = (RULE_KIND(rule) == RULE_INTERPRETER_SP ? w->sp : w->bp) + 8 * RULE_N(rule);

	if (cfa <= w->sp)
		return ASK_RULE;
	pass_interpreter_frame(slot, w, w->sp, cfa);
	return leave_frame(slot, w, cfa, RULE_SAVED_BP(rule));
}

GLOBAL int leave_unusual_frame(u32 slot, u64 rule)
{
	WALK(slot, NO_SCRATCH);
	u64 cfa;

	switch (RULE_KIND(rule)) {
	case RULE_OUTERMOST:
		return end_of_python(w);
	case RULE_SIGNAL:
		return leave_signal_frame(slot, w);
	case RULE_PLT:
		return leave_frame(slot, w, w->sp + (w->pc % 16 >= RULE_N(rule) ? 16 : 8), 0);
	case RULE_REALIGNED:
		if (!read_stack(slot, w, w->bp - 8 * RULE_N(rule), &cfa))
			return UNREADABLE;
		return cfa > w->sp ? leave_frame(slot, w, cfa, cfa - w->bp) : ASK_RULE;
	case RULE_ASK:
	case RULE_FRAME_POINTER:
		return leave_frame_without_rule(slot, w, rule);
	case RULE_SWITCH:
		return RULE_N(rule) ? leave_frame(slot, w, w->bp + 8 * RULE_N(rule), RULE_SAVED_BP(rule)) : return_to_goroutine(slot, w);
	case RULE_CGO:
		return return_from_c(slot, w, rule);
	case RULE_POPPED:
	case RULE_CLONED:
		return w->header.depth == 1 ? leave_by_registers(slot, w, rule) : ASK_RULE;
	case RULE_INTERPRETER_SP:
	case RULE_INTERPRETER_BP:
		return leave_interpreter_frame(slot, w, rule);
	default:
		return rule == NO_TABLE ? ASK_TABLE : ASK_RULE;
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
	return w->header.depth == w->header.limit ? CUT : leave_frame(slot, w, w->sp + 8, 0);
}

/* Those who make a stack by hand end it with a return address of zero. On a thread's own stack, that is damage. */
GLOBAL int end_at_zero(u32 slot)
{
	WALK(slot, NO_SCRATCH);

	find_own_stack(slot, w);
	return w->sp > w->start.own_stack_from && w->sp < w->start.own_stack_to ? ASK_MAPPING : end_of_python(w);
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

INLINE enum outcome step(u32 slot, struct walk *w)
{
	if (w->pc == w->trampoline && !w->exact)
		w->pc = real_return_address(w->returns, w->sp - 8) ?: w->trampoline;

	/* A return address may lie past the end of the function that made the call. */
	u64 code = w->pc - 1 + w->exact;

	if (code - w->mapping.start >= w->mapping.size) {
		if (w->python.phase == PYTHON_DUE)
			return take_python_frame(slot);

		enum outcome outcome = enter_mapping(slot, w);

		if (outcome != WALKING)
			return outcome == ASK_MAPPING ? leave_wild_call(slot) : outcome;
	}
	if (w->header.depth >= w->limit)
		return TOO_DEEP;
	add_frame(w, w->pc, w->exact);
	if (w->header.depth == w->header.limit)
		return CUT;

	u64 rule = w->mapping.file ? find_rule(w->mapping.file, code - w->mapping.bias) : RULE_FRAME_POINTER;

	if (RULE_KIND(rule) != RULE_SP && RULE_KIND(rule) != RULE_BP)
		return leave_unusual_frame(slot, rule);
	return leave_usual_frame(slot, w, rule);
}

GLOBAL int take_steps(u32 slot)
{
	WALK(slot, NO_SCRATCH);

#pragma nounroll
	for (int i = 0; i < FRAMES_PER_CALL; i++) {
		enum outcome outcome = step(slot, w);

		if (outcome != WALKING)
			return outcome;
	}
	return WALKING;
}

INLINE enum outcome walk_frames(u32 slot)
{
#pragma nounroll
	for (int i = 0; i <= MAX_DEPTH / FRAMES_PER_CALL; i++) {
		enum outcome outcome = take_steps(slot);

		if (outcome != WALKING)
			return outcome;
	}
	return TOO_DEEP;
}
