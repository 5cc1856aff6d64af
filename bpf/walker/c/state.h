/* The walker's maps, and the state of one walk. */
#pragma once

#include "scratch.h"
#include "shared.h"

#include ARCH_HEADER(registers.h)

const volatile struct settings walker_settings SEC(".rodata.walker");
#define settings walker_settings

volatile struct exchange walker_exchange SEC(".data.walker");
#define exchange walker_exchange

#define RECENT_MAPPINGS 8
#define MAX_DOUBTS 8
#define MAX_RUNTIME_STACKS 2
#define HASHED_BYTES 256
#define TEMPORARY_WORDS 512

struct mapping {
	u64 start, size;
	u64 bias; /* an address less this is an offset in the file */
	u64 file; /* its key, or 0 */
	u64 salt; /* added to an offset, names code: the key, or the address space's own */
	u64 executable;
};

struct range {
	u64 from, to;
};

/* The next five are the walk's dealings with runtimes, which runtime.h describes. */
enum step_request { LIST_FRAMES, LEAVE_FRAME, DESCRIBE_STACKS };

struct step_call {
	u32 runtime;
	enum step_request request;
	u32 rule;       /* with LEAVE_FRAME */
	u32 waiting;    /* for a step that is a program of its own, which knows its walk by the task and the context */
	u64 file, bias; /* of the runtime's file, with LIST_FRAMES */
	u64 owner;      /* the runtime whose file that is */
	u64 thread_pointer;
	u64 context;
};

/* Each walk starts this afresh. */
struct runtime_progress {
	u16 asked, broken;  /* the runtimes that were to list their frames, and those that failed */
	u16 partial;        /* those that are to be asked again */
	u16 compilers;      /* the runtimes that may own generated code in this process */
	u16 misplaced;      /* the runtimes with more or fewer groups than native frames to run them */
	u16 finished;       /* those whose native frames have no more to place or to count */
	u16 listed, placed; /* numbers of entries */
	u8 compiler;        /* the one that does, once it has been sought */
	u8 placing;         /* the runtime whose entries may come next */
	u8 steps;           /* that have been called */
	bool in_segment, repeated, reentered;
	bool urgent; /* whether user space is to be woken for the stack */
};

/* A runtime's part of the listed entries. */
struct frame_list {
	u16 first, next, end;
	u16 frames, groups;
	u16 loops;   /* the native frames that have been passed, of those that run a group */
	s16 due;     /* how many groups may be placed now */
	u16 segment; /* the last one that was begun */
	u16 idle;    /* how many entries the first group has, if it may be idle */
	u16 doubts;  /* the other flags of its groups */
	struct range code, callers;
	u64 code_rule;
};

struct described_stacks {
	struct range stacks[MAX_RUNTIME_STACKS];
	struct range data; /* further memory that the runtime needs in a snapshot */
};

enum snapshot_state { NO_SNAPSHOT, SNAPSHOT_STARTED, SNAPSHOT_REFUSED };

#define LAST_RULES 64

struct last_rule {
	u64 code, rule;
};

/* It lives in a map, so that any function can be a GLOBAL one that takes the slot's index. */
struct walk {
	struct scratch_claim claim;
	u64 task, task_flags, utask, mm;
	u64 pc, sp, fp;
	u64 lr; /* the link register, where there is one; it is the frame's only while exact is set */
	u64 hash, first_hash;
	u64 address_mask; /* all ones if the identity covers addresses */
	u64 trampoline, returns;
	u64 matcher; /* the start of the last compiled pattern that the walk has met, or 0 */
	u32 exact; /* 0 if pc is a return address */
	/* The most frames; the N of ustack(N) or 0; and how far groups are followed, past that N. */
	u32 limit, cut, reach;
	enum outcome outcome;
	bool generated; /* whether the walk has met code with no file */
	bool exactly;   /* whether the identity must not be provisional */
	struct runtime_progress runtimes;
	struct registers registers;

	/* Mappings outlast the walk while the address space and its count of changes stay the same. */
	u32 changes;
	u64 space;
	u64 found;
	struct mapping mapping, saved_mapping;
	struct mapping recent[RECENT_MAPPINGS];
	u64 node[32];
	struct last_rule last_rules[LAST_RULES];

	struct step_call step;
	u64 rule, resume_fp;
	struct frame_list lists[MAX_RUNTIMES];
	struct range interpreter_frame; /* the native one that the walk has just left */

	enum snapshot_state snapshot;
	u32 unasked; /* the runtimes that have yet to add to the snapshot */
	struct described_stacks described;
	u64 copy_from, copy_to, copied, copy_limit, interrupted_sp;
	u64 snapshots;
	u64 framed, doubts, doubtful[MAX_DOUBTS];
	struct registers_header start;
	struct pending_return pending[MAX_RETURNS];

	u64 temporary[TEMPORARY_WORDS];
	u64 hashed[HASHED_BYTES / sizeof(u64)];

	u64 window_start, window_size;
	union {
		struct memory_header memory;
		struct runtime_header record;
	};
	union {
		u8 window[MIN_PAGE_SIZE + sizeof(u64)];
		u64 addresses[MAX_DEPTH];
	};

	struct stack_header header;
	struct frame frames[MAX_DEPTH];

	struct memory_header listed_header;
	struct frame listed[MAX_DEPTH];
};

/* State that is too large for the BPF stack, and that nothing needs once its search or its step has ended. */
#define TEMPORARY(type, w)                                                             \
	({                                                                             \
		_Static_assert(sizeof(type) <= sizeof((w)->temporary), "too large");   \
		(type *)(w)->temporary;                                                \
	})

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
	__uint(max_entries, COUNTERS + MAX_RUNTIMES * RUNTIME_COUNTERS);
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

INLINE void count(u32 index)
{
	u64 *counter = element(&sonde_outcomes, index);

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

INLINE u64 thread_pointer(struct walk *w)
{
	return MEMBER(w->task, task_thread_pointer);
}

INLINE bool holds(struct range range, u64 address)
{
	return address - range.from < range.to - range.from;
}

/* The name is what the frame adds to the stack's identity. */
INLINE void append_frame(struct walk *w, struct frame frame, u64 name)
{
	u64 depth = w->header.depth;

	OPAQUE(depth);
	w->frames[depth % MAX_DEPTH] = frame;
	w->header.depth = depth + 1;
	w->hash = mix(w->hash, name);
}
