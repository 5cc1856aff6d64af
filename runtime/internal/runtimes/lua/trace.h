/*
 * The calls that LuaJIT has inlined into a trace, which have no frames on the Lua stack.
 *
 * A trace has snapshots, from which the interpreter takes over if a guard fails. Each has the frames that were open at
 * its place in the machine code. But between two of them a trace may leave some calls and make others, of which nothing
 * is kept. So the frames that are sure are those that the snapshots before and after the pc share. They are all
 * there is if the two agree, and the trace has no other function among its constants.
 */
#pragma once

#include "jit_layouts.h"

#include ARCH_HEADER(machine_frame.h)

#define MAX_INLINED 16
#define MAX_SNAPSHOT_ENTRIES 256
#define SEARCHED_CONSTANTS 1024
#define SEARCHED_GUARDS 4096

struct inlined_frame {
	u64 base;
	struct frame_header header;
	u64 code; /* if the header has no function, because the trace takes any closure of one */
};

/* A place among a snapshot's entries, with the last three that have been passed: the most recent first. */
struct snapshot_cursor {
	u64 at, end;
	u32 entries[3];
};

struct trace_walk {
	u64 address, base; /* the base is that of the function that the trace is in */
	struct jit_trace trace;
	struct snapshot_cursor cursors[2];
	u64 constant;
	struct jit_instruction guard, operand;
	u32 count; /* of the frames that have yet to be taken, the outermost first */
	struct inlined_frame frames[MAX_INLINED];
};

INLINE struct trace_walk *trace_of(struct walk *w);

#define TRACE_WALK(slot, otherwise) \
	WALK(slot, otherwise);      \
	BLOCKS_OF(slot, otherwise); \
	struct trace_walk *t = trace_of(w)

/* It means nothing if there is none left. */
INLINE struct inlined_frame *next_inlined(struct trace_walk *t)
{
	u64 index = t->count - 1;

	OPAQUE(index);
	return &t->frames[index % MAX_INLINED];
}

INLINE u64 snapshot_at(struct trace_walk *t, u64 index)
{
	return t->trace.snapshots + index * sizeof(struct jit_snapshot);
}

GLOBAL int starts_by(u32 slot, u32 index, u32 offset)
{
	TRACE_WALK(slot, false);
	struct jit_snapshot snapshot;

	return index < t->trace.snapshot_count && FETCH(snapshot, snapshot_at(t, index)) && snapshot.code_offset <= offset;
}

/* After the last one, a trace goes on in the function that it is in, or in one whose frames it has stored. */
INLINE bool open_snapshot(u32 slot, struct blocks *b, struct trace_walk *t, u32 index, struct snapshot_cursor *cursor)
{
	struct jit_snapshot snapshot = {};

	if (index < t->trace.snapshot_count && !FETCH(snapshot, snapshot_at(t, index)))
		return false;

	u64 entries = t->trace.entries + snapshot.first_entry * sizeof(u32);

	*cursor = (struct snapshot_cursor){entries, entries + snapshot.entry_count * sizeof(u32)};
	return true;
}

/* Returns whether the cursor has more to pass before the link of a frame. At the end it has no entry. */
GLOBAL int pass_entry(u32 slot, u32 side)
{
	TRACE_WALK(slot, false);
	struct snapshot_cursor *cursor = &t->cursors[side % 2];
	u32 entry = 0;

	if (cursor->at < cursor->end)
		FETCH(entry, cursor->at);
	cursor->at += sizeof(entry);
	cursor->entries[2] = cursor->entries[1];
	cursor->entries[1] = cursor->entries[0];
	cursor->entries[0] = entry;
	return entry && !(entry & ENTRY_IS_LINK);
}

INLINE u64 reference_at(struct trace_walk *t, u32 reference)
{
	return t->trace.instructions + reference * sizeof(u64);
}

/* Returns 0 if the value is computed. */
INLINE u64 value_of(u32 slot, struct blocks *b, struct trace_walk *t, u16 reference)
{
	return reference < FIRST_FIXED_REFERENCE ? fetch_word(slot, b, reference_at(t, reference + 1)) : 0;
}

/* Returns 0 if the entry is not for that slot of the stack, or its value is computed. */
INLINE u64 constant_of(u32 slot, struct blocks *b, struct trace_walk *t, u32 entry, u32 stack_slot)
{
	return ENTRY_SLOT(entry) == stack_slot ? value_of(slot, b, t, entry) : 0;
}

