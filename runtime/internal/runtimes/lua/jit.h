/*
 * LuaJIT's step, which lists a thread's Lua frames in segments: one for each entry into its virtual machine.
 *
 * Each entry puts a machine frame on the stack, which names its state. The state points at its innermost one,
 * which proves that this is no leftover. The Lua frames are a chain down the state's own stack, and one that
 * C code has called ends a segment. A trace runs within the machine frame of the interpreter that entered it.
 *
 * The hard part is where the chain starts, for the state's own base is only stored when C code may need it:
 *
 *	on a trace           the global state has the base of the function that the trace is in, and trace.h finds those inlined
 *	in the interpreter   a register has it, which is believed if the register of the pc agrees
 *	in a simple helper   fp has it
 *
 * If the chain is lost, the rest of that state's segments are empty, so that the native frames are still found.
 */
#include "jit_bytecode.h"
#include "scan.h"
#include "trace.h"

/* Where the global state has jit_base, vmstate and the compiler's array of traces. */
struct global_layout {
	u32 trace_base, machine_state, traces;
};

struct build {
	u64 machine_from, machine_to; /* its code, as offsets in the file */
	struct global_layout global;
};

const struct build *luajit_build SEC(".data.types");

ARRAY(sonde_luajit_names, struct remembered_name, REMEMBERED_NAMES);

struct jit_walk {
	union {
		struct naming naming;
		struct jit_naming jit_naming;
	};
	struct scan scan;
	struct global_layout global;
	struct jit_state state;
	struct trace_walk trace;
	bool on_trace;

	u64 frame_at; /* of the machine frame, or 0 at the end of a state */
	struct machine_frame frame;
	bool in_segment, broken;
	bool at_edge; /* the machine frame has no more Lua frames */

	/* The next Lua frame. Its base is 0 once the chain is lost. */
	u64 base, pc;
	bool pc_is_sure, repeated;

	struct frame_header header;
	struct jit_closure closure;
	struct jit_prototype prototype;
};

#define JIT_WALK(slot, otherwise) \
	WALK(slot, otherwise);    \
	struct jit_walk *j = TEMPORARY(struct jit_walk, w)

INLINE struct scan *scan_of(struct walk *w)
{
	return &TEMPORARY(struct jit_walk, w)->scan;
}

INLINE struct trace_walk *trace_of(struct walk *w)
{
	return &TEMPORARY(struct jit_walk, w)->trace;
}

INLINE struct remembered_name *remembered_name(u32 index)
{
	return element(&sonde_luajit_names, index);
}

/* As one test, so that the verifier has one path through the loop of the scan. */
INLINE bool is_candidate(struct range code, struct range other_code, const u64 *words, u64 address)
{
	const u64 both = (1ULL << 32) + 1, state = words[CANDIDATE_STATE];
	u64 wrong = (words[0] + both * LARGEST_LUA_STACK) & ~(both * (2 * LARGEST_LUA_STACK - 1));

	wrong |= state % sizeof(u64) | (state - (1 << 16)) >> 47;
	OPAQUE(wrong);
	return !wrong && (!words[CANDIDATE_PREVIOUS] || words[CANDIDATE_PREVIOUS] - address < LARGEST_STACK);
}

GLOBAL int test_candidate(u32 slot, u64 address)
{
	JIT_WALK(slot, false);
	u64 state = user_word(address + CANDIDATE_STATE * sizeof(u64));

	if (!READ(j->state, state) || j->state.type != JIT_THREAD || MACHINE_FRAME_AT(j->state.machine_frame) != address - CANDIDATE_OFFSET)
		return true;
	return add_state(&j->scan, state);
}

enum frame_kind { IN_LUA, NOT_IN_LUA, NO_FUNCTION, NO_FRAME };

INLINE enum frame_kind read_prototype(u32 slot, struct blocks *b, struct jit_walk *j, u64 code)
{
	j->closure.code = code;
	return FETCH(j->prototype, code - sizeof(j->prototype)) && j->prototype.type == JIT_PROTO ? IN_LUA : NO_FUNCTION;
}

