/*
 * The step of Lua 5.1 and 5.4, which lists a thread's Lua frames in groups: one for each call of luaV_execute.
 *
 * A state runs within a protected call, and so does each coroutine that it resumes. Such a call leaves a return
 * address into luaD_rawrunprotected on the stack, with the state and a jump buffer just above. The state proves
 * that this is no leftover by pointing back at the buffer. Each state then leads to its chain of calls.
 *
 * In 5.4 a call says whether it began a group. In 5.1 it did unless its caller stands at an instruction that calls it.
 * A coroutine of 5.4 can yield across such calls, which ends their native frames. Its count of C calls tells how
 * many of the innermost are still there, and the rest are one group.
 */
#include "layouts.h"
#include "naming.h"
#include "scan.h"

#define PROTECTED_WORDS 16
#define PASSED_JUMPS 16
#define CALLS_PER_ROUND 32

struct build {
	u64 protected_from, protected_to; /* luaD_rawrunprotected, as offsets in the file */
	enum dialect dialect;
	struct table_layout tables;
};

const struct build *lua_build SEC(".data.types");

enum call_kind { IN_LUA, IN_C, UNSETTLED };

struct lua_walk {
	struct naming naming;
	struct scan scan;
	u64 jump, outer_jump; /* the last buffer that was passed, and the next one of its state */
	u64 words[PROTECTED_WORDS];

	u64 call, first_call, saved_pc;
	s32 c_calls;
	bool innermost, after_c;

	/* Of the call that has been read. */
	u64 closure, prototype, function, base, slot, instruction;
	u32 place;
	bool fresh, tail;

	/* Of the frame that is held. */
	u64 held_slot;
	bool held_fresh, held_tail;
	bool yielded; /* across its call, which has no native frame any more */

	union {
		struct state_51 state_51;
		struct state_54 state_54; /* the larger */
		struct call_51 call_51;
		struct call_54 call_54;
	};
	union {
		struct closure_51 closure_51;
		struct prototype_51 prototype_51;
		struct prototype_54 prototype_54;
	};
};

#define LUA_WALK(slot, otherwise) \
	WALK(slot, otherwise);    \
	struct lua_walk *l = TEMPORARY(struct lua_walk, w)

INLINE bool is_54(struct lua_walk *l)
{
	return l->naming.objects.dialect == LUA_54;
}

INLINE struct scan *scan_of(struct walk *w)
{
	return &TEMPORARY(struct lua_walk, w)->scan;
}

INLINE bool is_candidate(struct range code, const u64 *words, u64 address)
{
	return holds(code, words[0]);
}

/* Returns a state's innermost jump buffer from an address on, and 0 for anything else. The scan may have started above some. */
GLOBAL u64 find_jump(u32 slot, u64 state, u64 from)
{
	LUA_WALK(slot, 0);

	if (!may_be_object(state) || !READ(l->state_54, state) || l->state_54.type != TYPE_THREAD)
		return 0;

	u64 jump = is_54(l) ? l->state_54.error_jump : l->state_51.error_jump;

#pragma nounroll
	for (int i = 0; i < PASSED_JUMPS && from - jump - 1 < LARGEST_STACK; i++)
		jump = user_word(jump);
	return jump;
}

GLOBAL int test_candidate(u32 slot, u64 address)
{
	LUA_WALK(slot, false);
	struct range frame = {address, address + sizeof(l->words)};

	if (!holds(frame, l->outer_jump)) {
		u64 state = 0, jump = 0;

		if (!READ(l->words, address + sizeof(u64)))
			return true;
#pragma nounroll
		for (int i = 0; i < PROTECTED_WORDS && !holds(frame, jump); i++)
			jump = find_jump(slot, state = l->words[i], address);
		if (!holds(frame, jump) || jump == l->jump)
			return true;
		/* If the last state has calls further out, the two take turns, and nothing says at which frames. */
		if (l->outer_jump || !add_state(&l->scan, state))
			return false;
		l->outer_jump = jump;
	}
	l->jump = l->outer_jump;
	l->outer_jump = user_word(l->jump);
	return true;
}

