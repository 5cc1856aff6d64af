/*
 * Ruby's step, which lists the frames of the fiber that a thread runs.
 *
 * A thread-local variable leads to the fiber's execution context, which has an array of control frames. Each native
 * call of vm_exec runs those up to one with the flag FINISH, so they make a group. The frame of a C function is in
 * the group of the code that calls it. Those that no Ruby code has called, as in an enumerator's fiber, join the outermost.
 *
 * As in the backtraces of 3.4, the frame of a rescue or ensure clause only gives its line to the frame that it belongs to.
 *
 * The address of an object in use is reused only after the collector has next gone from marking to sweeping.
 * So between such moments, an era, addresses are enough to recall a frame's name and line.
 */
#include "context.h"
#include "identity.h"

#include ARCH_HEADER(yjit.h)

#define MAX_OUTERMOST_FUNCTIONS 32
/* Up to every other control frame is left out. */
#define MAX_CONTROL_FRAMES (2 * MAX_DEPTH)

/* Dummies stand for a file that is being compiled, or a call that has failed. An extension starts under a top frame with no pc. */
INLINE bool runs_method(struct ruby_walk *r, struct control_frame *frame)
{
	u64 kind = r->flags & FRAME_KIND;

	return kind != FRAME_IFUNC && kind != FRAME_DUMMY && (kind != FRAME_TOP || frame->pc);
}

/* Returns whether any of the next frames is of Ruby code. */
GLOBAL int ruby_code_follows(u32 slot)
{
	RUBY_WALK(slot, false);
	u64 address = r->cursor;

#pragma nounroll
	for (int i = 0; i < MAX_OUTERMOST_FUNCTIONS && address < r->stack_end; i++, address += r->build.frame_size) {
		struct control_frame *frame = frame_at(slot, r, address);

		if (!frame || (frame->iseq && frame->pc))
			return true;
	}
	return address < r->stack_end;
}

INLINE enum listing add_to_group(u32 slot, struct walk *w, struct ruby_walk *r)
{
	u32 line = r->in_handler ? r->handler_line : r->line;

	r->in_handler = (r->flags & FRAME_KIND) == FRAME_RESCUE;
	r->handler_line = line;
	if (r->in_handler)
		return LIST_MORE;

	enum listing listing = list_in_group(w, r->code, line);

	r->in_group = !(r->flags & FRAME_FINISH) || !ruby_code_follows(slot);
	return listing == LIST_MORE && !r->in_group ? end_group(w) : listing;
}

INLINE enum listing take_frame(u32 slot, struct walk *w, struct ruby_walk *r)
{
	struct control_frame *frame = frame_at(slot, r, r->cursor);
	u64 key = frame ? key_of(slot, r, frame) : 0;

	if (!frame || !key)
		return LIST_BROKEN;
	r->cursor += r->build.frame_size;
	r->jit_returns |= jit_return_of(r, frame);
	if (!runs_method(r, frame))
		return LIST_MORE;
	return name_frame(slot, r, frame, key) ? add_to_group(slot, w, r) : LIST_BROKEN;
}

GLOBAL int take_batch(u32 slot)
{
	RUBY_WALK(slot, LIST_BROKEN);

#pragma nounroll
	for (int i = 0; i < BATCH_FRAMES; i++) {
		if (r->cursor >= r->stack_end)
			return !r->in_group || end_group(w) == LIST_MORE ? LIST_WHOLE : LIST_BROKEN;

		enum listing listing = take_frame(slot, w, r);

		if (listing != LIST_MORE)
			return listing;
	}
	return LIST_MORE;
}

STEP(slot)
{
	RUBY_WALK(slot, 0);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	r->build = *build;
	r->window = (struct range){};
	r->in_handler = r->in_group = false;
	r->batch = (struct range){};
	r->jit_returns = 0;

	enum listing listing = enter_context(slot);

	if (listing != LIST_MORE)
		return end_list(w, listing);
	r->era = find_era(w, r);
	if (stands_in_generated_code(w) && has_unfilled_frame(slot))
		r->innermost = r->cursor += r->build.frame_size;
#pragma nounroll
	for (int i = 0; i <= MAX_CONTROL_FRAMES / BATCH_FRAMES && listing == LIST_MORE; i++)
		listing = take_batch(slot);
	if (r->jit_returns || stands_in_generated_code(w))
		list_yjit(slot);
	return end_list(w, listing);
}
