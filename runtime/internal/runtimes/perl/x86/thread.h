/* glibc's description of a thread, which the thread pointer points to. */
#pragma once

#include "names.h"

#define THREAD_ID 0x2d0
#define THREAD_FIRST_KEYS 0x310
#define THREAD_KEY_BLOCKS 0x510
#define KEYS_IN_BLOCK 32

/* The part from its id on. */
struct thread {
	u32 id;
	u8 between[THREAD_FIRST_KEYS - THREAD_ID - sizeof(u32)];
	struct key_value {
		u64 uses, value;
	} first_keys[KEYS_IN_BLOCK];
};

INLINE bool read_thread(struct thread *thread, u64 pointer)
{
	return !bpf_probe_read_user(thread, sizeof(*thread), (void *)pointer + THREAD_ID);
}

/* As pthread_getspecific. */
INLINE u64 thread_specific(const struct thread *thread, u64 pointer, u32 key)
{
	u64 index = key;

	OPAQUE(index);
	if (index < KEYS_IN_BLOCK)
		return thread->first_keys[index].value;

	struct key_value *block = (void *)user_word(pointer + THREAD_KEY_BLOCKS + key / KEYS_IN_BLOCK * sizeof(u64));

	return user_word((u64)&block[key % KEYS_IN_BLOCK].value);
}