/* Returns false if there is none left. */
GLOBAL int enter_state(u32 slot)
{
	LUA_WALK(slot, false);
	u64 state = next_state(&l->scan);

	if (!state || !READ(l->state_54, state))
		return false;
	l->scan.taken++;
	l->innermost = true;
	l->after_c = false;
	if (!is_54(l)) {
		l->call = l->state_51.call;
		l->first_call = l->state_51.first_call;
		l->saved_pc = l->state_51.saved_pc;
		l->naming.root = l->state_51.globals.object;
		return true;
	}
	l->call = l->state_54.call;
	l->first_call = state + __builtin_offsetof(struct state_54, first_call);
	l->naming.root = l->state_54.global;

	/* A coroutine's count starts at one more than that of its resumer. */
	u64 resumer = next_state(&l->scan);
	u16 inherited = resumer ? user_word(resumer + __builtin_offsetof(struct state_54, c_calls)) : 0;

	l->c_calls = l->state_54.c_calls > inherited ? l->state_54.c_calls - inherited - 1 : MAX_DEPTH;
	return true;
}

/* A saved pc is past the instruction that runs, and the place is 0 before the first. */
INLINE bool set_place(struct lua_walk *l, u64 saved_pc, u64 code, u32 count)
{
	l->instruction = saved_pc - sizeof(u32);
	l->place = (saved_pc - code) / sizeof(u32);
	return saved_pc - code <= count * sizeof(u32);
}

INLINE bool read_closure(struct walk *w, struct lua_walk *l, u64 slot, u8 type)
{
	const struct value *value = read_slots(w, slot, sizeof(*value));

	if (!value)
		return false;
	l->closure = value->object;
	return value->type == type;
}

GLOBAL int read_call_51(u32 slot)
{
	LUA_WALK(slot, UNSETTLED);
	struct call_51 *call = &l->call_51;
	struct prototype_51 *p = &l->prototype_51;

	if (!READ(*call, l->call))
		return UNSETTLED;
	l->call -= sizeof(*call);
	l->slot = call->function;
	l->base = call->base;
	l->tail = call->tail_calls;
	if (!read_closure(w, l, call->function, TYPE_FUNCTION) || !READ(l->closure_51, l->closure) || l->closure_51.type != TYPE_FUNCTION)
		return UNSETTLED;
	if (l->closure_51.is_c)
		return IN_C;
	l->prototype = l->closure_51.prototype;
	if (!READ(*p, l->prototype) || p->type != TYPE_PROTO_51)
		return UNSETTLED;
	if (l->innermost && set_place(l, l->saved_pc, p->code, p->code_count))
		return IN_LUA;
	return set_place(l, call->saved_pc, p->code, p->code_count) ? IN_LUA : UNSETTLED;
}

GLOBAL int read_call_54(u32 slot)
{
	LUA_WALK(slot, UNSETTLED);
	struct call_54 *call = &l->call_54;
	struct prototype_54 *p = &l->prototype_54;

	if (!READ(*call, l->call))
		return UNSETTLED;
	l->call = call->previous;
	l->fresh = call->status & CALL_IS_FRESH;
	l->tail = call->status & CALL_IS_TAIL;
	if (call->status & CALL_IS_C)
		return IN_C;
	if (!read_closure(w, l, call->function, LUA_CLOSURE_54))
		return UNSETTLED;
	l->prototype = user_word(l->closure + CLOSURE_PROTOTYPE_54);
	if (!READ(*p, l->prototype) || p->type != TYPE_PROTO_54)
		return UNSETTLED;
	return set_place(l, call->saved_pc, p->code, p->code_count) ? IN_LUA : UNSETTLED;
}

/* Fills in the header and the parts from the prototype that has been read. */
GLOBAL int describe_function(u32 slot)
{
	LUA_WALK(slot, 0);
	struct span *parts = l->naming.parts;

	if (is_54(l)) {
		struct prototype_54 *p = &l->prototype_54;

		l->naming.header = (struct function_header){LUA_54, p->first_line, p->last_line};
		parts[PART_CODE] = (struct span){p->code, 4 * p->code_count};
		parts[PART_LINES] = (struct span){p->lines, p->line_count};
		parts[PART_LINE_MARKS] = (struct span){p->line_marks, 8 * p->line_mark_count};
		parts[PART_CONSTANTS] = (struct span){p->constants, p->constant_count, 16};
		parts[PART_UPVALUES] = (struct span){p->upvalues, p->upvalue_count, 16};
		parts[PART_LOCALS] = (struct span){p->locals, p->local_count, 16};
		return 0;
	}

	struct prototype_51 *p = &l->prototype_51;

	l->naming.header = (struct function_header){LUA_51, p->first_line, p->last_line};
	parts[PART_CODE] = (struct span){p->code, 4 * p->code_count};
	parts[PART_LINES] = (struct span){p->lines, 4 * p->line_count};
	parts[PART_LINE_MARKS] = (struct span){};
	parts[PART_CONSTANTS] = (struct span){p->constants, p->constant_count, 16};
	parts[PART_UPVALUES] = (struct span){p->upvalues, p->upvalue_count, 8};
	parts[PART_LOCALS] = (struct span){p->locals, p->local_count, 16};
	return 0;
}

