/* The walker's maps, and the state of one walk. */
#pragma once

#include "scratch.h"
#include "shared.h"

const volatile struct settings walker_settings SEC(".rodata.walker");
#define settings walker_settings

volatile struct exchange walker_exchange SEC(".data.walker");
#define exchange walker_exchange

#define RECENT_MAPPINGS 8
#define MAX_DOUBTS 8

struct mapping {
	u64 start, size;
	u64 bias; /* an address less this is an offset in the file */
	u64 file; /* its key, or 0 */
	u64 salt; /* added to an offset, names code: the key, or the address space's own */
	u64 executable;
};

/* Where a walk stands in the chain of Python frames: see python.h. */
enum python_phase { PYTHON_UNSEEN, PYTHON_BETWEEN, PYTHON_WAITING, PYTHON_DUE, PYTHON_DONE, PYTHON_BROKEN };

struct python_text {
	u64 address, size, width;
};

struct python_walk {
	struct python_build build;
	enum python_phase phase;
	s32 first_traceable;
	u64 interpreters, next_interpreter, cursor, self;
	u64 frame, cframe, anchor, next_group;
	u64 code_type, last_code, code, last_file, last_file_hash, text_at;
	struct python_text texts[4];
	u8 object[256 + sizeof(u64)];
	u8 text[256];
};

/* See framed_amd64.h. */
struct sign_search {
	u64 at, first, opened, pushed;
	u32 bytes;
	u8 code[512];
};

/* It lives in a map, so that every step can be a GLOBAL function that takes the slot's index. */
struct walk {
	struct scratch_claim claim;
	u64 task, task_flags, utask, mm;
	u64 pc, sp, bp;
	u64 hash;
	u64 address_mask; /* all ones if the identity covers addresses */
	u64 trampoline, returns;
	u32 exact; /* 0 if pc is a return address */
	u32 limit;
	bool generated; /* whether the walk has met code with no file */
	bool exactly;   /* whether the identity must not be provisional */

	/* Mappings outlast the walk while the address space and its count of changes stay the same. */
	u32 changes;
	u64 space;
	u64 found;
	struct mapping mapping, last_mapping;
	struct mapping recent[RECENT_MAPPINGS];
	u64 node[32];

	u64 copy_from, copy_to, copied, copy_limit, interrupted_sp;
	u64 snapshots;
	u64 system_g, user_g; /* see go_amd64.h */
	struct registers_header start;
	struct pending_return pending[MAX_RETURNS];

	struct python_walk python;
	struct sign_search signs;
	u64 framed, doubts, doubtful[MAX_DOUBTS];

	u64 window_start, window_size;
	union {
		struct memory_header memory;
		struct text_header text;
	};
	union {
		u8 window[PAGE_SIZE + sizeof(u64)];
		u64 addresses[MAX_DEPTH];
	};

	struct stack_header header;
	struct frame frames[MAX_DEPTH];
};

#define ARRAY(name, value, entries)               \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(max_entries, entries);     \
		__uint(key_size, sizeof(u32));    \
		__uint(value_size, sizeof(value)); \
	} name SEC(".maps")

/* User space sizes these two. */
ARRAY(sonde_walks, struct walk, 0);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} sonde_stacks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, COUNTERS);
	__type(key, u32);
	__type(value, u64);
} sonde_outcomes SEC(".maps");

INLINE void *element(void *array, u32 index)
{
	return bpf_map_lookup_elem(array, &index);
}

/* Declares w. The slot is always there, but the verifier needs the test. */
#define WALK(slot, otherwise)                         \
	struct walk *w = element(&sonde_walks, slot); \
	if (!w)                                       \
	return otherwise

INLINE void count(enum outcome outcome)
{
	u64 *counter = element(&sonde_outcomes, outcome);

	if (counter)
		ATOMIC_ADD(*counter, 1);
}

GLOBAL int acquire_walk(void)
{
	return scratch_acquire(&sonde_walks);
}

INLINE u64 release_walk(struct walk *w, u64 identity)
{
	scratch_release(&w->claim);
	return identity;
}

INLINE u64 no_scratch(void)
{
	count(NO_SCRATCH);
	return NO_SCRATCH;
}

/* One round of the hash: a bijection of the state for each word, so order matters. */
INLINE u64 mix(u64 state, u64 word)
{
	state = (state ^ word) * 0x9e3779b97f4a7c15ULL;
	return state ^ state >> 29;
}

/* A read that fails gives zero. */
INLINE u64 kernel_word(u64 address)
{
	u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

INLINE u64 user_word(u64 address)
{
	u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

#define MEMBER(object, name) kernel_word((object) + settings.at.name)
