/*
 * Ruby's step, which lists the frames of the fiber that a thread runs.
 *
 * A thread-local variable leads to the fiber's execution context, which has an array of control frames. Each native
 * call of vm_exec runs those up to one with the flag FINISH, so they make a group. The frame of a C function is in
 * the group of the code that calls it. Those that no Ruby code has called, as in an enumerator's fiber, join the outermost.
 *
 * As in the backtraces of 3.4, the frame of a rescue or ensure clause only gives its line to the frame that it belongs to.
 *
 * An object's address is reused only after the collector has started, or has gone from marking to sweeping.
 * So between such moments, an era, addresses are enough to recall a frame's name and line.
 */
#include "context.h"
#include "identity.h"

#include ARCH_HEADER(yjit.h)

#define MAX_OUTERMOST_FUNCTIONS 32
/* Up to every other control frame is left out. */
#define MAX_CONTROL_FRAMES (2 * MAX_DEPTH)
/* YJIT reserves one region, which by default is no larger. */
#define YJIT_REACH (256ULL << 20)

/* Notes the jit_return of each frame in the batch. Returns whether one without has followed. YJIT leaves that of a C function unset. */
GLOBAL int search_jit_returns(u32 slot)
{
	RUBY_WALK(slot, true);
	u64 at = 0;

#pragma nounroll
	for (int i = 0; i < BATCH_FRAMES && r->batch.from + at < r->batch.to; i++, at += r->build.frame_size) {
		struct control_frame *frame = WITHIN(struct control_frame, r->frames, at);
		u64 *last = WITHIN(u64, r->frames, at + r->build.frame_size - sizeof(u64));

		if (frame && last && frame->iseq && *last)
			r->jit_return = *last;
		else if (r->jit_return)
			return true;
	}
	return false;
}

/*
 * A frame that YJIT's code has entered has an address in that code, and so has the one that it has just left.
 * In the outermost of a run of such frames, it is that of the code that returns to C.
 */
GLOBAL int find_jit_return(u32 slot, u32 in_generated_code)
{
	RUBY_WALK(slot, 0);

	r->jit_return = 0;
	r->batch = (struct range){r->innermost, r->innermost};
#pragma nounroll
	for (int i = 0; i <= MAX_DEPTH / BATCH_FRAMES; i++)
		if (r->batch.to >= r->stack_end || !fill_batch(slot, r->batch.to) || search_jit_returns(slot))
			break;
	if (!r->jit_return && in_generated_code)
		r->jit_return = user_word(r->innermost - sizeof(u64));
	return 0;
}

GLOBAL int list_yjit(u32 slot)
{
	RUBY_WALK(slot, LIST_BROKEN);
	bool in_generated_code = w->pc - w->mapping.start < w->mapping.size && !w->mapping.file;

	if (has_unfilled_frame(slot, in_generated_code))
		r->innermost = r->cursor += r->build.frame_size;
	find_jit_return(slot, in_generated_code);
	if (!r->jit_return || keeps_frame_pointers(r->jit_return))
		return LIST_MORE;

	struct range code = {r->jit_return - YJIT_REACH, r->jit_return + YJIT_REACH};
	u64 bytes = in_generated_code && holds(code, w->pc) ? measure_yjit_frame(slot) : 0;

	if (list_code_rule(w, code, YJIT_FRAME_BYTES, 0, false) != LIST_MORE)
		return LIST_BROKEN;
	if (!bytes || bytes == YJIT_FRAME_BYTES)
		return LIST_MORE;
	begin_segment(w, (struct range){w->sp, w->sp + 1});
	return end_segment(w, user_word(w->sp + bytes - sizeof(u64)), w->sp + bytes, w->fp);
}

/* Dummies stand for a file that is being compiled, or a call that has failed. An extension starts under a top frame with no pc. */
INLINE bool runs_method(struct ruby_walk *r)
{
	u64 kind = r->flags & FRAME_KIND;

	return kind != FRAME_IFUNC && kind != FRAME_DUMMY && (kind != FRAME_TOP || r->frame.pc);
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

/* Moves past one control frame. */
GLOBAL int take_frame(u32 slot)
{
	RUBY_WALK(slot, LIST_BROKEN);

	if (r->cursor >= r->stack_end)
		return !r->in_group || end_group(w) == LIST_MORE ? LIST_WHOLE : LIST_BROKEN;
	if (!read_frame(slot, r))
		return LIST_BROKEN;
	if (!runs_method(r))
		return LIST_MORE;
	return name_frame(slot, r) ? add_to_group(slot, w, r) : LIST_BROKEN;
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

	enum listing listing = enter_context(slot);

	if (listing != LIST_MORE)
		return end_list(w, listing);
	r->era = find_era(w, r);
	listing = list_yjit(slot);
#pragma nounroll
	for (int i = 0; i < MAX_CONTROL_FRAMES && listing == LIST_MORE; i++)
		listing = take_frame(slot);
	return end_list(w, listing);
}