/* Reads the header of a frame, and what it has of a function. */
INLINE enum frame_kind read_frame_at(u32 slot, struct blocks *b, struct jit_walk *j, u64 base)
{
	/* A stack has some more slots than it says, and starts with two that are no frame. It grows only when a trace is left. */
	bool in_stack = base % sizeof(u64) == 0 && base >= j->state.stack + sizeof(j->header) && base <= j->state.stack_end + 16 * sizeof(u64);

	if (j->trace.count) {
		struct inlined_frame *inlined = next_inlined(&j->trace);

		j->trace.count--;
		j->header = inlined->header;
		if (inlined->base != base)
			return NO_FRAME;
		if (!j->header.function)
			return read_prototype(slot, b, j, inlined->code);
	} else if (!in_stack || !FETCH(j->header, base - sizeof(j->header))) {
		return NO_FRAME;
	}
	if (JIT_TYPE(j->header.function) != JIT_FUNCTION && j->header.function >> 47)
		return NO_FUNCTION;
	if (!may_be_object(JIT_ADDRESS(j->header.function)) || !FETCH(j->closure, JIT_ADDRESS(j->header.function)) || j->closure.type != JIT_FUNCTION)
		return NO_FUNCTION;
	if (j->closure.not_lua)
		return NOT_IN_LUA;
	return read_prototype(slot, b, j, j->closure.code);
}

GLOBAL int read_frame(u32 slot, u64 base)
{
	JIT_WALK(slot, NO_FRAME);
	BLOCKS_OF(slot, NO_FRAME);

	return read_frame_at(slot, b, j, base);
}

/* A pc is past the instruction that runs. */
INLINE bool is_in_function(struct jit_walk *j, u64 pc)
{
	return pc - j->closure.code <= j->prototype.code_count * sizeof(u32);
}

INLINE u64 caller_base(u32 slot, struct blocks *b, u64 base, u64 pc)
{
	u32 call;

	return FETCH(call, pc - sizeof(call)) ? base - CALL_DISTANCE(call) : 0;
}

/* For an interrupted interpreter: starts the chain if a base agrees with j->pc. */
INLINE bool try_base(u32 slot, struct blocks *b, struct jit_walk *j, u64 base)
{
	enum frame_kind kind = read_frame(slot, j->base = base);
	u64 pc = j->pc;

	if (kind == NO_FRAME)
		return false;
	if (kind == IN_LUA ? is_in_function(j, pc) : kind == NOT_IN_LUA && pc - j->closure.code <= sizeof(u32))
		return true;
	/* While a frame is entered or left, the register has its link. */
	if (LINK_KIND(pc) != LINK_LUA)
		return kind != NO_FUNCTION && pc == j->header.link;
	return may_be_object(pc & -sizeof(u64)) && read_frame(slot, j->base = caller_base(slot, b, base, pc)) == IN_LUA && is_in_function(j, pc);
}

/*
 * Just after C code has entered the machine, or before it returns there, a machine frame has no Lua frames. The
 * register of the pc then has the base of that code's function, or the link to it. Returns that base, or 0.
 */
INLINE u64 find_base_at_edge(u32 slot, struct walk *w, struct jit_walk *j)
{
	u64 link = j->pc, base = link;

	if (link == LINK_C || link == LINK_PROTECTED_C)
		base = j->state.base;
	else if (link < LARGEST_LUA_STACK && link % 4 == LINK_C)
		base = BASE_REGISTER(w) == j->state.base ? j->state.base : BASE_REGISTER(w) - LINK_DISTANCE(link);
	j->at_edge = true;
	return read_frame(slot, base) == NOT_IN_LUA ? base : 0;
}

INLINE bool is_interrupted(struct walk *w, struct jit_walk *j)
{
	return w->exact && holds(j->scan.code, w->pc);
}

/* Returns the base of the innermost frame of the innermost state, or 0. It may set j->pc. */
INLINE u64 find_first_base(u32 slot, struct walk *w, struct blocks *b, struct jit_walk *j)
{
	if (is_interrupted(w, j) && w->sp + sizeof(u64) >= j->frame_at) {
		if (w->pc != w->registers.pc)
			return 0;
		j->pc = PC_REGISTER(w);
		if (try_base(slot, b, j, BASE_REGISTER(w)) || try_base(slot, b, j, w->fp) || try_base(slot, b, j, j->state.base))
			return j->base;
		return find_base_at_edge(slot, w, j);
	}

	u64 goes_on = callee_return_address(j->frame_at);

	if (!holds(j->scan.code, goes_on))
		return j->state.base;
	if (is_interrupted(w, j))
		list_unlinked_frame(w);
	if (!keeps_base_in_fp(goes_on))
		return j->state.base;
	j->pc = 0;
	return w->fp;
}

