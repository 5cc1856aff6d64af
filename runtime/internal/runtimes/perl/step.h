/*
 * Perl's step, which lists what `caller` would, less the blocks of `eval {}`.
 *
 * An interpreter has a chain of stacks, and on each the contexts of subs, formats and evals are chained.
 * A context has the statement that made the call, which is the place in the next frame.
 *
 * Frames fall into groups, one for each native call of the loop, Perl_runops_standard. That returns when there is
 * no next op, so a group ends with a context that returns to none, or with the block of a sort, a defer or
 * the main program. A die pops contexts while their loops are still there, and may call subs as it does.
 *
 * A frame is the identity of some code in a file, and a line.
 */
#include "calls.h"
#include "identity.h"

#define CONTEXTS_AT_ONCE 16
#define CONTEXTS_PER_FRAME 4
#define UNWINDING_STACKS (1 << STACK_MAGIC | 1 << STACK_DESTROY | 1 << STACK_WARNING)

INLINE bool enter_stack(struct perl_walk *p, u64 address)
{
	p->window_count = 0;
	if (bpf_probe_read_user(&p->stack, sizeof(p->stack), (void *)address))
		return false;
	p->next = p->stack.top > p->stack.top_call ? p->stack.top : p->stack.top_call;
	return p->next <= p->stack.capacity;
}

/* One read serves several, as the next lie just below. */
INLINE struct context *read_context(struct perl_walk *p)
{
	if ((u64)(p->next - p->window_first) >= p->window_count) {
		u64 count = p->next + 1;

		OPAQUE(count);
		if (count > CONTEXT_WINDOW)
			count = CONTEXT_WINDOW;
		p->window_count = count;
		p->window_first = p->next + 1 - count;
		if (bpf_probe_read_user(p->window, count * sizeof(struct context), (struct context *)p->stack.contexts + p->window_first))
			p->window_count = 0;
	}
	return context_in_window(p);
}

/* A read that fails leaves no file. */
INLINE void read_statement(struct perl_walk *p, u64 address)
{
	bpf_probe_read_user(&p->statement, sizeof(p->statement), (void *)address);
}

INLINE enum listing leave_stack(struct perl_walk *p)
{
	p->innermost = false;
	if (p->stack.previous)
		return enter_stack(p, p->stack.previous) ? LIST_MORE : LIST_BROKEN;
	return p->stack.type == STACK_MAIN ? LIST_WHOLE : LIST_BROKEN;
}

/* For a context that is no call. The main program's does not exist under BEGIN or END, nor in another thread. */
INLINE void take_block(struct perl_walk *p, u8 type)
{
	p->ends_group = BLOCKS_WITH_LOOPS >> type & 1;
	if (type == CONTEXT_DEFER)
		p->group_flags |= GROUP_DOUBTFUL;
	if (p->ends_group && p->next + 1 == p->stack.top)
		p->group_flags |= GROUP_MAY_BE_IDLE;
	if (type == CONTEXT_BLOCK && p->next < 0 && !p->stack.previous) {
		p->kind = CODE_MAIN;
		p->ends_group = true;
		read_statement(p, p->place);
	}
}

INLINE enum listing take_context(u32 slot, struct perl_walk *p)
{
	struct context *context = read_context(p);

	if (!context)
		return LIST_BROKEN;

	u8 type = CONTEXT_TYPE(context->flags);
	u64 place = p->place;
	bool innermost = p->innermost;

	p->innermost = false;
	if (p->next-- != p->stack.top_call) {
		take_block(p, type);
		return LIST_MORE;
	}
	if (context->previous_call > p->next || (type != CONTEXT_SUB && type != CONTEXT_FORMAT && type != CONTEXT_EVAL))
		return LIST_BROKEN;
	p->stack.top_call = context->previous_call;
	if (type == CONTEXT_EVAL && context->flags & EVAL_IS_BLOCK)
		return LIST_MORE;
	p->ends_group = !context->return_op;
	/* C may call a sub many times in one context, which stays between the calls. */
	if (p->ends_group && (innermost || (type == CONTEXT_SUB && context->flags & SUB_IS_REPEATED && p->next + 1 == p->stack.top)))
		p->group_flags |= GROUP_MAY_BE_IDLE;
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
	if (!read_sub(slot, context->sub))
		return innermost ? LIST_MORE : LIST_BROKEN;
	if (innermost && type == CONTEXT_SUB && p->sub.depth <= context->previous_depth)
		return LIST_MORE;
	p->kind = CODE_SUB;
	if (place != p->place)
		p->call_key = call_key(p, context->sub, place);
	/* Until its first statement, a sub is at its caller's. */
	read_statement(p, place == p->place && p->sub.depth <= 1 ? 0 : place);
	return LIST_MORE;
}

