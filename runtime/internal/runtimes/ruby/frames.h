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

/* One that a Proc has captured is on the heap. */
INLINE bool read_environment(struct ruby_walk *r, u64 ep, struct environment *into)
{
	struct environment *copied = holds(r->window, ep) ? WITHIN(struct environment, r->values, ep - r->window.from) : NULL;

	if (!copied)
		return READ_USER(*into, ep - __builtin_offsetof(struct environment, flags));
	*into = *copied;
	return true;
}

/* Adds the entry of an environment to the key. Returns the one around it, or 0. */
GLOBAL u64 add_entry(u32 slot, u64 ep)
{
	RUBY_WALK(slot, 0);
	struct environment environment;

	if (!read_environment(r, ep & ~POINTER_TAGS, &environment))
		return 0;
	r->key = mix(r->key, environment.entry);
	return environment.flags & ENVIRONMENT_LOCAL ? 0 : environment.previous;
}

GLOBAL int add_outer_entries(u32 slot, u64 ep)
{
#pragma nounroll
	for (int i = 0; i < MAX_NESTED_BLOCKS && ep; i++)
		ep = add_entry(slot, ep);
	return 0;
}

/*
 * Moves past one control frame, and notes its flags and its key. That covers all that its name and line come from:
 * the code, the place, and the method entries of the environments up to the method's own.
 */
INLINE bool read_frame(u32 slot, struct ruby_walk *r)
{
	struct control_frame *frame = frame_at(slot, r, r->cursor);
	struct environment environment;

	if (!frame)
		return false;
	r->frame = *frame;
	r->jit_returns |= jit_return_of(r, frame);
	r->cursor += r->build.frame_size;
	if (!holds(r->window, r->frame.ep) && holds((struct range){r->stack_start, r->stack_end}, r->frame.ep))
		fill_values(slot, r->frame.ep);
	if (!read_environment(r, r->frame.ep, &environment))
		return false;
	r->flags = environment.flags;
	r->key = mix(mix(mix(r->era, r->frame.iseq), r->frame.pc), environment.entry);
	if (!(environment.flags & ENVIRONMENT_LOCAL))
		add_outer_entries(slot, environment.previous);
	return true;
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
