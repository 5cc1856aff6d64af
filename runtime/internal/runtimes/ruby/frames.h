/* Reading the VM's stack. Control frames and values are each copied many at a time. */
#pragma once

#include "objects.h"

#define FRAME_KIND 0x7fff0001
#define FRAME_TOP 0x44440001
#define FRAME_CFUNC 0x55550001
#define FRAME_IFUNC 0x66660001
#define FRAME_RESCUE 0x78880001
#define FRAME_DUMMY 0x79990001
#define FRAME_FINISH 0x20
#define ENVIRONMENT_LOCAL 0x2
#define POINTER_TAGS 3ULL
#define SVAR_ENTRY 8
#define MAX_NESTED_BLOCKS 32

/* Copies the control frames from an address outwards. */
GLOBAL int fill_batch(u32 slot, u64 address)
{
	RUBY_WALK(slot, false);
	u64 size = r->stack_end - address, most = BATCH_FRAMES * r->build.frame_size;

	if (size > most)
		size = most;
	OPAQUE(size);
	r->batch = (struct range){};
	if (size > sizeof(r->frames) || bpf_probe_read_user(r->frames, size, (void *)address))
		return false;
	r->batch = (struct range){address, address + size};
	return true;
}

INLINE struct control_frame *frame_at(u32 slot, struct ruby_walk *r, u64 address)
{
	if (!holds(r->batch, address) && !fill_batch(slot, address))
		return NULL;
	return WITHIN(struct control_frame, r->frames, address - r->batch.from);
}

/* YJIT leaves that of a C function unset. */
INLINE u64 jit_return_of(struct ruby_walk *r, struct control_frame *frame)
{
	return frame->iseq ? frame->last[r->build.frame_size == MAX_FRAME_SIZE] : 0;
}

/* Copies the values below a frame's environment, which are those of its callers. */
GLOBAL int fill_values(u32 slot, u64 ep)
{
	RUBY_WALK(slot, false);
	u64 end = ep + sizeof(u64), size = end - r->stack_start;

	if (size > sizeof(r->values))
		size = sizeof(r->values);
	OPAQUE(size);
	r->window = (struct range){};
	if (size > sizeof(r->values) || bpf_probe_read_user(r->values, size, (void *)end - size))
		return false;
	r->window = (struct range){end - size + __builtin_offsetof(struct environment, flags), end};
	return true;
}

/* For one that has not been copied. One that a Proc has captured is on the heap. */
GLOBAL int fetch_environment(u32 slot, u64 ep)
{
	RUBY_WALK(slot, false);

	return READ_USER(r->environment, ep - __builtin_offsetof(struct environment, flags));
}

/* The result lasts until the next call. */
INLINE struct environment *environment_at(u32 slot, struct ruby_walk *r, u64 ep)
{
	if (holds(r->window, ep))
		return WITHIN(struct environment, r->values, ep - r->window.from);
	return fetch_environment(slot, ep) ? &r->environment : NULL;
}

/* Adds to a key the entries of the environments from a block's outer one to its method's own. */
GLOBAL u64 add_outer_entries(u32 slot, u64 key, u64 ep)
{
	RUBY_WALK(slot, 0);

#pragma nounroll
	for (int i = 0; i < MAX_NESTED_BLOCKS; i++) {
		struct environment *environment = environment_at(slot, r, ep & ~POINTER_TAGS);

		if (!environment)
			break;
		key = mix(key, environment->entry);
		if (environment->flags & ENVIRONMENT_LOCAL)
			break;
		ep = environment->previous;
	}
	return key;
}

/*
 * Notes a frame's flags, and returns its key or 0. That covers all that its name and line come from:
 * the code, the place, and the method entries of the environments up to the method's own.
 */
INLINE u64 key_of(u32 slot, struct ruby_walk *r, struct control_frame *frame)
{
	if (!holds(r->window, frame->ep) && holds((struct range){r->stack_start, r->stack_end}, frame->ep))
		fill_values(slot, frame->ep);

	struct environment *environment = environment_at(slot, r, frame->ep);

	if (!environment)
		return 0;

	u64 key = mix(mix(mix(r->era, frame->iseq), frame->pc), environment->entry);

	r->flags = environment->flags;
	return environment->flags & ENVIRONMENT_LOCAL ? key : add_outer_entries(slot, key, environment->previous);
}

/* Returns that of the frame or of the method around it, or 0. A frame's special variables take its place, and lead to it. */
GLOBAL u64 find_method_entry(u32 slot)
{
	RUBY_WALK(slot, 0);
	struct environment environment = {.previous = r->frame.ep};

#pragma nounroll
	for (int i = 0; i <= MAX_NESTED_BLOCKS && !(environment.flags & ENVIRONMENT_LOCAL); i++) {
		if (!READ_USER(environment, (environment.previous & ~POINTER_TAGS) - __builtin_offsetof(struct environment, flags)))
			return 0;
		if (environment.entry && (user_word(environment.entry) & IMEMO_MASK) == IMEMO_MENT)
			return environment.entry;
	}
	if (!environment.entry || (user_word(environment.entry) & IMEMO_MASK) != IMEMO_SVAR)
		return 0;

	u64 entry = user_word(environment.entry + SVAR_ENTRY);

	return (user_word(entry) & IMEMO_MASK) == IMEMO_MENT ? entry : 0;
}