/*
 * The last op of a block with a loop has no next one either, so a call there ends no group. That looks like a
 * callback from a C function in that place, which is far rarer.
 */
GLOBAL int join_tail_call(u32 slot)
{
	WALK(slot, 0);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	struct context *block = p->next < 0 ? 0 : read_context(p);

	if (!block)
		return 0;

	u8 type = CONTEXT_TYPE(block->flags);

	if (BLOCKS_WITH_LOOPS >> type & 1 || (type == CONTEXT_SUB && block->flags & (SUB_IN_PATTERN | SUB_IS_FAKE))) {
		p->ends_group = false;
		p->group_flags = GROUP_DOUBTFUL;
	}
	return 0;
}

/* Moves on by a context or a stack. Sets p->kind if that gives a frame, and p->ends_group. */
GLOBAL int find_frame(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);

	p->kind = CODE_NONE;
	p->ends_group = p->call_key = 0;

	bool is_call = p->next == p->stack.top_call;
	enum listing listing = p->next < 0 ? leave_stack(p) : take_context(slot, p);

	if (is_call && p->ends_group)
		join_tail_call(slot);
	if (p->kind != CODE_NONE)
		recall_frame(w, p);
	return listing;
}

GLOBAL int list_found(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	enum listing listing = p->kind == CODE_NONE ? LIST_MORE : list_in_group(w, p->code, p->statement.line);

	if (p->call_key && p->key && p->code)
		remember_call(p);
	if (listing != LIST_MORE || !p->ends_group)
		return listing;
	if (p->stack.previous && (UNWINDING_STACKS >> (p->stack.type & 15) & 1 || p->build.hides_docatch))
		p->group_flags |= GROUP_DOUBTFUL;
	listing = end_group_with(w, p->group_flags);
	p->group_flags = 0;
	return listing == LIST_MORE && p->kind == CODE_MAIN ? LIST_WHOLE : listing;
}

GLOBAL int take_frames(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	enum listing listing = LIST_MORE;

#pragma nounroll
	for (int i = 0; i < CONTEXTS_AT_ONCE && listing == LIST_MORE; i++) {
		if (take_known_calls(slot))
			continue;
		listing = find_frame(slot);
		if (listing != LIST_MORE)
			break;
		if (!p->code && p->kind != CODE_NONE)
			identify_frame(slot);
		listing = list_found(slot);
	}
	return listing;
}

/* Returns 0 in a thread that is not Perl's. */
INLINE u64 find_interpreter(struct walk *w, struct perl_walk *p)
{
	const struct build *b = &p->build;

	if (!b->thread_key)
		return p->thread = user_word(variable_address(w, b->interpreter));
	/* A new thread may be given the memory of an old one, and counts from the same numbers. */
	if (!read_thread(&p->own_thread, w->step.thread_pointer))
		return 0;
	p->thread = p->own_thread.id;
	return thread_specific(&p->own_thread, w->step.thread_pointer, user_word(variable_address(w, b->thread_key)));
}

/* Sets p->place, and returns the innermost stack or 0. */
INLINE u64 read_state(struct walk *w, struct perl_walk *p)
{
	if (!p->build.interpreter) {
		p->thread = 0;
		p->place = user_word(variable_address(w, p->build.statement));
		return user_word(variable_address(w, p->build.stack));
	}

	u64 interpreter = find_interpreter(w, p);
	struct {
		u64 statement, values, stack;
	} members;

	if (!interpreter || bpf_probe_read_user(&members, sizeof(members), (void *)interpreter + p->build.statement))
		return 0;
	p->place = members.statement;
	return members.stack;
}

STEP(slot)
{
	WALK(slot, 0);
	struct perl_walk *p = TEMPORARY(struct perl_walk, w);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	p->build = *build;

	u64 stack = read_state(w, p);

	if (!stack)
		return end_list(w, LIST_EMPTY);
	p->key_of_thread = code_key(w, p->thread, 0);
	p->innermost = true;
	p->group_flags = 0;

	enum listing listing = enter_stack(p, stack) ? LIST_MORE : LIST_BROKEN;

	if (p->next >= 0)
		read_context(p);
#pragma nounroll
	for (int i = 0; i <= CONTEXTS_PER_FRAME * MAX_DEPTH / CONTEXTS_AT_ONCE && listing == LIST_MORE; i++)
		listing = take_frames(slot);
	return end_list(w, listing);
}
