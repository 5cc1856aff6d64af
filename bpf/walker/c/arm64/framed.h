/* Which generated code a snapshot holds, on arm64. */
#pragma once

#include "state.h"

/* It is that of the frame at which the walk has stopped. */
INLINE void list_framed(u32 slot, struct walk *w)
{
	u64 last = w->header.depth - 1;

	OPAQUE(last);
	w->doubtful[0] = w->frames[last % MAX_DEPTH].address;
	if (!settings.have_types || !w->header.depth || w->frames[last % MAX_DEPTH].file)
		w->doubtful[0] = 0;
	w->doubts = 1;
	w->framed = 0;
}
