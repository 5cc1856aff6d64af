/*
 * No global leads to a lua_State, so both steps find the states that a thread runs by reading its stack.
 * A step defines is_candidate, which looks at the words at one place, and then tests what that lets through.
 */
#pragma once

#include "objects.h"

#include ARCH_HEADER(stack.h)

#define SCAN_BYTES 1024
#define SCAN_ROUNDS 768
#define CANDIDATE_WORDS 4
#define LARGEST_STACK (64 << 20)
/* How far a scan goes past its last find, on a stack whose top is not known. */
#define SCAN_REACH (64 << 10)
#define MAX_STATES 64

struct scan {
	u64 at, top;
	u64 chunk; /* where what the window holds starts */
	bool knows_top;
	struct range code, other_code; /* for is_candidate */
	u32 found, taken;
	u64 states[MAX_STATES];
};

INLINE struct scan *scan_of(struct walk *w);
INLINE bool is_candidate(struct range code, struct range other_code, const u64 *words, u64 address);

/* Returns false if the list cannot be right. */
GLOBAL int test_candidate(u32 slot, u64 address);

/* Returns false if its first page cannot be read. A read that fails leaves zeros. */
INLINE bool read_chunk(struct walk *w, struct scan *s)
{
	u64 rest = MIN_PAGE_SIZE - s->at % MIN_PAGE_SIZE;

	w->window_size = 0;
	s->chunk = s->at;
	OPAQUE(rest);
	return !bpf_probe_read_user(w->window, SCAN_BYTES + CANDIDATE_WORDS * sizeof(u64), (void *)s->at) ||
	       (rest <= MIN_PAGE_SIZE && !bpf_probe_read_user(w->window, rest, (void *)s->at));
}

/* Returns the address of the next candidate, or 0 if the rest of a chunk has none. */
GLOBAL u64 next_candidate(u32 slot)
{
	WALK(slot, 0);
	struct scan *s = scan_of(w);

	/* A frame may hold a buffer with pages that were never touched. Without a known top, this is taken for the end. */
	if (s->at - s->chunk >= SCAN_BYTES && !read_chunk(w, s)) {
		s->at = s->knows_top ? first_return_slot((s->at | (MIN_PAGE_SIZE - 1)) + 1 + STACK_ALIGNMENT) : s->top;
		return s->chunk = 0;
	}

	struct range code = s->code, other_code = s->other_code;
	u64 chunk = READ_ONCE(s->chunk), at = READ_ONCE(s->at) - chunk;

	s->at = chunk + SCAN_BYTES;
#pragma nounroll
	for (int i = 0; i < SCAN_BYTES / STACK_ALIGNMENT && at < SCAN_BYTES; i++, at += STACK_ALIGNMENT) {
		u64 index = at;

		OPAQUE(index);
		if (is_candidate(code, other_code, (u64 *)&w->window[index & (SCAN_BYTES - STACK_ALIGNMENT)], chunk + at)) {
			s->at = chunk + at + STACK_ALIGNMENT;
			return chunk + at;
		}
	}
	return 0;
}

/* For an address that next_candidate has just returned. */
INLINE u64 scanned_word(struct walk *w, struct scan *s, u64 address)
{
	u64 index = address - s->chunk;

	OPAQUE(index);
	return VALUE_AT(u64, w->window[index & (SCAN_BYTES - STACK_ALIGNMENT)]);
}

INLINE bool add_state(struct scan *s, u64 state)
{
	u64 index = s->found++;

	OPAQUE(index);
	s->states[index % MAX_STATES] = state;
	if (!s->knows_top)
		s->top = s->at + SCAN_REACH;
	return index < MAX_STATES;
}

/* Returns the innermost one that has not been taken, or 0. */
INLINE u64 next_state(struct scan *s)
{
	u64 index = s->taken;

	OPAQUE(index);
	return index < s->found ? s->states[index % MAX_STATES] : 0;
}

/* Returns whether it has found all of them, the innermost first. A thread's own data lies above its stack. */
GLOBAL int find_states(u32 slot)
{
	WALK(slot, false);
	struct scan *s = scan_of(w);

	s->found = s->taken = s->chunk = 0;
	s->at = first_return_slot(w->sp);
	s->top = w->step.thread_pointer;
	/* An emulated step has no mm. */
	if (s->top - w->sp >= LARGEST_STACK && w->mm)
		s->top = MEMBER(w->mm, mm_start_stack);
	s->knows_top = s->top - w->sp < LARGEST_STACK;
	if (!s->knows_top)
		s->top = w->sp + SCAN_REACH;
#pragma nounroll
	for (int i = 0; i < SCAN_ROUNDS; i++) {
		if (READ_ONCE(s->at) >= READ_ONCE(s->top))
			return true;

		u64 address = next_candidate(slot);

		if (address && !test_candidate(slot, address))
			return false;
	}
	return false;
}
