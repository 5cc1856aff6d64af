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
 */
GLOBAL int sonde_fence(void)
{
	u32 cpu = bpf_get_smp_processor_id();

	bpf_map_delete_elem(&sonde_fences, &cpu);
	return bpf_map_delete_elem(&sonde_fences, &cpu);
}

#define FENCE() ((void)sonde_fence())
