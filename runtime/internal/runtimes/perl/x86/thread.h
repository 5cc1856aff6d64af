/* glibc's description of a thread, which the thread pointer points to. */
#pragma once

#include "state.h"

#define THREAD_ID 0x2d0
#define THREAD_FIRST_KEYS 0x310
#define THREAD_KEY_BLOCKS 0x510
#define KEYS_IN_BLOCK 32

INLINE u32 thread_id(u64 thread)
{
	return user_word(thread + THREAD_ID);
}

/* As pthread_getspecific. Each value follows a count of the key's uses. */
INLINE u64 thread_specific(u64 thread, u32 key)
{
	u64 block = key < KEYS_IN_BLOCK ? thread + THREAD_FIRST_KEYS : user_word(thread + THREAD_KEY_BLOCKS + key / KEYS_IN_BLOCK * 8);

	return user_word(block + key % KEYS_IN_BLOCK * 16 + 8);
}
