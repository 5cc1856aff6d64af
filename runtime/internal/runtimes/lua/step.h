/*
 * The step of Lua 5.1 and 5.4, which lists a thread's Lua frames in groups: one for each call of luaV_execute.
 *
 * A state runs within a protected call, and so does each coroutine that it resumes. Such a call leaves a return
 * address into luaD_rawrunprotected on the stack, with the state and a jump buffer just above. The state proves
 * that this is no leftover by pointing back at the buffer. Each state then leads to its chain of calls.
 * The outermost state may also run under a plain lua_call, whose callees have saved it just below their return address.
 * Any other that is missed, and states that take turns, leave groups that do not fit the native frames, which marks the stack.
 *
 * In 5.4 a call says whether it began a group. In 5.1 it did unless its caller stands at an instruction that calls it.
 * A coroutine of 5.4 can yield across such calls, which ends their native frames. Its count of C calls tells how
 * many of the innermost are still there, and the rest are one group.
 */
#include "bytecode.h"
#include "scan.h"

#define SEARCHED_WORDS 16
#define PLAIN_CALLS 4
#define PASSED_JUMPS 16

struct build {
	u64 protected_from, protected_to; /* luaD_rawrunprotected, as offsets in the file */
	u64 call_from, call_to;           /* lua_call */
	enum dialect dialect;
	struct table_layout tables;
};

const struct build *lua_build SEC(".data.types");

ARRAY(sonde_lua_names, struct remembered_name, REMEMBERED_NAMES);

enum call_kind { IN_LUA, IN_C, UNSETTLED };

struct lua_walk {
	struct naming naming;
	struct scan scan;
	u64 jump, outer_jump; /* the last buffer that was passed, and the next one of its state */
	u64 words[SEARCHED_WORDS];
	u64 plain_calls[PLAIN_CALLS], plain_call_count; /* the return addresses into lua_call above that buffer */
	u32 floors[MAX_STATES]; /* how far above the stack pointer each state's predecessor has its last buffer */
	u64 floor;

	u64 call, first_call, saved_pc;
	s32 c_calls;
	bool innermost, after_c;

