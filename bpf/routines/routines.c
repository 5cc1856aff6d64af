//go:build ignore

/*
 * What generated code calls for the work that needs a loop.
 *
 * The string routines are verified once, so on Linux 5.10 they cannot take pointers.
 * They take addresses as numbers, and copy what they need to their own frames.
 */
#include "base.h"
#include "callers.h"
#include "digest.h"
#include "extremes.h"
#include "goroutine.h"
#include "scratch.h"
#include "tailcalls.h"

/* MaxBytes of routines.go. */
#define MAX_BYTES 32768
#define CHUNK_BYTES 32
#define WORDS (CHUNK_BYTES / 8)

/* Returns a slot of the pool that is now the caller's, or NULL. */
STATIC void *sonde_claim(void *pool)
{
	int index = scratch_acquire(pool);

	return index == SCRATCH_NONE ? NULL : bpf_map_lookup_elem(pool, &index);
}

/* Reads up to a chunk, and leaves the rest of it as it is. */
INLINE void read_chunk(u64 *chunk, u64 address, u64 size)
{
	if (size > CHUNK_BYTES)
		size = CHUNK_BYTES;
	OPAQUE(size);
	if (size <= CHUNK_BYTES)
		bpf_probe_read_kernel(chunk, size, (void *)address);
}

GLOBAL int sonde_compare_chunk(u64 left, u64 right, u64 size)
{
	u64 x[WORDS] = {}, y[WORDS] = {};

	read_chunk(x, left, size);
	read_chunk(y, right, size);
#pragma unroll
	for (int i = 0; i < WORDS; i++) {
		u64 a = x[i], b = y[i];

		if (a == b)
			continue;
#pragma nounroll
		for (int byte = 0; byte < 7 && (u8)a == (u8)b; byte++)
			a >>= 8, b >>= 8;
		return (int)(u8)a - (int)(u8)b;
	}
	return 0;
}

/*
 * The verifier follows a loop turn by turn, but not into a global function. So two
 * short loops, one calling the other, are checked much sooner than one long one.
 */
#define BLOCK_CHUNKS 32
#define BLOCK_BYTES (BLOCK_CHUNKS * CHUNK_BYTES)

GLOBAL int sonde_compare_block(u64 left, u64 right, u64 size)
{
#pragma nounroll
	for (u64 at = 0; at < BLOCK_BYTES && at < size; at += CHUNK_BYTES) {
		int order = sonde_compare_chunk(left + at, right + at, size - at);

		if (order)
			return order;
	}
	return 0;
}

GLOBAL int sonde_compare(u64 left, u64 right, u64 size)
{
#pragma nounroll
	for (u64 at = 0; at < MAX_BYTES && at < size; at += BLOCK_BYTES) {
		int order = sonde_compare_block(left + at, right + at, size - at);

		if (order)
			return order;
	}
	return 0;
}

#define BLOCK_STARTS 128

/* Returns the first of a block's starts at which the needle is, or -1. */
GLOBAL int sonde_search_block(u64 haystack, u64 starts, u64 needle, u64 size)
{
	u64 head = 0, head_size = size < 8 ? size : 8;

	OPAQUE(head_size);
	if (head_size > 8)
		return -1;
	bpf_probe_read_kernel(&head, head_size, (void *)needle);
#pragma nounroll
	for (u32 at = 0; at < BLOCK_STARTS && at < starts; at++) {
		u64 word = 0;

		bpf_probe_read_kernel(&word, head_size, (void *)haystack + at);
		if (word == head && (size <= 8 || !sonde_compare(haystack + at, needle, size)))
			return at;
	}
	return -1;
}

GLOBAL int sonde_search(u64 haystack, u64 haystack_size, u64 needle, u64 size)
{
	u64 starts = haystack_size - size + 1;

	if (size > haystack_size)
		return -1;
#pragma nounroll
	for (u32 at = 0; at < MAX_BYTES && at < starts; at += BLOCK_STARTS) {
		int found = sonde_search_block(haystack + at, starts - at, needle, size);

		if (found >= 0)
			return at + found;
	}
	return -1;
}

/* Never loaded: it keeps the functions above in the object, with all their parameters. */
SEC("raw_tracepoint")
int sonde_routines(u64 *args)
{
	u64 a = args[0], b = args[1], c = args[2], d = args[3];

	return (sonde_claim((void *)a) != NULL) + sonde_search(a, b, c, d) + sonde_goroutine_id(a) + sonde_held_goroutine(a, b, c) +
	       sonde_go_call_id(a, b) + sonde_jumps(a, b) + sonde_track_call(a, b, c) + sonde_confirm_jump(a, b) +
	       sonde_expect_jump(a, b) + sonde_tracked_function(a, b) + sonde_untrack_call(a, b) + sonde_note_call(a, b, c) +
	       sonde_track_to_caller(a, b, c, d, args[4]) + sonde_request(a, b, c, d) + sonde_await_response(a, b, c) +
	       sonde_back_in_caller(a, b, c) + sonde_jump_past_call(a, b, c) + sonde_raise(args, a) + sonde_digest(a, b, c, d);
}
