/*
 * PHP's step, which lists the calls that executor_globals.current_execute_data leads to.
 *
 * They fall into groups, one for each native call of execute_ex: that returns when it leaves a user
 * function with the flag ZEND_CALL_TOP. An internal function has no call of execute_ex, and joins
 * its caller's group. Generators that wait in `yield from` are not in the chain: a placeholder leads
 * to them, and they join the group of the one that runs. A fiber has a native stack of its own, so its list
 * ends where that does. A call leaves the chain before its variables are freed, so what that runs is a doubtful group.
 *
 * A frame is the identity of a function, and a line.
 */
#include "identity.h"
#include "jit.h"
#include "places.h"

#define CALLS_AT_ONCE 16
#define MAX_INTERNAL_CALLERS 8

/* Reads the call's function, which is at the end of a mapping at worst if it is an internal one. */
INLINE bool read_function(u32 slot, struct walk *w, struct php_walk *p)
{
	void *function = (void *)p->call.function;

	p->function_at = p->call.function;
	p->instruction = -1;
	p->code = 0;
	p->nameless = bpf_probe_read_user(p->function_bytes, p->build.first_line + sizeof(u32), function) &&
		      bpf_probe_read_user(p->function_bytes, p->build.handler + sizeof(u64), function);
	if (p->nameless)
		return true;
	if (p->function.type != FUNCTION_INTERNAL && p->function.type != FUNCTION_USER && p->function.type != FUNCTION_EVAL)
		return false;
	return recall_function(slot, w, p);
}

INLINE u32 find_line(struct php_walk *p, u64 running)
{
	u64 start = FUNCTION_FIELD(u64, p, instructions), instruction = p->call.instruction;
	struct range code = {start, start + (u64)FUNCTION_FIELD(u32, p, instruction_count) * INSTRUCTION_SIZE};

	if (holds(code, running) && !((running - start) % INSTRUCTION_SIZE))
		instruction = running;
	if (instruction != p->instruction)
		p->line = holds(code, instruction) ? (u32)user_word(instruction + INSTRUCTION_LINE) : FUNCTION_FIELD(u32, p, first_line);
	p->instruction = instruction;
	return p->line;
}

/* Goes from the outermost generator that waits, which the placeholder names, to the one that runs. */
GLOBAL int find_delegators(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	u64 generator = p->call.object;

#pragma nounroll
	for (u64 i = 0; i < MAX_DELEGATORS; i++) {
		u64 parent = user_word(generator + GENERATOR_PARENT);

		p->delegators = i;
		if (!parent)
			return LIST_MORE;
		p->waiting[i] = user_word(generator + GENERATOR_CALL);
		generator = parent;
	}
	return LIST_BROKEN;
}

/*
 * For an internal function that C has called. With only such functions beyond it, as at the start of a fiber or of
 * a shutdown function, there is no group for it to join. The function at the bottom of a fiber has no handler.
 */
GLOBAL int has_user_caller(u32 slot)
{
	WALK(slot, false);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	u64 call = p->call.caller;

#pragma nounroll
	for (int i = 0; i < MAX_INTERNAL_CALLERS && call; i++) {
		u64 function = user_word(call + __builtin_offsetof(struct call, function));

		if (function && (u8)user_word(function) != FUNCTION_INTERNAL)
			return true;
		if (function && !user_word(function + p->build.handler))
			return false;
		call = user_word(call + __builtin_offsetof(struct call, caller));
	}
	return call != 0;
}

/* Moves p->call on. It has no function if it is only a placeholder. */
GLOBAL int next_call(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	u64 delegators = p->delegators;

	OPAQUE(delegators);
	if (!delegators && !p->next)
		return LIST_WHOLE;

	struct call *call = read_call(p, delegators ? p->waiting[(delegators - 1) % MAX_DELEGATORS] : p->next);

	if (!call)
		return LIST_BROKEN;
	p->call = *call;
	if (delegators) {
		p->delegators--;
	} else {
		p->next = p->call.caller;
		if (!p->call.function)
			return (u8)p->call.flags == TYPE_OBJECT ? find_delegators(slot) : LIST_MORE;
		if (close_group(w, p) != LIST_MORE)
			return LIST_BROKEN;
	}
	return p->call.function == p->function_at || read_function(slot, w, p) ? LIST_MORE : LIST_BROKEN;
}