	/* Of the call that has been read, which naming.caller has too. */
	u64 slot, instruction;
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

INLINE struct remembered_name *remembered_name(u32 index)
{
	return element(&sonde_lua_names, index);
}

/* As one test, so that the verifier has one path through the loop of the scan. */
INLINE bool is_candidate(struct range code, struct range other_code, const u64 *words, u64 address)
{
	u64 word = words[0], inside = (word - code.to) & ~(word - code.from);

	inside |= (word - other_code.to) & ~(word - other_code.from);
	OPAQUE(inside);
	return inside >> 63;
}

INLINE bool read_state(u32 slot, struct blocks *b, struct lua_walk *l, u64 state)
{
	return may_be_object(state) && FETCH(l->state_54, state) && l->state_54.type == TYPE_THREAD;
}

INLINE u64 error_jump(struct lua_walk *l)
{
	return is_54(l) ? l->state_54.error_jump : l->state_51.error_jump;
}

INLINE bool take_state(struct walk *w, struct lua_walk *l, u64 state)
{
	u64 index = l->scan.found;

	OPAQUE(index);
	l->floors[index % MAX_STATES] = l->jump ? l->jump - w->sp : 0;
	return add_state(&l->scan, state);
}

/* Returns a state's innermost jump buffer from an address on, and 0 for anything else. The scan may have started above some. */
GLOBAL u64 find_jump(u32 slot, u64 state, u64 from)
{
	LUA_WALK(slot, 0);
	BLOCKS_OF(slot, 0);
	u64 jump = read_state(slot, b, l, state) ? error_jump(l) : 0;

#pragma nounroll
	for (int i = 0; i < PASSED_JUMPS && from - jump - 1 < LARGEST_STACK; i++)
		jump = user_word(jump);
	return jump;
}

GLOBAL int test_candidate(u32 slot, u64 address)
{
	LUA_WALK(slot, false);
	BLOCKS_OF(slot, false);
	struct range frame = {address, address + sizeof(l->words)};

	if (holds(l->scan.other_code, scanned_word(w, &l->scan, address))) {
		l->plain_calls[l->plain_call_count++ % PLAIN_CALLS] = address;
		return true;
	}
	if (!holds(frame, l->outer_jump)) {
		u64 state = 0, jump = 0;

		if (!FETCH(l->words, address + sizeof(u64)))
			return true;
#pragma nounroll
		for (int i = 0; i < SEARCHED_WORDS && !holds(frame, jump); i++)
			jump = find_jump(slot, state = l->words[i], address);
		if (!holds(frame, jump) || jump == l->jump)
			return true;
		/* If the last state has calls further out, the two take turns, and nothing says at which frames. */
		if (l->outer_jump || !take_state(w, l, state))
			return false;
		l->outer_jump = jump;
	}
	l->jump = l->outer_jump;
	l->outer_jump = fetch_word(slot, b, l->jump);
	l->plain_call_count = 0;
	return true;
}

GLOBAL int runs_unprotected(u32 slot, u64 state)
{
	LUA_WALK(slot, false);
	BLOCKS_OF(slot, false);

	if (!read_state(slot, b, l, state) || l->state_54.status || error_jump(l))
		return false;
	return is_54(l) ? l->state_54.call != state + __builtin_offsetof(struct state_54, first_call) : l->state_51.call != l->state_51.first_call;
}

#define SEVERAL_STATES 1

/* Takes what has been found so far: a state, 0 or SEVERAL_STATES. */
GLOBAL u64 search_plain_call(u32 slot, u64 address, u64 found)
{
	LUA_WALK(slot, 0);

	bpf_probe_read_user(l->words, sizeof(l->words), (void *)address - sizeof(l->words));
#pragma nounroll
	for (int i = 0; i < SEARCHED_WORDS; i++)
		if (runs_unprotected(slot, l->words[i]) && l->words[i] != found)
			found = found ? SEVERAL_STATES : READ_ONCE(l->words[i]);
	return found;
}

/* Returns false if the list cannot be right. */
INLINE bool take_unprotected_state(u32 slot, struct walk *w, struct lua_walk *l)
{
	u64 state = 0;

#pragma nounroll
	for (int i = 0; i < PLAIN_CALLS && i < READ_ONCE(l->plain_call_count); i++)
		state = search_plain_call(slot, l->plain_calls[i], state);
	return !state || (state != SEVERAL_STATES && take_state(w, l, state));
}

/* Returns false if there is none left. */
GLOBAL int enter_state(u32 slot)
{
	LUA_WALK(slot, false);
	BLOCKS_OF(slot, false);
	u64 state = next_state(&l->scan), index = l->scan.taken++;

	if (!read_state(slot, b, l, state))
		return false;
	OPAQUE(index);
	l->floor = l->floors[index % MAX_STATES] ? w->sp + l->floors[index % MAX_STATES] : 0;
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
	bool resumed = resumer && fetch_word(slot, b, resumer + __builtin_offsetof(struct state_54, global)) == l->state_54.global;
	u16 inherited = resumed ? fetch_word(slot, b, resumer + __builtin_offsetof(struct state_54, c_calls)) : 0;

	l->c_calls = l->state_54.c_calls > inherited ? l->state_54.c_calls - inherited - 1 : MAX_DEPTH;
	return true;
}

/* A saved pc is past the instruction that runs, and the place is 0 before the first. */
INLINE bool set_place(struct lua_walk *l, u64 saved_pc, u64 code, u32 count)
{
	l->instruction = saved_pc - sizeof(u32);
	l->naming.caller.place = (saved_pc - code) / sizeof(u32);
	return saved_pc - code <= count * sizeof(u32);
}

INLINE bool read_closure(u32 slot, struct blocks *b, struct lua_walk *l, u64 address, u8 type)
{
	const struct value *value = peek(slot, b, address, sizeof(*value));

	if (!value)
		return false;
	l->naming.caller.closure = value->object;
	return value->type == type;
}

INLINE enum call_kind read_call_51(u32 slot, struct blocks *b, struct lua_walk *l)
{
	struct call_51 *call = &l->call_51;
	struct prototype_51 *p = &l->prototype_51;

	if (!FETCH(*call, l->call))
		return UNSETTLED;
	l->call -= sizeof(*call);
	l->slot = call->function;
	l->naming.caller.base = call->base;
	l->tail = call->tail_calls;
	if (!read_closure(slot, b, l, call->function, TYPE_FUNCTION) || !FETCH(l->closure_51, l->naming.caller.closure) || l->closure_51.type != TYPE_FUNCTION)
		return UNSETTLED;
	if (l->closure_51.is_c)
		return IN_C;
	l->naming.caller.prototype = l->closure_51.prototype;
	if (!FETCH(*p, l->naming.caller.prototype) || p->type != TYPE_PROTO_51)
		return UNSETTLED;
	if (l->innermost && set_place(l, l->saved_pc, p->code, p->code_count))
		return IN_LUA;
	return set_place(l, call->saved_pc, p->code, p->code_count) ? IN_LUA : UNSETTLED;
}

INLINE enum call_kind read_call_54(u32 slot, struct blocks *b, struct lua_walk *l)
{
	struct call_54 *call = &l->call_54;
	struct prototype_54 *p = &l->prototype_54;

	if (!FETCH(*call, l->call))
		return UNSETTLED;
	l->call = call->previous;
	l->naming.caller.base = call->function + sizeof(struct value);
	l->fresh = call->status & CALL_IS_FRESH;
	l->tail = call->status & CALL_IS_TAIL;
	if (call->status & CALL_IS_C)
		return IN_C;
	if (!read_closure(slot, b, l, call->function, LUA_CLOSURE_54))
		return UNSETTLED;
	l->naming.caller.prototype = fetch_word(slot, b, l->naming.caller.closure + CLOSURE_PROTOTYPE_54);
	if (!FETCH(*p, l->naming.caller.prototype) || p->type != TYPE_PROTO_54)
		return UNSETTLED;
	return set_place(l, call->saved_pc, p->code, p->code_count) ? IN_LUA : UNSETTLED;
}

GLOBAL int describe_function(u32 slot, u64 prototype)
{
	LUA_WALK(slot, false);

	if (is_54(l)) {
		struct prototype_54 *p = &l->prototype_54;
		bool read = READ(*p, prototype);

		l->naming.function = (struct description){
			{LUA_54, p->first_line, p->last_line}, p->source, {p->lines, p->line_count}, {p->line_marks, 8 * p->line_mark_count},
			p->code, p->constants, p->upvalues, p->children, {p->locals, p->local_count},
		};
		return read;
	}

	struct prototype_51 *p = &l->prototype_51;
	bool read = READ(*p, prototype);

	l->naming.function = (struct description){
		{LUA_51, p->first_line, p->last_line}, p->source, {p->lines, 4 * p->line_count}, {},
		p->code, p->constants, p->upvalue_count ? p->upvalues : 0, p->children, {p->locals, p->local_count},
	};
	return read;
}

/* For 5.1: whether the call that has been read stands at an instruction that called the held frame. */
INLINE bool has_called_held(u32 slot, struct blocks *b, struct lua_walk *l)
{
	u32 instruction = fetch_word(slot, b, l->instruction - sizeof(u32)) >> 32;

	return IS_CALL_51(instruction) && l->naming.caller.base + TARGET_51(instruction) * sizeof(struct value) == l->held_slot;
}

/* Reads the next call. With IN_LUA, naming.caller has it. */
INLINE enum call_kind read_call(u32 slot, struct walk *w, struct blocks *b, struct lua_walk *l)
{
	struct call *call = &l->naming.caller;
	enum call_kind kind = is_54(l) ? read_call_54(slot, b, l) : read_call_51(slot, b, l);

	if (kind == IN_LUA)
		call->key = is_54(l) ? function_key(slot, w, call->prototype, l->prototype_54.source, (u64 *)&l->prototype_54.upvalue_count, 12)
				     : function_key(slot, w, call->prototype, l->prototype_51.source, &l->prototype_51.constants, 11);
	return kind;
}

/* Lists the frame that is held. With has_caller, the call that has been read is the next one in Lua. */
INLINE enum listing release_frame(u32 slot, struct walk *w, struct blocks *b, struct lua_walk *l, bool has_caller)
{
	struct naming *n = &l->naming;

	if (!is_54(l))
		l->held_fresh = !has_caller || n->between || !has_called_held(slot, b, l);

	/* A group that no C function began is a metamethod's, an iterator's, a finalizer's or a hook's. */
	bool named = has_caller && !l->held_tail && (n->between || !l->held_fresh);
	enum listing listing = list_in_group(w, release_held(slot, b, n, named), n->held.place);

	return listing == LIST_MORE && (!has_caller || (l->held_fresh && !l->yielded)) ? end_group_above(w, GROUP_DOUBTFUL, l->floor) : listing;
}

GLOBAL int take_call(u32 slot)
{
	LUA_WALK(slot, LIST_BROKEN);
	BLOCKS_OF(slot, LIST_BROKEN);
	bool has_call = l->call != l->first_call;

	if (has_call) {
		enum call_kind kind = read_call(slot, w, b, l);
		bool innermost = l->innermost;

		l->innermost = false;
		/* A call is linked in before it is filled in, and its results overwrite its function before it is linked out. It may have a loop. */
		if (kind == UNSETTLED)
			return innermost ? end_group(w) : LIST_BROKEN;
		if (kind == IN_C) {
			l->c_calls -= l->after_c;
			l->after_c = true;
			l->naming.between++;
			return LIST_MORE;
		}
	}

	enum listing listing = l->naming.holding ? release_frame(slot, w, b, l, has_call) : LIST_MORE;

	if (listing != LIST_MORE)
		return listing;
	if (!has_call)
		return enter_state(slot) ? LIST_MORE : LIST_WHOLE;
	l->after_c = false;
	l->held_tail = l->tail;
	l->held_fresh = l->fresh;
	l->held_slot = l->slot;
	l->c_calls -= l->fresh;
	l->yielded = is_54(l) & (l->c_calls < 0);
	hold_caller(&l->naming);
	return LIST_MORE;
}

STEP(slot)
{
	LUA_WALK(slot, 0);
	BLOCKS_OF(slot, 0);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	forget_blocks(b);
	start_naming(&l->naming, build->dialect, build->tables);
	l->scan.code = (struct range){w->step.bias + build->protected_from, w->step.bias + build->protected_to};
	l->scan.other_code = (struct range){w->step.bias + build->call_from, w->step.bias + build->call_to};
	l->jump = l->outer_jump = l->plain_call_count = l->call = l->first_call = 0;
	if (!find_states(slot) || !take_unprotected_state(slot, w, l))
		return end_list(w, LIST_BROKEN);

	enum listing listing = LIST_MORE;

	/* Not every call is a frame. */
#pragma nounroll
	for (int i = 0; i <= 2 * MAX_DEPTH && listing == LIST_MORE; i++)
		listing = take_call(slot);
	if (listing != LIST_WHOLE || frame_list(w, w->step.runtime)->frames)
		return end_list(w, listing);
	/* Lua code may be running all the same. A frame that has no place marks the stack if that passes through the interpreter. */
	list_anchored(w, 0, 0, 0);
	return end_list(w, LIST_EMPTY);
}
