/*
 * What a runtime's step includes. A step is one function, which the walk calls with w->step.request:
 *
 *	LIST_FRAMES           An interpreter lists the thread's frames, innermost first, once in a walk: at the
 *	                      first native frame in its code, or before a snapshot. Each has an anchor, an address
 *	                      within the native frame that runs it. Both walkers put it after that frame.
 *	LEAVE_FRAME           The frame's rule is of the kind RULE_RUNTIME. The step moves pc, sp and fp to the caller.
 *	LEAVE_GENERATED_CODE  The pc is in code with no file, in a process that has the runtime. The step adds the
 *	                      frames that are its own and moves past them. Any that it leaves are walked as native code.
 *	DESCRIBE_STACKS       Before a snapshot, a runtime that makes its own stacks fills in w->described and saved_sp.
 *
 * To leave a frame, a step sets w->outcome. If it does not, as when it could not be run, user space finishes the walk.
 *
 * A step sends what names its frames as records of its own, before the stack. Memory of the process may hold anything,
 * so every loop and read needs a bound. The step's functions may nest three deep below it.
 */
#pragma once

#include "rule_kinds.h"
#include "sent.h"
#include "state.h"

/* By the file's key. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__uint(key_size, sizeof(u64));
	__uint(value_size, sizeof(struct runtime_file));
} sonde_runtime_files SEC(".maps");

/* Starts the definition of the step. The program is never loaded: it only keeps the step in the object. */
#define STEP(slot)                                       \
	GLOBAL int step(u32);                            \
	SEC("raw_tracepoint") int keep_step(u32 *unused) \
	{                                                \
		return step(*unused);                    \
	}                                                \
	GLOBAL int step(u32 slot)

/* Returns what user space has found out about the runtime's file, or NULL. */
INLINE const void *runtime_build(struct walk *w)
{
	struct runtime_file *file = bpf_map_lookup_elem(&sonde_runtime_files, &w->step.file);

	return file ? file->build : NULL;
}

INLINE struct frame_list *frame_list(struct walk *w, u64 runtime)
{
	OPAQUE(runtime);
	return &w->lists[runtime % MAX_RUNTIMES];
}

/* Adds a frame to the stack itself. Returns WALKING if there is room for more. */
INLINE enum outcome add_runtime_frame(struct walk *w, struct frame frame)
{
	if (w->header.depth >= w->limit)
		return TOO_DEEP;
	append_frame(w, frame, frame.file + (s32)frame.offset);
	return w->header.depth == w->header.limit ? CUT : WALKING;
}

enum listing { LIST_MORE, LIST_WHOLE, LIST_EMPTY, LIST_BROKEN };

/* Adds a frame to the list, and returns whether more are wanted. */
INLINE enum listing list_frame(struct walk *w, u64 anchor, u64 code, u32 place)
{
	struct frame_list *list = frame_list(w, w->step.runtime);
	u64 index = w->runtimes.listed;

	OPAQUE(index);
	if (index >= MAX_DEPTH)
		return LIST_BROKEN;
	w->listed[index] = (struct frame){anchor, code, place, .runtime = w->step.runtime};
	list->end = w->runtimes.listed = index + 1;
	return list->end - list->next < w->limit ? LIST_MORE : LIST_WHOLE;
}

INLINE void count_for(u32 runtime, enum runtime_counter counter)
{
	count(COUNTERS + runtime * RUNTIME_COUNTERS + counter);
}

/* Ends LIST_FRAMES. Without this call, the stack says that it lacks the interpreter's frames. */
INLINE int end_list(struct walk *w, enum listing listing)
{
	count_for(w->step.runtime, listing == LIST_EMPTY ? EMPTY_LISTS : LISTS);
	if (listing == LIST_WHOLE || listing == LIST_EMPTY)
		w->runtimes.broken &= ~(1 << w->step.runtime);
	else
		count_for(w->step.runtime, BROKEN_LISTS);
	return 0;
}

/* Sends w->record.words and the first bytes of w->window to the runtime's reader. Returns false if the buffer is full. */
INLINE bool send_record(struct walk *w, u64 size)
{
	w->record.kind = RUNTIME_RECORD;
	w->record.runtime = w->step.runtime;
	return !bpf_ringbuf_output(&sonde_stacks, &w->record, sizeof(w->record) + size, BPF_RB_NO_WAKEUP);
}
