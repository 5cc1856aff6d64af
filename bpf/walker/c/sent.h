/*
 * The set of what has been sent to user space. It is only a cache, four entries to a bucket: what
 * falls out of it is sent again. What found the buffer full is tried again at its next event.
 * A mark is stored after its record has been submitted, so no event that skips the sending can reach user space first.
 */
#pragma once

#include "state.h"

#define SENT_BUCKETS 65536
#define SENT_WAYS 4

ARRAY(sonde_sent, u64[SENT_WAYS], SENT_BUCKETS);

INLINE u64 *sent_bucket(u64 hash)
{
	return element(&sonde_sent, hash % SENT_BUCKETS);
}

INLINE bool was_sent(u64 *bucket, u64 mark)
{
#pragma unroll
	for (int way = 0; way < SENT_WAYS; way++)
		if (bucket[way] == mark)
			return true;
	return false;
}

INLINE void note_sent(u64 *bucket, u64 mark)
{
#pragma unroll
	for (int way = SENT_WAYS - 1; way > 0; way--)
		bucket[way] = bucket[way - 1];
	bucket[0] = mark;
}