/* A trace that is compiled after another was freed may get its address. */
INLINE u64 trace_key(struct walk *w, struct trace_walk *t, u64 question)
{
	return code_key(w, t->address, mix(mix(mix(t->trace.code, t->trace.start), t->trace.instructions + t->trace.code_size), question));
}

/* Returns the bytecode that an instruction demands of a computed closure, or 0. */
GLOBAL u64 guarded_code(u32 slot, u32 reference, u32 closure)
{
	WALK(slot, 0);
	struct trace_walk *t = trace_of(w);
	struct jit_instruction *guard = &t->guard, *operand = &t->operand;

	if (!READ(*guard, reference_at(t, reference)) || guard->operation != GUARDS_EQUAL)
		return 0;
	if (!READ(*operand, reference_at(t, guard->first)) || operand->first != closure || operand->second != CODE_OF_CLOSURE)
		return 0;
	return READ(*operand, reference_at(t, guard->second)) && operand->operation == POINTER_CONSTANT ? user_word(reference_at(t, guard->second + 1)) : 0;
}

#define NO_CODE 1

/* A side trace may have left the guard to its parent. */
INLINE u64 find_guarded_code(u32 slot, struct walk *w, struct trace_walk *t, u16 closure)
{
	u64 key = trace_key(w, t, -1 - closure), code = recall_code(key);

	if (code)
		return code;
#pragma nounroll
	for (u32 i = 0; i < SEARCHED_GUARDS && !code && FIRST_INSTRUCTION + i < READ_ONCE(t->trace.instruction_end); i++)
		code = guarded_code(slot, FIRST_INSTRUCTION + i, closure);
	remember_code(key, code ?: NO_CODE);
	return code ?: NO_CODE;
}

enum sharing { SHARES_FRAME, SHARES_ALL, SHARES_NO_MORE };

/* Adds the next frame, if both snapshots have it. Equal constants have the same reference. */
GLOBAL int take_shared_frame(u32 slot)
{
	TRACE_WALK(slot, SHARES_NO_MORE);
	u32 *one = t->cursors[0].entries, *other = t->cursors[1].entries;

#pragma nounroll
	for (int i = 0, side = 0; i < 2 * MAX_SNAPSHOT_ENTRIES && side < 2; i++) {
		side += !pass_entry(slot, side);
		OPAQUE(side);
	}
	if (!one[0] && !other[0])
		return SHARES_ALL;
	if (one[0] != other[0] || one[1] != other[1] || (one[2] & ENTRY_IS_CONTINUATION && one[2] != other[2]) || t->count >= MAX_INLINED)
		return SHARES_NO_MORE;

	/* The first two slots lie below the base. They have entries if a tail call has replaced the function that the trace was in. */
	u32 link = ENTRY_SLOT(one[0]);
	u64 index = t->count, base = t->base + (link - 1) * sizeof(u64);

	OPAQUE(index);

	struct inlined_frame *frame = &t->frames[index % MAX_INLINED];

	frame->base = base;
	frame->header.continuation = ~0ULL;
	frame->header.continuation_pc = constant_of(slot, b, t, one[2], link - 2);
	frame->header.function = constant_of(slot, b, t, one[1], link - 1);
	frame->header.link = link == 1 ? fetch_word(slot, b, base - sizeof(u64)) : constant_of(slot, b, t, one[0], link);
	frame->code = frame->header.function || ENTRY_SLOT(one[1]) != link - 1 ? NO_CODE : find_guarded_code(slot, w, t, one[1]);
	if (!frame->header.function && frame->code == NO_CODE)
		return SHARES_NO_MORE;
	t->count++;
	return SHARES_FRAME;
}

INLINE u64 code_of(u64 closure)
{
	return user_word(JIT_ADDRESS(closure) + __builtin_offsetof(struct jit_closure, code));
}

enum constant_kind { HARMLESS, OTHER_FUNCTION, NO_CONSTANT };

