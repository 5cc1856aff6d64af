/*
 * Reading the process through a cache of blocks, which lasts for one list.
 *
 * A frame takes several small reads, and a block costs only twice as much as one. Lua allocates a function's
 * prototype, code, names and closure one after another, and those of a file's other functions next to them.
 */
#pragma once

#include "runtime.h"

#define BLOCK_BYTES 1024
#define BLOCKS 32
#define LARGEST_FETCH 256

struct blocks {
	u64 starts[BLOCKS];
	u8 bytes[BLOCKS][BLOCK_BYTES];
	u8 straddler[LARGEST_FETCH];
};

/* The loader gives it an element for each slot. */
ARRAY(sonde_lua_blocks, struct blocks, 0);

INLINE struct blocks *blocks_of(u32 slot)
{
	return element(&sonde_lua_blocks, slot);
}

/* Declares b. */
#define BLOCKS_OF(slot, otherwise)          \
	struct blocks *b = blocks_of(slot); \
	if (!b)                             \
	return otherwise

INLINE void forget_blocks(struct blocks *b)
{
#pragma unroll
	for (int i = 0; i < BLOCKS; i++)
		b->starts[i] = 1;
}

/* Returns some bytes of the process, which last until the next call, or NULL. */
INLINE const void *peek(u32 slot, struct blocks *b, u64 address, u64 size)
{
	u64 index = address / BLOCK_BYTES % BLOCKS, at = address % BLOCK_BYTES;

	if (at > BLOCK_BYTES - size)
		return bpf_probe_read_user(b->straddler, size, (void *)address) ? NULL : b->straddler;
	if (b->starts[index] != address - at) {
		b->starts[index] = 1;
		if (bpf_probe_read_user(b->bytes[index], BLOCK_BYTES, (void *)address - at))
			return NULL;
		b->starts[index] = address - at;
	}
	return &b->bytes[index][at];
}

#define FETCH(object, address)                                                              \
	({                                                                                  \
		_Static_assert(sizeof(object) <= LARGEST_FETCH, "too large");               \
		const typeof(object) *fetched = peek(slot, b, address, sizeof(object));     \
		if (fetched)                                                                \
			__builtin_memcpy(&(object), fetched, sizeof(object));               \
		fetched != NULL;                                                            \
	})

/* A read that fails gives zero. */
INLINE u64 fetch_word(u32 slot, struct blocks *b, u64 address)
{
	const u64 *word = peek(slot, b, address, sizeof(*word));

	return word ? *word : 0;
}