INLINE u64 recall_function(u32 slot, struct walk *w, struct lua_walk *l)
{
	u64 key = is_54(l) ? function_key(slot, w, l->prototype, l->prototype_54.source, (u64 *)&l->prototype_54.upvalue_count, 12)
			   : function_key(slot, w, l->prototype, l->prototype_51.source, &l->prototype_51.constants, 11);
	u64 function = recall_code(key);

	if (function)
		return function;
	describe_function(slot);
	return identify_function(slot, key);
}

/* For 5.1: whether the call that has been read stands at an instruction that called the held frame. */
INLINE bool has_called_held(struct lua_walk *l)
{
	u32 instruction = user_word(l->instruction - sizeof(u32)) >> 32;

	return IS_CALL_51(instruction) && l->base + REGISTER_51(instruction) * sizeof(struct value) == l->held_slot;
}

/* Lists the frame that is held. With has_caller, the call that has been read is the next one in Lua. */
GLOBAL int release_frame(u32 slot, u32 has_caller)
{
	LUA_WALK(slot, LIST_BROKEN);
	struct naming *n = &l->naming;

	if (!n->holding)
		return LIST_MORE;
	n->holding = false;
	if (!is_54(l))
		l->held_fresh = !has_caller || n->call.between || !has_called_held(l);

	/* A group that no C function began is a metamethod's, an iterator's, a finalizer's or a hook's. */
	bool named = has_caller && !l->held_tail && (n->call.between || !l->held_fresh);
	u64 code = identify_call(slot, named ? l->function : 0, l->place);
	enum listing listing = list_in_group(w, code, n->place);

	return listing == LIST_MORE && (!has_caller || (l->held_fresh && !l->yielded)) ? end_group(w) : listing;
}

INLINE enum listing take_call(u32 slot, struct walk *w, struct lua_walk *l)
{
	if (l->call == l->first_call)
		return release_frame(slot, false) ?: enter_state(slot) ? LIST_MORE : LIST_WHOLE;

	enum call_kind kind = is_54(l) ? read_call_54(slot) : read_call_51(slot);
	bool innermost = l->innermost;

	l->innermost = false;
	/* A call is linked in before it is filled in, and its results overwrite its function before it is linked out. */
	if (kind == UNSETTLED)
		return innermost ? LIST_MORE : LIST_BROKEN;
	if (kind == IN_C) {
		l->c_calls -= l->after_c;
		l->after_c = true;
		l->naming.call.between++;
		return LIST_MORE;
	}
	l->after_c = false;
	l->function = recall_function(slot, w, l);

	enum listing listing = release_frame(slot, true);

	if (listing != LIST_MORE)
		return listing;
	l->held_tail = l->tail;
	l->held_fresh = l->fresh;
	l->held_slot = l->slot;
	l->c_calls -= l->fresh;
	l->yielded = is_54(l) & (l->c_calls < 0);
	hold_frame(slot, &l->naming, l->closure, l->function, l->place);
	return LIST_MORE;
}

GLOBAL int take_calls(u32 slot)
{
	LUA_WALK(slot, LIST_BROKEN);
	enum listing listing = LIST_MORE;

#pragma nounroll
	for (int i = 0; i < CALLS_PER_ROUND && listing == LIST_MORE; i++)
		listing = take_call(slot, w, l);
	return listing;
}

STEP(slot)
{
	LUA_WALK(slot, 0);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	start_naming(&l->naming, build->dialect, build->tables);
	l->scan.code = (struct range){w->step.bias + build->protected_from, w->step.bias + build->protected_to};
	l->jump = l->outer_jump = l->call = l->first_call = 0;
	if (!find_states(slot))
		return end_list(w, LIST_BROKEN);
	if (!l->scan.found)
		return end_without_states(w);

	enum listing listing = LIST_MORE;

	/* Not every call is a frame. */
#pragma nounroll
	for (int i = 0; i <= 2 * MAX_DEPTH / CALLS_PER_ROUND && listing == LIST_MORE; i++)
		listing = take_calls(slot);
	return end_list(w, listing);
}