/* Whether the freeing of a variable can have made a call: that of a destructor, of a stream's wrapper or filter, or of a finally block. */
INLINE bool may_be_freeing(struct php_walk *p)
{
	if (p->call.flags & CALL_GENERATOR)
		return user_word(p->call.result) >> 32 & OBJECT_IS_DESTROYED;
	if ((u8)p->call.flags != TYPE_OBJECT || p->function.flags & IS_CLOSURE)
		return false;
	if (p->nameless)
		return true;

	u64 name = user_word(p->function.name + STRING_TEXT);

#define STARTS_WITH(text) !((name ^ *(const u64 *)text "\0\0") & 0xdfdfdfdfdfdfULL)
	return STARTS_WITH("__dest") || STARTS_WITH("stream") || STARTS_WITH("dir_cl") || STARTS_WITH("filter") || STARTS_WITH("onclos");
#undef STARTS_WITH
}

/* Lists p->call, unless a backtrace would leave it out. */
GLOBAL int list_call(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	bool innermost = p->innermost;
	u64 key = place_key(p, &p->call);

	p->innermost = false;
	if (!p->call.function)
		return LIST_MORE;
	if (p->function.type == FUNCTION_INTERNAL) {
		if (!FUNCTION_FIELD(u64, p, handler) && !p->function.name)
			return LIST_WHOLE;
		if (p->call.flags & CALL_TOP && !has_user_caller(slot))
			return LIST_WHOLE;
		if (!p->function.name)
			return LIST_MORE;
		remember_place(p, key, 0);
		return list_in_group(w, p->code, 0);
	}
	/* The engine makes up a call with no code, to give an attribute's constructor a place. */
	if (p->function.type && !FUNCTION_FIELD(u64, p, instructions))
		return LIST_MORE;

	u32 line = find_line(p, innermost ? running_instruction(&w->registers) : 0);

	if (!innermost)
		remember_place(p, key, line);
	p->ends_group = p->call.flags & CALL_TOP;
	if (p->ends_group)
		p->group_flags |= (innermost ? GROUP_MAY_BE_IDLE : 0) | (may_be_freeing(p) ? GROUP_DOUBTFUL : 0);
	return list_in_group(w, p->code, line);
}

GLOBAL int take_calls(u32 slot)
{
	WALK(slot, LIST_BROKEN);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	enum listing listing = LIST_MORE;

#pragma nounroll
	for (int i = 0; i < CALLS_AT_ONCE && listing == LIST_MORE; i++) {
		if (take_known_calls(slot))
			continue;
		listing = next_call(slot);
		if (listing != LIST_MORE)
			break;
		if (!p->code && !p->nameless)
			identify_function(slot);
		listing = list_call(slot);
	}
	return listing;
}

STEP(slot)
{
	WALK(slot, 0);
	struct php_walk *p = TEMPORARY(struct php_walk, w);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	/* There the stack may be one fiber's, and the calls another's. */
	if (holds((struct range){build->switch_start, build->switch_end}, w->registers.pc - w->step.bias))
		return end_list(w, LIST_BROKEN);
	p->next = user_word(variable_address(w, build->executor) + build->current_call);
	if (!p->next)
		return end_list(w, LIST_EMPTY);
	p->build = *build;
	p->request = request_key(w, p);
	p->ends_group = p->nameless = p->group_flags = p->delegators = p->function_at = p->class_at = p->code = p->window_size = 0;
	p->innermost = true;
	__builtin_memset(p->texts, 0, sizeof(p->texts));

	enum listing listing = list_jit_rules(slot);

#pragma nounroll
	for (int i = 0; i <= 2 * MAX_DEPTH / CALLS_AT_ONCE && listing == LIST_MORE; i++)
		listing = take_calls(slot);
	if (listing == LIST_WHOLE && frame_list(w, w->step.runtime)->frames <= w->reach)
		close_group(w, p);
	return end_list(w, listing);
}