/* Returns false if there is none left. */
GLOBAL int enter_state(u32 slot)
{
	JIT_WALK(slot, false);
	BLOCKS_OF(slot, false);
	u64 state = next_state(&j->scan);

	if (!state || !READ(j->state, state))
		return false;
	j->naming.root = j->state.globals;
	j->jit_naming.index_name_at = j->state.global + j->global.trace_base + INDEX_NAME_AFTER_TRACE_BASE;
	j->frame_at = MACHINE_FRAME_AT(j->state.machine_frame);
	j->pc = user_word(j->frame_at + __builtin_offsetof(struct machine_frame, saved_pc));
	j->pc_is_sure = j->repeated = false;
	j->trace.base = user_word(j->state.global + j->global.trace_base);
	j->trace.count = 0;
	j->on_trace = holds((struct range){j->state.stack, j->state.stack_end}, j->trace.base);
	j->base = j->on_trace ? j->trace.base : j->scan.taken ? j->state.base : find_first_base(slot, w, b, j);
	j->scan.taken++;
	j->broken |= !j->base;
	return true;
}

/* While the interpreter is in a call, nothing else of its own is on the stack. Otherwise a trace's frame may be. */
GLOBAL int enter_machine_frame(u32 slot)
{
	JIT_WALK(slot, LIST_BROKEN);
	u64 at = j->frame_at;

	if (!READ(j->frame, at))
		return LIST_BROKEN;
	j->in_segment = true;
	return begin_segment(w, (struct range){at - (holds(j->scan.code, callee_return_address(at)) ? sizeof(u64) : TRACE_FRAME_BYTES), at + 1});
}

/* Starts the chain at the innermost frame that is sure. While the collector runs, the trace's number is lost. */
INLINE enum listing enter_trace(u32 slot, struct walk *w, struct blocks *b, struct jit_walk *j)
{
	struct trace_walk *t = &j->trace;
	s32 number = user_word(j->state.global + j->global.machine_state);

	j->pc = j->on_trace = 0;
	if (number == IN_INTERPRETER)
		return LIST_MORE;
	t->address = number > 0 ? user_word(user_word(j->state.global + j->global.traces) + number * sizeof(u64)) : 0;

	bool whole = t->address && FETCH(t->trace, t->address) && t->trace.type == JIT_TRACE && t->trace.number == number &&
		     find_inlined_frames(slot, w, b, t, j->frame_at);

	if (t->count)
		j->base = next_inlined(t)->base;
	return whole ? LIST_MORE : list_in_segment(w, INLINED_CALLS, 0);
}

GLOBAL int leave_machine_frame(u32 slot)
{
	JIT_WALK(slot, LIST_BROKEN);
	u64 sp = j->frame_at + sizeof(j->frame);

	j->in_segment = j->at_edge = false;
	j->frame_at = MACHINE_FRAME_AT(j->frame.previous);
	if (j->frame_at && j->frame_at < sp)
		return LIST_BROKEN;
	j->pc = j->frame_at ? user_word(j->frame_at + __builtin_offsetof(struct machine_frame, saved_pc)) : 0;
	j->pc_is_sure = false;
	return end_segment(w, j->frame.return_address, sp, j->frame.fp);
}

/* Its lines and names end it. */
GLOBAL int describe_function(u32 slot, u64 prototype)
{
	JIT_WALK(slot, false);
	struct jit_prototype *p = &j->prototype;
	bool read = READ(*p, prototype);

	j->naming.function = (struct description){
		{LUAJIT, p->first_line, p->first_line + p->line_span}, p->source, {p->lines, p->upvalue_names - p->lines},
		.code = prototype + sizeof(*p), p->constants, p->upvalue_names, .locals = {p->locals},
	};
	return read;
}

enum move { TO_FUNCTION, TO_OTHER, TO_NOWHERE };

