/*
 * A thread's isolate records where V8's code has last called native code. That leads to the innermost of
 * V8's frames if the walk has not come to them, as before a snapshot.
 */
#pragma once

#include "heap.h"

#include ARCH_HEADER(frames.h)

#define MODULE_WORDS 16
#define MAX_ISOLATE_SLOTS 128
#define MAX_STACK_BYTES (1ULL << 30)

INLINE bool is_entry_marker(struct v8_walk *p, u64 marker)
{
	return marker == p->build.entry_frame || marker == p->build.construct_entry_frame;
}

/* Goes to the inner of an exit frame and the caller of a fast call, which makes none. Returns false if there is neither. */
INLINE bool go_to_exit(struct v8_walk *p, u64 exit_fp, u64 fast_fp, u64 fast_pc)
{
	bool fast = fast_fp - 1 < exit_fp - 1;

	p->fp = fast ? fast_fp : exit_fp;
	p->pc = fast ? fast_pc : 0;
	return p->fp;
}

INLINE u64 innermost_entry(struct v8_walk *p, u64 isolate)
{
	return user_word(isolate + p->build.isolate_handler) - ENTRY_HANDLER(p->build.entry_saves_fast_call);
}

/* Returns a word of a block that leads to an entry frame on this stack, and so is the isolate, or 0. */
GLOBAL u64 search_slots(u32 slot, u64 block)
{
	V8_WALK(slot, 0);

#pragma nounroll
	for (u32 i = 0; i < MAX_ISOLATE_SLOTS && i < READ_ONCE(p->build.isolate_slot_count); i++) {
		u64 isolate = user_word(block + p->build.isolate_slots + 8 * i), entry_fp = isolate ? innermost_entry(p, isolate) : 0;

		if (entry_fp - w->sp < MAX_STACK_BYTES && is_entry_marker(p, user_word(entry_fp + FRAME_MARKER)))
			return isolate;
	}
	return 0;
}

/* Returns 0 if the thread is not in JavaScript. V8's file is one of the first modules, as it is loaded at the start. */
INLINE u64 find_isolate(u32 slot, struct walk *w, struct v8_walk *p)
{
	if (!p->build.in_module)
		return search_slots(slot, w->step.thread_pointer);

	u64 modules = thread_modules(w->step.thread_pointer), isolate = 0;

#pragma nounroll
	for (int i = 1; i <= MODULE_WORDS && !isolate; i++) {
		u64 block = user_word(modules + 8 * i);

		isolate = block ? search_slots(slot, block) : 0;
	}
	return isolate;
}

GLOBAL int start_at_exit(u32 slot)
{
	V8_WALK(slot, LIST_BROKEN);
	const struct build *b = &p->build;
	u64 isolate = find_isolate(slot, w, p);

	if (!isolate)
		return LIST_EMPTY;

	u64 entry_fp = innermost_entry(p, isolate);

	go_to_exit(p, user_word(isolate + b->isolate_exit_fp), user_word(isolate + b->isolate_fast_fp), user_word(isolate + b->isolate_fast_pc));
	p->stage = TAKE_FRAME;
	p->exact = false;
	p->innermost = p->fp - w->sp >= entry_fp - w->sp;
	/* Some calls leave no record, and then only the frame pointers lead back. */
	if (p->innermost) {
		p->fp = w->fp;
		p->pc = 0;
		p->entry_fp = entry_fp;
	}
	return LIST_MORE;
}
