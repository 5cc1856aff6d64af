/* The structures of LuaJIT 2.1 that jit.h reads, with 64-bit references: lj_obj.h and lj_frame.h in its source. */
#pragma once

#include "objects.h"

#define JIT_TABLES ((struct table_layout){.nodes = 40, .log_size = 52, .node_size = 24})

#define JIT_NIL (~0ULL)
#define JIT_VALUE(type, address) (~(u64)(type) << 47 | (address))
#define JIT_METATABLE 32 /* of a table or a userdata */
#define JIT_UPVALUES 40  /* of a closure */
#define JIT_UPVALUE_VALUE 32
#define INDEX_NAME_AFTER_TRACE_BASE 48 /* in the global state */

struct jit_node {
	u64 value, key, next;
};

struct jit_state {
	u64 next;
	u8 marked, type;
	u64 global, gray, base, top, stack_end, stack, open_upvalues, globals, machine_frame;
};

/* The low bits of a pointer to a machine frame are flags. */
#define MACHINE_FRAME_AT(pointer) ((pointer) & ~3ULL)

/* Both of a machine frame's numbers are at most the size of a Lua stack. */
#define LARGEST_LUA_STACK (1 << 20)

struct jit_closure {
	u64 next;
	u8 marked, type, not_lua;
	u64 environment, gray;
	u64 code; /* which for a Lua function follows its prototype */
};

struct jit_prototype {
	u64 next;
	u8 marked, type, parameters, registers;
	u32 code_count, unused;
	u64 gray, constants, upvalues;
	u32 object_count, number_count, size, flags;
	u64 source;
	u32 first_line, line_span;
	u64 lines, upvalue_names, locals;
};

/* What lies just below a frame's base. The first two are a continuation's. */
struct frame_header {
	u64 continuation, continuation_pc, function, link;
};

/* A link is the caller's pc, or else one of these and the distance to the caller's base. */
enum link { LINK_LUA, LINK_C, LINK_CONTINUATION, LINK_VARARG, LINK_PROTECTED_C = 5 };
#define LINK_KIND(link) ((link) % 4 ? (link) % 8 : LINK_LUA)
#define LINK_DISTANCE(link) ((link) & ~7ULL)
#define CONTINUES_CALLBACK 1

/* A call's operand A is the register of the function, which with the link comes before the callee's base. */
#define CALL_DISTANCE(instruction) ((((instruction) >> 8 & 255) + 2) * sizeof(u64))

/* The rest is from lj_jit.h and lj_ir.h. */
struct jit_trace {
	u64 next;
	u8 marked, type;
	u16 snapshot_count;
	u32 instruction_end;
	u64 unused, gray, instructions;
	u32 first_constant, entry_count;
	u64 snapshots, entries, prototype, start;
	u32 first_instruction, code_size;
	u64 code;
	u32 loop;
	u16 children, stack_bytes, number;
};

#define IN_INTERPRETER (-1) /* for the state of the machine, which on a trace is its number */

struct jit_snapshot {
	u32 first_entry;
	u16 reference, code_offset;
	u8 slots, top, entry_count, exits;
};

/* An entry has a slot of the stack, flags, and the reference of the instruction that gives its value. */
#define ENTRY_SLOT(entry) ((entry) >> 24)
enum { ENTRY_IS_LINK = 1 << 16, ENTRY_IS_CONTINUATION = 1 << 17 };

/* Constants have the references below those of true, false and nil, and instructions those above. */
#define FIRST_INSTRUCTION 0x8000
#define FIRST_FIXED_REFERENCE (FIRST_INSTRUCTION - 3)

struct jit_instruction {
	u16 first, second;
	u8 type, operation;
};

enum { GUARDS_EQUAL = 8, OBJECT_CONSTANT = 24, POINTER_CONSTANT, KEY_CONSTANT = 30 };
#define CODE_OF_CLOSURE 2 /* among the members that an instruction may load */

struct jit_constant {
	struct jit_instruction instruction;
	u64 value; /* in the place of the next one */
};

#define CONSTANT_TYPE(constant) ((constant).instruction.type & 31)
/* KGC, KPTR, KKPTR, KNUM and KINT64 */
#define HAS_VALUE(operation) (0x37000000 >> (operation) % 32 & 1)
