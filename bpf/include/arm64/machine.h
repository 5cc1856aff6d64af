/* What every C file may need to know of arm64. */
#pragma once

/* pthread_self() is less than this far below the thread pointer, in any C library. */
#define THREAD_RECORD_BYTES 4096

/* The kernel saves it only when a thread leaves its CPU. Until then, a new program has that of the last, or 0. */
#define THREAD_POINTER_LAGS true

/* The size of a struct stat. */
#define STAT_BYTES 128

/* The nth thread-local word, counting from 1, in words from the thread pointer. The C library has the first two. */
#define THREAD_LOCAL(n) ((n) + 1)

/* What a go statement adds to the room at the top of a goroutine's stack. One for a thread that C made has none. */
#define TOP_FRAME_EXTRA 16

#define FENCE_TRIES 8

/* It stays empty. The buckets keep the CPUs off each other's locks. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(u32));
} sonde_fences SEC(".maps");

/*
 * From Linux 5.18 an atomic add that fetches is a full barrier here, and routines.AtomicFence takes this body's place.
 * Older kernels have no instruction or helper that promises an order. But there each delete takes its bucket's lock,
 * and arm64 keeps all that precedes an unlock (a store-release) before all that follows a later lock (a load-acquire).
 * From 5.11, a delete that interrupts another on its CPU may give up without the lock. Another key then gets one.
 */
GLOBAL int sonde_fence(void)
{
	const int no_such_key = -2;
	u32 key = bpf_get_smp_processor_id();

	for (int tries = 0; tries < FENCE_TRIES && (int)bpf_map_delete_elem(&sonde_fences, &key) != no_such_key; tries++)
		key += 1 << 16;
	return bpf_map_delete_elem(&sonde_fences, &key);
}

#define FENCE() ((void)sonde_fence())
