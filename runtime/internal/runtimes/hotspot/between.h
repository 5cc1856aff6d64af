/*
 * Which inlined methods are running between two descriptors. The compilers make those only at calls and safepoints,
 * and the next one often belongs to a method that has not started, or to rare code that lies there by chance.
 * So only the scopes that the descriptors on both sides share are taken. In a loop, the sides are those in the order
 * of running: the loop's last descriptor precedes its start, and its first follows its end.
 */
#pragma once

#include "loops.h"

/* The table starts and ends with a descriptor that has no scope. */
#define END_DESCRIPTORS 2

/* Each safepoint has a map of references. A profiler or a flag has the compilers describe all other instructions too. */
INLINE bool describes_all_code(struct java_walk *j)
{
	const struct build *b = &j->build;
	u64 descriptors = (blob_part(j, b->descriptors_end) - blob_part(j, b->descriptors)) / sizeof(struct descriptor);

	return descriptors > END_DESCRIPTORS + USER(u32, FIELD(u64, j->object, b->blob_maps) + b->maps_count);
}

/* Lists a scope and those around it in one of j->sides, and returns their number. */
GLOBAL u64 read_side(u32 slot, u64 side, u32 scope)
{
	JAVA_WALK(slot, 0);
	u64 depth = 0;

	j->scope = scope;
#pragma nounroll
	for (; depth < MAX_SIDE_SCOPES && READ_ONCE(j->scope); depth++) {
		struct side_scope *entry = &j->sides[side % 2][depth];

		entry->scope = j->scope;
		entry->method = take_scope(slot);
		entry->bci = j->bci;
	}
	return j->scope ? 0 : depth;
}

/* Sets j->scope to the innermost that the two sides share, or 0. Returns whether that is the innermost of both. */
GLOBAL int share_scopes(u32 slot, u64 before, u64 after)
{
	JAVA_WALK(slot, false);

	j->scope = after ? j->sides[1][(after - 1) % MAX_SIDE_SCOPES].scope : before ? j->sides[0][(before - 1) % MAX_SIDE_SCOPES].scope : 0;
#pragma nounroll
	for (u64 shared = 1; shared <= MAX_SIDE_SCOPES; shared++) {
		u64 left = before - shared, right = after - shared;

		OPAQUE(left);
		OPAQUE(right);
		if (left >= MAX_SIDE_SCOPES || right >= MAX_SIDE_SCOPES || j->sides[0][left].method != j->sides[1][right].method)
			break;
		j->scope = j->sides[1][right].scope;
		if (!(left | right))
			return true;
		if (j->sides[0][left].bci != j->sides[1][right].bci)
			break;
	}
	return false;
}

INLINE bool sides_agree(u32 slot, u32 before, u32 after)
{
	return share_scopes(slot, read_side(slot, 0, before), read_side(slot, 1, after));
}

INLINE struct descriptor descriptor_before(struct java_walk *j)
{
	return USER(struct descriptor, j->descriptors.from - sizeof(struct descriptor));
}

/* Follows a find_scope that has found none of the address's own, and sets j->scope again. */
INLINE void narrow_scope(u32 slot, struct java_walk *j)
{
	u64 code = blob_part(j, j->build.code);

	if (describes_all_code(j))
		return;
	j->before = descriptor_before(j);
	j->after = USER(struct descriptor, j->descriptors.from);
	if (sides_agree(slot, j->before.scope, j->after.scope) || !find_loop(slot, code + j->before.pc, code + j->after.pc))
		return;
	if (code + j->before.pc < j->loop.from) {
		find_scope(slot, j->loop.to);
		j->before = descriptor_before(j);
	} else if (code + j->after.pc >= j->loop.to) {
		find_scope(slot, j->loop.from);
		j->after.scope = j->scope;
	}
	sides_agree(slot, j->before.scope, j->after.scope);
}