/* Reads the next frame, into naming.caller if it is a function's. One with variable arguments comes twice, and a stand-in has none. */
INLINE enum move check_frame(u32 slot, struct walk *w, struct blocks *b, struct jit_walk *j)
{
	u64 registers = j->trace.count ? 0 : j->base; /* An inlined frame has none on the stack. */
	enum frame_kind kind = read_frame_at(slot, b, j, j->base);
	bool placed = kind == IN_LUA && is_in_function(j, j->pc);

	if (j->repeated)
		return kind == NO_FRAME ? TO_NOWHERE : TO_OTHER;
	if (kind == NO_FRAME || (j->pc_is_sure && !placed) || (kind == NO_FUNCTION && JIT_TYPE(j->header.function) != JIT_THREAD))
		return TO_NOWHERE;
	if (kind != IN_LUA) {
		j->naming.between++;
		return TO_OTHER;
	}

	u64 prototype = j->closure.code - sizeof(j->prototype);

	j->naming.caller = (struct call){
		JIT_ADDRESS(j->header.function), prototype, registers,
		function_key(slot, w, prototype, j->prototype.source, &j->prototype.source, 5),
		placed ? (j->pc - j->closure.code) / sizeof(u32) : 0,
	};
	return TO_FUNCTION;
}

/* Moves to the caller of the frame that has been read. Returns true if that was C code. */
INLINE bool follow_link(u32 slot, struct blocks *b, struct jit_walk *j)
{
	u64 link = j->header.link;
	enum link kind = LINK_KIND(link);

	j->repeated = kind == LINK_VARARG;
	j->pc_is_sure = kind == LINK_LUA;
	j->pc = kind == LINK_LUA ? link : kind == LINK_CONTINUATION ? j->header.continuation_pc : 0;
	j->base = kind == LINK_LUA ? caller_base(slot, b, j->base, link) : j->base - LINK_DISTANCE(link);
	j->broken |= !j->base;
	return kind == LINK_C || kind == LINK_PROTECTED_C || (kind == LINK_CONTINUATION && j->header.continuation == CONTINUES_CALLBACK);
}

GLOBAL int take_frame(u32 slot)
{
	JIT_WALK(slot, LIST_BROKEN);
	BLOCKS_OF(slot, LIST_BROKEN);
	struct naming *n = &j->naming;

	if (!j->frame_at)
		return enter_state(slot) ? LIST_MORE : LIST_WHOLE;
	if (!j->in_segment)
		return enter_machine_frame(slot);
	if (j->on_trace)
		return enter_trace(slot, w, b, j);

	bool has_frame = j->base && !j->at_edge && (j->frame.results >= 0 || j->base > j->state.stack - j->frame.results);

	if (has_frame) {
		enum move move = check_frame(slot, w, b, j);

		if (move == TO_NOWHERE) {
			j->broken = true;
			j->base = n->holding = 0;
			return LIST_MORE;
		}
		j->at_edge = follow_link(slot, b, j);
		if (move == TO_OTHER)
			return LIST_MORE;
	}

	enum listing listing = n->holding ? list_in_segment(w, release_held(slot, b, n, has_frame), n->held.place) : LIST_MORE;

	if (has_frame)
		hold_caller(n);
	return has_frame || listing != LIST_MORE ? listing : leave_machine_frame(slot);
}

STEP(slot)
{
	JIT_WALK(slot, 0);
	BLOCKS_OF(slot, 0);
	const struct build *build = runtime_build(w);

	if (!build)
		return 0;
	forget_blocks(b);
	start_naming(&j->naming, LUAJIT, JIT_TABLES);
	j->scan.code = (struct range){w->step.bias + build->machine_from, w->step.bias + build->machine_to};
	j->global = build->global;
	j->frame_at = j->in_segment = j->at_edge = j->broken = 0;
	if (!find_states(slot))
		return end_list(w, LIST_BROKEN);
	if (!j->scan.found && is_interrupted(w, j))
		list_unlinked_frame(w);
	if (!j->scan.found)
		return end_list(w, !w->exact && holds(j->scan.code, w->pc) ? LIST_BROKEN : LIST_EMPTY);

	enum listing listing = LIST_MORE;

	/* Not every frame is a function's. */
#pragma nounroll
	for (int i = 0; i <= 3 * MAX_DEPTH && listing == LIST_MORE; i++)
		listing = take_frame(slot);
	return end_list(w, j->broken ? LIST_BROKEN : listing);
}
