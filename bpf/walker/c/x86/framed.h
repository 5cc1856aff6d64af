/*
 * Whether code without rules keeps a frame pointer. If it keeps none, rbp is that of some
 * caller, and following it would skip every frame up to there.
 *
 * The code is searched backwards from the pc, and the nearest sign decides:
 *
 *	for       mov %rsp,%rbp; a load or store just below rbp
 *	against   the end of a function, or the start of one; a frame opened with no such mov just before
 *
 * The bytes are not decoded, so an answer of no only sends the walk to user space.
 * usym/unwind knows the same signs, and has further means.
 */
#pragma once

#include "mapping.h"
#include "rules.h"

#define SIGN_REACH 32768
#define PROLOGUE_REACH 32
#define BYTES_PER_CALL 4
#define TOP_WORDS 32
#define HOPS_PER_CALL 8
#define MAX_HOPS (MIN_PAGE_SIZE / sizeof(u64))

enum sign { SIGN_AGAINST, SIGN_FOR, SIGN_NONE };

struct sign_search {
	u64 at, first, opened, pushed;
	u32 bytes;
	u8 code[512];
};

/* The lowest of the bytes is the one at the address. */
INLINE bool parts_functions(struct sign_search *s, u32 bytes, u64 address)
{
	u8 first = bytes, second = bytes >> 8;

	/* pop or leave, and ret; or int3 twice */
	if (((second & 0xfe) == 0xc2 && ((first & 0xf8) == 0x58 || first == 0xc9)) || (u16)bytes == 0xcccc)
		return true;
	/* An aligned push of a register that a callee saves, after padding or a ret. */
	if (address % 16 == 0 && (first == 0x53 || first == 0x55 || (bytes & 0xfcff) == 0x5441))
		s->pushed = address;
	return (s->pushed - address == 1 && (first == 0x90 || first == 0xc3)) || (s->pushed - address <= 8 && (u16)bytes == 0x1f0f);
}

/* Takes so few bytes since old verifiers follow every path of every turn. */
GLOBAL int search_some_signs(u32 slot)
{
	WALK(slot, SIGN_AGAINST);
	struct sign_search *s = TEMPORARY(struct sign_search, w);

#pragma nounroll
	for (int i = 0; i < BYTES_PER_CALL && s->at > s->first; i++) {
		u64 at = --s->at, index = at % sizeof(s->code);

		OPAQUE(at);

		u32 bytes = s->bytes = s->bytes << 8 | s->code[index], start = bytes & 0xffffff;

		if (start == 0xe58948 || start == 0xec8b48 || (!s->opened && (bytes & 0x87c7fdfb) == 0x80458948))
			return SIGN_FOR;
		if (!s->opened && (start & ~0x200) == 0xec8148)
			s->opened = at;
		if (at + PROLOGUE_REACH == s->opened || parts_functions(s, bytes, at))
			return SIGN_AGAINST;
	}
	return SIGN_NONE;
}

GLOBAL int search_signs(u32 slot)
{
	WALK(slot, SIGN_AGAINST);
	struct sign_search *s = TEMPORARY(struct sign_search, w);
	enum sign sign = SIGN_NONE;

	s->first = (s->at - 1) & -sizeof(s->code);
	if (bpf_probe_read_user(s->code, sizeof(s->code), (void *)s->first))
		return SIGN_AGAINST;
#pragma nounroll
	for (int i = 0; i < sizeof(s->code) / BYTES_PER_CALL && sign == SIGN_NONE; i++)
		sign = search_some_signs(slot);
	return sign;
}

/* The answer is cached under the place's name, beside the rules. */
INLINE bool keeps_frame(u32 slot, struct walk *w, u64 pc, u64 name)
{
	struct cached_rule *cached = cache_entry(~name);

	if (!cached)
		return false;

	u64 sign = READ_ONCE(cached->rule);

	if ((READ_ONCE(cached->check) ^ sign) == ~name)
		return sign == SIGN_FOR;

	struct sign_search *s = TEMPORARY(struct sign_search, w);

	s->at = pc;
	s->bytes = s->opened = s->pushed = 0;
	sign = SIGN_NONE;
#pragma nounroll
	for (int i = 0; i < SIGN_REACH / sizeof(s->code) && sign == SIGN_NONE; i++)
		sign = search_signs(slot);
	*cached = (struct cached_rule){~name ^ sign, sign};
	return sign == SIGN_FOR;
}

INLINE bool is_code(u32 slot, struct walk *w, u64 address)
{
	return address >= MIN_PAGE_SIZE && find_mapping(slot, address) == MAPPED && w->mapping.executable;
}

/* For a return address in generated code, whose mapping is w->mapping. */
GLOBAL int judge_caller(u32 slot, u64 pc)
{
	WALK(slot, 0);
	u64 name = w->mapping.salt + pc - 1;

	if (keeps_frame(slot, w, pc, name) || learnt_rule(name) == RULE_FRAME_POINTER)
		w->addresses[w->framed++ % MAX_HOPS] = pc;
	else if (w->doubts < MAX_DOUBTS)
		w->doubtful[w->doubts++ % MAX_DOUBTS] = pc;
	return 0;
}

/* The chain leaves out the caller of code that has set up no frame. That is the first one near the top of the stack. */
GLOBAL int judge_top(u32 slot)
{
	WALK(slot, 0);

#pragma nounroll
	for (u64 i = 0; i < TOP_WORDS && w->sp + 8 * i < w->fp; i++) {
		u64 word = user_word(w->sp + 8 * i);

		if (is_code(slot, w, word - 1) && !w->mapping.file)
			return judge_caller(slot, word);
	}
	return 0;
}

/* Returns where the chain of frame pointers goes on, or 0. */
GLOBAL u64 list_some_framed(u32 slot, u64 bp)
{
	WALK(slot, 0);

#pragma nounroll
	for (int hop = 0; hop < HOPS_PER_CALL; hop++) {
		u64 next = user_word(bp), pc = user_word(bp + 8);

		if (!is_code(slot, w, pc - 1))
			return 0;
		if (!w->mapping.file)
			judge_caller(slot, pc);
		if (next <= bp)
			return 0;
		bp = next;
	}
	return bp;
}

/*
 * A snapshot holds little generated code, and the process may be gone when it is walked. So this lists, in
 * w->addresses, the return addresses further up the stack at which such code keeps a frame pointer. The code
 * that is copied is that of the frame at which the walk has stopped, and of the first few others.
 */
INLINE void list_framed(u32 slot, struct walk *w)
{
	/* The walk may have moved on from its last frame, by an rbp that was no frame pointer. */
	u64 last = w->header.depth - 1, bp = settings.have_types ? w->fp : 0;

	OPAQUE(last);
	w->doubtful[0] = w->frames[last % MAX_DEPTH].address;
	if (!settings.have_types || !w->header.depth || w->frames[last % MAX_DEPTH].file)
		w->doubtful[0] = 0;
	w->doubts = 1;
	w->framed = 0;
	if (bp && bp - w->sp < MIN_PAGE_SIZE)
		judge_top(slot);
#pragma nounroll
	for (int i = 0; i < MAX_HOPS / HOPS_PER_CALL && bp; i++)
		bp = list_some_framed(slot, bp);
}
