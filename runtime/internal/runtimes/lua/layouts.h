/* The structures of Lua 5.1 and 5.4 that step.h reads, as far as it needs them: lstate.h and lobject.h in Lua's source. */
#pragma once

#include "objects.h"

struct value {
	u64 object;
	u8 type;
};

#define LUA_CLOSURE_54 0x46
#define TYPE_PROTO_51 9
#define TYPE_PROTO_54 10

struct state_51 {
	u64 next;
	u8 type, marked, status;
	u64 top, base, global, call, saved_pc, stack_last, stack, last_call, first_call;
	u64 sizes_and_hooks[4];
	struct value globals, environment;
	u64 open_upvalues, gray, error_jump;
};

struct call_51 {
	u64 base, function, top, saved_pc;
	s32 results, tail_calls;
};

struct closure_51 {
	u64 next;
	u8 type, marked, is_c;
	u64 gray, environment, prototype;
};

struct prototype_51 {
	u64 next;
	u8 type;
	u64 constants, code, children, lines, locals, upvalues, source;
	u32 upvalue_count, constant_count, code_count, line_count, child_count, local_count, first_line, last_line;
	u64 gray;
	u8 captured; /* its upvalues, of which the count above is that of the names */
};

/* A variable has a register from one instruction up to another. */
struct local {
	u64 name;
	u32 from, to;
};

struct call_54 {
	u64 function, top, previous, next, saved_pc, other[2];
	s32 transfer;
	u16 results, status;
};

enum { CALL_IS_C = 2, CALL_IS_FRESH = 4, CALL_IS_TAIL = 32 };

struct state_54 {
	u64 next;
	u8 type, marked, status;
	u64 top, global, call, stack_last, stack, open_upvalues, to_be_closed, gray, with_upvalues, error_jump;
	struct call_54 first_call;
	u64 hook, error_function;
	u16 c_calls, unyieldable_calls;
};

#define CLOSURE_PROTOTYPE_54 24

struct prototype_54 {
	u64 next;
	u8 type, marked, parameters, is_vararg, registers;
	u32 upvalue_count __attribute__((aligned(8)));
	u32 constant_count, code_count, line_count, child_count, local_count, line_mark_count, first_line, last_line;
	u64 constants, code, children, upvalues, lines, line_marks, locals, source;
};
