/*
 * The matchers that PCRE2 compiles with sljit. Each is one function with a frame of a fixed size, which its first
 * instructions give. It has subroutines, but they pop their return address at once, and so count as parts of it.
 *
 * A matcher starts at an aligned address, after a header with the size of its block. So the code is searched backwards for
 * a prologue whose block holds the pc. That can be far, and is done only if rbp points to what may be a matcher's arguments.
 * usym/unwind knows the same shape.
 */
#pragma once

#include "state.h"

#define MATCHER_PUSHES 0x5555415641574153ULL /* rbx, r15, r14, r13 and rbp */
#define MATCHER_POPS 0x5b5f415e415d415dULL
#define MATCHER_SAVED_BYTES 48 /* with the return address */
#define MATCHER_HEADER_BYTES 16
#define MATCHER_PROLOGUE_BYTES 24 /* at most */
#define MOVE_BYTES 3
#define ENDBR64 0xfa1e0ff3
#define LOWER_RSP_BY_BYTE 0xec8348
#define LOWER_RSP_BY_WORD 0xec8148

#define MATCHER_REACH (1 << 20)
#define WORDS_PER_SEARCH 64
#define SEARCH_BYTES (WORDS_PER_SEARCH * sizeof(u64))
#define SEARCHES_PER_CALL 128

struct matcher_search {
	u64 at; /* the search goes on below this */
	u64 entry;
	u64 code[WORDS_PER_SEARCH];
};

/* Searches down to a round address. */
GLOBAL int seek_entry_nearby(u32 slot)
{
	WALK(slot, false);
	struct matcher_search *s = TEMPORARY(struct matcher_search, w);
	u64 first = (s->at - 1) & -SEARCH_BYTES, size = s->at - first;

	__builtin_memset(s->code, 0, sizeof(s->code));
	OPAQUE(size);
	if (size > SEARCH_BYTES || bpf_probe_read_user(s->code, size, (void *)first))
		return false;
	s->at = first;
#pragma nounroll
	for (int i = WORDS_PER_SEARCH - 1; i >= 0; i--) {
		if (s->code[i] == MATCHER_PUSHES || s->code[i] == (MATCHER_PUSHES << 32 | ENDBR64)) {
			OPAQUE(i);
			s->entry = first + i * sizeof(u64);
			return false;
		}
	}
	return true;
}

/* Like that, it returns whether the search should go on. */
GLOBAL int seek_entry(u32 slot)
{
#pragma nounroll
	for (int i = 0; i < SEARCHES_PER_CALL; i++)
		if (!seek_entry_nearby(slot))
			return false;
	return true;
}

/* They start with a stack to backtrack on, and a place within the subject. */
INLINE bool may_be_matcher_arguments(u64 address)
{
	struct {
		u64 stack, place, start, end;
	} arguments;
	struct {
		u64 top, end, start, lowest_start;
	} stack;

	if (bpf_probe_read_user(&arguments, sizeof(arguments), (void *)address) || arguments.place - arguments.start > arguments.end - arguments.start)
		return false;
	return !bpf_probe_read_user(&stack, sizeof(stack), (void *)arguments.stack) && stack.end - stack.lowest_start < 1ULL << 32 &&
	       stack.start - stack.lowest_start < stack.end - stack.lowest_start;
}

/* Returns the start of the matcher that holds some generated code, or 0. */
INLINE u64 find_matcher(u32 slot, struct walk *w, u64 code)
{
	struct matcher_search *s = TEMPORARY(struct matcher_search, w);

	if (!may_be_matcher_arguments(w->fp))
		return 0;
	s->at = (code | (sizeof(u64) - 1)) + 1;
	s->entry = 0;
#pragma nounroll
	for (int i = 0; i < MATCHER_REACH / SEARCH_BYTES / SEARCHES_PER_CALL && seek_entry(slot); i++)
		;

	u64 header = s->entry - MATCHER_HEADER_BYTES;

	return code - header < user_word(header) ? s->entry : 0;
}

GLOBAL int is_in_matcher_epilogue(u64 pc)
{
#pragma nounroll
	for (int back = 0; back <= sizeof(u64); back++)
		if (user_word(pc - back) == MATCHER_POPS)
			return true;
	return false;
}

/* Returns the size of the frame at which the walk stands, or 0 unless that is in a matcher's body. */
INLINE u64 matcher_frame_bytes(u32 slot, struct walk *w)
{
	u64 entry = find_matcher(slot, w, w->pc - 1 + w->exact);

	if (!entry)
		return 0;
	w->matcher = entry;

	u64 pushes = entry + ((u32)user_word(entry) == ENDBR64 ? sizeof(u32) : 0);
	u64 lowering = user_word(pushes + sizeof(u64) + MOVE_BYTES), form = lowering & 0xffffff;

	if (w->pc - entry < MATCHER_PROLOGUE_BYTES || user_word(pushes) != MATCHER_PUSHES || (form != LOWER_RSP_BY_BYTE && form != LOWER_RSP_BY_WORD) ||
	    is_in_matcher_epilogue(w->pc))
		return 0;
	/* The stack is aligned, except while it holds a subroutine's return address. */
	return w->sp % 16 + (form == LOWER_RSP_BY_BYTE ? (u8)(lowering >> 24) : (u32)(lowering >> 24)) + MATCHER_SAVED_BYTES;
}
