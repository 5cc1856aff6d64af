/*
 * A pool of scratch memory that survives re-entry.
 *
 * One value for each CPU is not enough: a sample can interrupt a uprobe, and a
 * uprobe can be preempted by any number of others. So a pool is a plain array of
 * slots, each starting with a count of claims, and a program holds a slot from
 * scratch_acquire to scratch_release.
 *
 * To claim a slot, add one to its count and read it back. One means that the slot is
 * ours. Otherwise take the one away again and try the next. Two contenders may both
 * give up, but never both succeed, and no compare-and-swap is needed.
 *
 * That much holds on any processor, as all see the changes to one word in one order. But a shared
 * slot passes between CPUs, so its use is fenced off from the claim and from the release.
 *
 * Each CPU has a slot of its own, so the usual claim touches no shared cache line.
 * Before those lie the slots shared by programs that find their own one taken.
 * loader.ScratchSlots gives the size of a pool.
 */
#pragma once

#include "base.h"

#define SCRATCH_SHARED_SLOTS 64
#define SCRATCH_NONE (-1)

/* The first member of every slot. */
struct scratch_claim {
	u64 count;
	u64 shared;
};

INLINE bool scratch_claim(void *pool, u32 index, bool shared)
{
	struct scratch_claim *claim = bpf_map_lookup_elem(pool, &index);

	if (!claim || READ_ONCE(claim->count))
		return false;
	ATOMIC_ADD(claim->count, 1);
	if (READ_ONCE(claim->count) != 1) {
		ATOMIC_ADD(claim->count, -1);
		return false;
	}
	if (shared) {
		FENCE();
		claim->shared = true;
	}
	return true;
}

/* Returns the index of a slot that is now the caller's, or SCRATCH_NONE. Call it from a GLOBAL function. */
INLINE int scratch_acquire(void *pool)
{
	u32 own = SCRATCH_SHARED_SLOTS + bpf_get_smp_processor_id();

	if (scratch_claim(pool, own, false))
		return own;
#pragma nounroll
	for (u32 index = 0; index < SCRATCH_SHARED_SLOTS; index++)
		if (scratch_claim(pool, index, true))
			return index;
	return SCRATCH_NONE;
}

INLINE void scratch_release(struct scratch_claim *claim)
{
	if (claim->shared)
		FENCE();
	ATOMIC_ADD(claim->count, -1);
}
