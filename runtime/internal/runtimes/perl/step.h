/*
 * Perl's step, which lists what `caller` would, less the blocks of `eval {}`.
 *
 * An interpreter has a chain of stacks, and on each the contexts of subs, formats and evals are chained.
 * A context has the statement that made the call, which is the place in the next frame.
 *
 * Frames fall into groups, one for each native call of the loop, Perl_runops_standard. That returns
 * when there is no next op, so a group ends with a context that returns to none. Two loops have no such
 * context: the main program's, and that of a sort's block, which has a stack to itself.
 *
 * A frame is the identity of some code in a file, and a line.
 */
#include "identity.h"

#include ARCH_HEADER(thread.h)

#define CONTEXTS_AT_ONCE 32

INLINE bool enter_stack(struct perl_walk *p, u64 address)
{
	p->window_count = 0;
	p->group_ended = false;
	return !bpf_probe_read_user(&p->stack, sizeof(p->stack), (void *)address) && p->stack.top_call <= p->stack.capacity;
}

/* One read serves several, as the next lie just below. */
INLINE struct context *read_context(struct perl_walk *p, s64 index)
{
	if ((u64)(index - p->window_first) >= p->window_count) {
		u64 count = index + 1;

		OPAQUE(count);
		if (count > CONTEXT_WINDOW)
			count = CONTEXT_WINDOW;
		p->window_count = count;
		p->window_first = index + 1 - count;
		if (bpf_probe_read_user(p->window, count * sizeof(struct context), (struct context *)p->stack.contexts + p->window_first))
			return 0;
	}

	u64 at = index - p->window_first;

	OPAQUE(at);
	return at < CONTEXT_WINDOW ? &p->window[at] : 0;
}

/* A read that fails leaves no file. */
INLINE void read_statement(struct perl_walk *p, u64 address)
{
	if (address != p->statement_at)
		bpf_probe_read_user(&p->statement, sizeof(p->statement), (void *)address);
	p->statement_at = address;
}

INLINE enum listing leave_stack(struct perl_walk *p)
{
	if (p->stack.previous) {
		p->ends_group = p->stack.type == STACK_SORT && !p->group_ended;
		return enter_stack(p, p->stack.previous) ? LIST_MORE : LIST_BROKEN;
	}
	if (p->stack.type != STACK_MAIN)
		return LIST_BROKEN;

	/* The main program is one block. It does not run under BEGIN or END, nor in another thread. */
	struct context *first = p->stack.top < 0 ? 0 : read_context(p, 0);

	if (!first || CONTEXT_TYPE(first->flags) != CONTEXT_BLOCK)
		return LIST_WHOLE;
	p->stack.top = -1;
	p->kind = CODE_MAIN;
	p->ends_group = true;
	read_statement(p, p->place);
	return LIST_MORE;
}

INLINE enum listing take_context(u32 slot, struct perl_walk *p)
{
	struct context *context = read_context(p, p->stack.top_call);

	if (!context || context->previous_call >= p->stack.top_call)
		return LIST_BROKEN;

	u8 type = CONTEXT_TYPE(context->flags);
	u64 place = p->place;

	p->stack.top_call = context->previous_call;
	if (type != CONTEXT_SUB && type != CONTEXT_FORMAT && type != CONTEXT_EVAL)
		return LIST_BROKEN;
	if (type == CONTEXT_EVAL && context->flags & EVAL_IS_BLOCK)
		return LIST_MORE;
	p->group_ended = p->ends_group = !context->return_op;
	if (type == CONTEXT_SUB && context->flags & SUB_IS_FAKE)
		return LIST_MORE;
	p->place = context->caller_statement;
	if (type == CONTEXT_EVAL) {
		p->kind = context->required ? CODE_REQUIRE : CODE_EVAL;
		read_statement(p, place);
		return LIST_MORE;
	}
	/* A context that is being made or taken down has no sub, or an earlier call's, or one that does not count it. */
	if (!context->sub)
		return LIST_MORE;
	if (context->sub != p->sub_at && !read_sub(slot, context->sub))
		return p->innermost ? LIST_MORE : LIST_BROKEN;
	if (p->innermost && type == CONTEXT_SUB && p->sub.depth <= context->previous_depth)
		return LIST_MORE;
	p->kind = CODE_SUB;
	/* Until its first statement, a sub is at its caller's. */
	read_statement(p, place == p->place && p->sub.depth <= 1 ? 0 : place);
	return LIST_MORE;
}

/* Moves on by a context or a stack. Sets p->kind if that gives a frame, and p->ends_group. */
GLOBAL int find_frame(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);

	p->kind = CODE_NONE;
	p->ends_group = false;

	enum listing listing = p->stack.top_call < 0 ? leave_stack(p) : take_context(slot, p);

	p->innermost = false;
	if (p->kind != CODE_NONE)
		recall_frame(w, p);
	return listing;
}

GLOBAL int list_found(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	enum listing listing = p->kind == CODE_NONE ? LIST_MORE : list_in_group(w, p->code, p->statement.line);

	return listing == LIST_MORE && p->ends_group ? end_group(w) : listing;
}

GLOBAL int take_frames(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	enum listing listing = LIST_MORE;

#pragma nounroll
	for (int i = 0; i < CONTEXTS_AT_ONCE && listing == LIST_MORE; i++) {
		listing = find_frame(slot);
		if (listing != LIST_MORE)
			break;
		if (!p->code && p->kind != CODE_NONE)
			identify_frame(slot);
		listing = list_found(slot);
	}
	return listing;
}

/* Returns what the build's offsets start from, or 0 in a thread that is not Perl's. */
INLINE u64 find_interpreter(struct walk *w, struct perl_walk *p)
{
	const struct build *b = &p->build;

	if (!b->thread_key)
		return p->thread = b->interpreter ? user_word(w->step.bias + b->interpreter) : w->step.bias;
	/* A new thread may be given the memory of an old one, and counts from the same numbers. */
	p->thread = thread_id(w->step.thread_pointer);
	return thread_specific(w->step.thread_pointer, user_word(w->step.bias + b->thread_key));
}

STEP(slot)
{
	WALK(slot, 0);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	p->build = *build;

	u64 interpreter = find_interpreter(w, p);
	u64 members[3];

	if (!interpreter || bpf_probe_read_user(members, sizeof(members), (void *)interpreter + build->statement))
		return end_list(w, LIST_EMPTY);

	u64 stack = build->stack == build->statement + 2 * sizeof(u64) ? members[2] : user_word(interpreter + build->stack);

	if (!stack)
		return end_list(w, LIST_EMPTY);
	p->place = members[0];
	p->sub_at = 0;
	p->statement_at = -1;
	p->innermost = true;

	enum listing listing = enter_stack(p, stack) ? LIST_MORE : LIST_BROKEN;

	/* Stacks and the blocks of evals are no frames. */
#pragma nounroll
	for (int i = 0; i <= 3 * MAX_DEPTH / CONTEXTS_AT_ONCE && listing == LIST_MORE; i++)
		listing = take_frames(slot);
	return end_list(w, listing);
}
