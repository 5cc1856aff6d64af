/* Which generated code a snapshot holds, on arm64. User space reads it to find each frame's end, and the process may be gone by then. */
#pragma once

#include "frame.h"
#include "mapping.h"

#define TOP_WORDS 48
#define MAX_HOPS 64

GLOBAL int doubt_if_generated(u32 slot, u64 word)
{
	WALK(slot, 0);
	u64 pc = unsigned_address(word), doubts = w->doubts;

	OPAQUE(doubts);
	if (pc < MIN_PAGE_SIZE || pc % INSTRUCTION_BYTES || doubts >= MAX_DOUBTS)
		return 0;
#pragma unroll
	for (int i = 0; i < MAX_DOUBTS; i++)
		if (i < doubts && w->doubtful[i] == pc)
			return 0;
	if (find_mapping(slot, pc - 1) == MAPPED && w->mapping.executable && !w->mapping.file)
		w->doubtful[w->doubts++ % MAX_DOUBTS] = pc;
	return 0;
}

/* Code that keeps no record has its return address near the top of the stack. The chain of records leads to the others. */
GLOBAL int doubt_callers(u32 slot)
{
	WALK(slot, 0);
	u64 record = w->fp;

	doubt_if_generated(slot, w->lr);
#pragma nounroll
	for (u64 i = 0; i < TOP_WORDS; i++)
		doubt_if_generated(slot, user_word(w->sp + i * sizeof(u64)));
#pragma nounroll
	for (int i = 0; i < MAX_HOPS && record; i++, record = user_word(record))
		doubt_if_generated(slot, user_word(record + sizeof(u64)));
	return 0;
}

/* It is that of the frame at which the walk has stopped, and of the first few others. */
INLINE void list_framed(u32 slot, struct walk *w)
{
	u64 last = w->header.depth - 1;

	OPAQUE(last);
	w->doubtful[0] = w->frames[last % MAX_DEPTH].address;
	if (!settings.have_types || !w->header.depth || w->frames[last % MAX_DEPTH].file)
		w->doubtful[0] = 0;
	w->doubts = 1;
	w->framed = 0;
	if (settings.have_types)
		doubt_callers(slot);
}