/* Moves on by one of the trace's constants. */
GLOBAL int pass_constant(u32 slot)
{
	TRACE_WALK(slot, OTHER_FUNCTION);
	struct jit_constant constant;
	struct jit_closure closure;

	if (t->constant >= FIRST_FIXED_REFERENCE)
		return NO_CONSTANT;
	if (!FETCH(constant, reference_at(t, t->constant)))
		return OTHER_FUNCTION;
	t->constant += HAS_VALUE(constant.instruction.operation) ? 2 : 1;
	if (constant.instruction.operation != OBJECT_CONSTANT || (CONSTANT_TYPE(constant) != JIT_FUNCTION && CONSTANT_TYPE(constant) != JIT_PROTO))
		return HARMLESS;
	if (CONSTANT_TYPE(constant) == JIT_PROTO)
		closure.code = constant.value + sizeof(struct jit_prototype);
	else if (!FETCH(closure, constant.value))
		return OTHER_FUNCTION;
	else if (closure.not_lua)
		return HARMLESS;
#pragma nounroll
	for (u32 i = 0; i < MAX_INLINED && i < READ_ONCE(t->count); i++)
		if ((t->frames[i].header.function ? code_of(t->frames[i].header.function) : t->frames[i].code) == closure.code)
			return HARMLESS;
	return code_of(user_word(t->base - 2 * sizeof(u64))) == closure.code ? HARMLESS : OTHER_FUNCTION;
}

/* Returns whether the trace knows of a Lua function besides those of the frames at a snapshot. */
GLOBAL int has_other_functions(u32 slot, u32 snapshot)
{
	WALK(slot, true);
	struct trace_walk *t = trace_of(w);
	u64 key = trace_key(w, t, snapshot);
	enum constant_kind kind = recall_code(key);

	t->constant = t->trace.first_constant;
#pragma nounroll
	for (int i = 0; i < SEARCHED_CONSTANTS && kind == HARMLESS; i++)
		kind = pass_constant(slot);
	if (t->constant != t->trace.first_constant)
		remember_code(key, kind);
	return kind != NO_CONSTANT;
}

/* For the trace at t->address, within a machine frame. Finds the frames that are sure, and returns whether there are no others. */
INLINE bool find_inlined_frames(u32 slot, struct walk *w, struct blocks *b, struct trace_walk *t, u64 machine_frame)
{
	struct range code = {t->trace.code, t->trace.code + t->trace.code_size};
	u64 pc = w->pc - 1 + w->exact;
	u32 index = 0;

	if (!holds(code, pc))
		pc = trace_return_address(machine_frame, t->trace.stack_bytes) - 1;
	/* Before 2021 a snapshot had something else for its offset, which was never 0. */
	if (!holds(code, pc) || !starts_by(slot, 0, 0))
		return false;
#pragma nounroll
	for (u32 step = 1 << 15; step; step /= 2) {
		if (step < t->trace.snapshot_count)
			index += step * starts_by(slot, index + step, pc - code.from);
		OPAQUE(index);
	}
	if (!open_snapshot(slot, b, t, index, &t->cursors[0]) || !open_snapshot(slot, b, t, index + 1, &t->cursors[1]))
		return false;

	enum sharing sharing = SHARES_FRAME;

#pragma nounroll
	for (int i = 0; i <= MAX_INLINED && sharing == SHARES_FRAME; i++)
		sharing = take_shared_frame(slot);
	return sharing == SHARES_ALL && !has_other_functions(slot, index);
}

/* Such a guard compares a closure with what has been loaded from a node, which has been found by a constant key. */
GLOBAL int is_field_guard(u32 slot, u32 reference, u64 key, u64 closure)
{
	TRACE_WALK(slot, false);
	struct jit_instruction i;

	return FETCH(i, reference_at(t, reference)) && i.operation == GUARDS_EQUAL && value_of(slot, b, t, i.second) == closure &&
	       FETCH(i, reference_at(t, i.first)) && FETCH(i, reference_at(t, i.first)) && FETCH(i, reference_at(t, i.second)) &&
	       i.operation == KEY_CONSTANT && value_of(slot, b, t, i.first) == key;
}

/* Returns whether the trace has found a closure in some table under a string. */
GLOBAL int trace_has_field(u32 slot, u64 key, u64 closure)
{
	WALK(slot, false);
	struct trace_walk *t = trace_of(w);

#pragma nounroll
	for (u32 i = 0; closure && i < SEARCHED_GUARDS && FIRST_INSTRUCTION + i < READ_ONCE(t->trace.instruction_end); i++)
		if (is_field_guard(slot, FIRST_INSTRUCTION + i, key, closure))
			return true;
	return false;
}
