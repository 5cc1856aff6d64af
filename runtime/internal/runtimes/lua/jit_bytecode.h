/*
 * What callers.h asks about a function of LuaJIT's. The instructions' numbers are those of lj_bc.h in its source.
 *
 * LuaJIT leaves no mark of a tail call, so the variable that a caller has called may be that of a function which has
 * gone. A name is therefore believed only if the variable holds the function that runs.
 */
#pragma once

#include "jit_layouts.h"
#include "naming.h"
#include "trace.h"

#define SEARCHED_VARIABLES 1024
#define VARIABLE_BYTES 64
#define HIDDEN_NAMES 7 /* a byte below this stands for the name of a loop's hidden variable */
#define MAX_FIELDS 4   /* as in a.b.c.d.e() */
#define MAX_ANCESTORS 8
#define MAX_COLLISIONS 64

/* A step's state starts with this. */
struct jit_naming {
	struct naming naming;
	u64 index_name_at; /* where the global state keeps the string "__index" */

	/* A place in a list of variables, and the one that was passed last. */
	u64 cursor;
	struct span variable;
	u32 from, to;
	u8 bytes[VARIABLE_BYTES];

	/* The keys that lead to the function, the last one first. */
	u64 keys[MAX_FIELDS];
	u32 key_count;
	u64 value;
	struct jit_node node;
};

#define JIT_NAMING(slot, otherwise) \
	WALK(slot, otherwise);      \
	struct jit_naming *j = TEMPORARY(struct jit_naming, w)

INLINE struct instruction decode(struct naming *n, u32 word)
{
	u32 op = word & 255, c = word >> 16 & 255, d = word >> 16;
	struct instruction i = {WRITES, .target = word >> 8 & 255, .table = word >> 24, .operand = d};

	if (op - 14 < 2) /* IST, ISF */
		i.action = WRITES_NOTHING;
	else if (op == 18) /* MOV */
		i.action = COPIES;
	else if (op == 39) /* KSTR */
		i.action = LOADS_CONSTANT;
	else if (op == 45) /* UGET */
		i.action = GETS_UPVALUE;
	else if (op == 54) /* GGET */
		i.action = GETS_GLOBAL;
	else if (op == 56) /* TGETV */
		i.action = GETS_BY_REGISTER, i.operand = c;
	else if (op == 57) /* TGETS */
		i.action = GETS_FIELD, i.operand = c;
	else if (op == 50 || op == 88) /* UCLO, JMP */
		i.action = JUMPS, i.operand = d - (1 << 15);
	else if (op - 65 < 2) /* CALLM, CALL */
		i.action = CALLS;
	return i;
}

INLINE u32 closure_operands(struct naming *n, u32 child)
{
	return 0;
}

INLINE u64 constant_at(struct naming *n, u32 index)
{
	return n->function.constants - (index + 1) * sizeof(u64);
}

/* Moves the cursor past a name, and returns false if it is too long. The list may end just before a page that is not there. */
INLINE bool pass_text(struct jit_naming *j)
{
	u64 rest = MIN_PAGE_SIZE - j->cursor % MIN_PAGE_SIZE;

	OPAQUE(rest);
	if (!READ(j->bytes, j->cursor) && (rest > sizeof(j->bytes) || bpf_probe_read_user(j->bytes, rest, (void *)j->cursor)))
		return false;
#pragma nounroll
	for (u32 size = 0; size < VARIABLE_BYTES; size++) {
		if (!j->bytes[size]) {
			j->variable = (struct span){j->cursor, size};
			j->cursor += size + 1;
			return size > 0;
		}
	}
	return false;
}

/* Seven bits a byte, of which three are enough for an instruction's index. */
INLINE u32 pass_number(struct jit_naming *j)
{
	u32 bytes, second, third;

	bpf_probe_read_user(&bytes, sizeof(bytes), (void *)j->cursor);
	second = bytes >> 7 & 1;
	third = second & bytes >> 15;
	j->cursor += 1 + second + third;
	return (bytes & 0x7f) | second * (bytes >> 1 & 0x7f << 7) | third * (bytes >> 2 & 0x7f << 14);
}

GLOBAL int pass_name(u32 slot)
{
	JIT_NAMING(slot, false);

	return pass_text(j);
}

/* A local has its name, its start after the last one's, and its length. Returns false at the end. */
GLOBAL int pass_local(u32 slot)
{
	JIT_NAMING(slot, false);
	u8 first;

	if (!READ(first, j->cursor) || !first)
		return false;
	if (first < HIDDEN_NAMES)
		j->variable = (struct span){j->cursor++};
	else if (!pass_text(j))
		return false;
	j->from += pass_number(j);
	j->to = j->from + pass_number(j);
	return true;
}

/* The witnesses are the first and the last bytes of the text, with the one that ends it. */
INLINE bool name_by_variable(struct naming *n, struct span text)
{
	n->name.text = text;
	n->name.witnesses[1] = text.address + text.count + 1 - sizeof(u64);
	n->name.witnesses[2] = text.count >= sizeof(u64) ? text.address : 0;
	return text.count > 0;
}

/* Stripped bytecode has no names. */
GLOBAL int name_upvalue(u32 slot, u32 index)
{
	JIT_NAMING(slot, false);

	j->cursor = j->naming.function.upvalue_names;
#pragma nounroll
	for (u32 i = 0; i < 256 && pass_name(slot); i++)
		if (i == index)
			return name_by_variable(&j->naming, j->variable);
	return false;
}

/* The locals that are active are in the order of their registers. */
GLOBAL int name_local(u32 slot, u32 reg, u32 pc)
{
	JIT_NAMING(slot, false);

	j->cursor = j->naming.function.locals.address;
	j->from = 0;
#pragma nounroll
	for (u32 i = 0; i < SEARCHED_VARIABLES && pass_local(slot); i++) {
		u64 active = ((u64)j->from - pc - 1 & (u64)pc - j->to) >> 63;

		OPAQUE(active);
		if ((s32)(reg -= active) < 0)
			return name_by_variable(&j->naming, j->variable);
	}
	return false;
}

/* Returns a table's own value for a string, or nil. */
GLOBAL u64 raw_field(u32 slot, u64 table, u64 key)
{
	JIT_NAMING(slot, JIT_NIL);
	struct span nodes = nodes_of(&j->naming.objects, table);

	j->node.next = nodes.address + (user_word(key + __builtin_offsetof(struct string, hash)) & (nodes.count - 1)) * sizeof(j->node);
#pragma nounroll
	for (int i = 0; i < MAX_COLLISIONS && READ(j->node, j->node.next); i++)
		if (j->node.key == JIT_VALUE(JIT_STRING, key))
			return j->node.value;
	return JIT_NIL;
}

/* Returns what a table or a userdata has for a string, by way of the tables that it inherits from. */
GLOBAL u64 field_of(u32 slot, u64 value, u64 key)
{
	JIT_NAMING(slot, JIT_NIL);

#pragma nounroll
	for (int i = 0; i < MAX_ANCESTORS && (JIT_TYPE(value) == JIT_TABLE || JIT_TYPE(value) == JIT_USERDATA); i++) {
		u64 own = JIT_TYPE(value) == JIT_TABLE ? raw_field(slot, JIT_ADDRESS(value), key) : JIT_NIL;

		if (own != JIT_NIL)
			return own;
		value = raw_field(slot, user_word(JIT_ADDRESS(value) + JIT_METATABLE), user_word(j->index_name_at));
	}
	return JIT_NIL;
}

INLINE u64 register_of(struct call *call, u32 reg)
{
	return call->base ? user_word(call->base + reg * sizeof(u64)) : JIT_NIL;
}

/* Adds the key of n->writer, if it has one. Returns whether an earlier instruction has loaded the table, or else sets j->value. */
INLINE bool take_writer(u32 slot, struct naming *n, struct jit_naming *j)
{
	struct instruction *writer = &n->writer;
	int key = key_of_writer(slot);

	if (key >= 0)
		j->keys[j->key_count++ % MAX_FIELDS] = user_word(constant_at(n, key));
	if (writer->action == COPIES)
		j->value = register_of(&n->caller, writer->operand);
	else if (writer->action == GETS_UPVALUE)
		j->value = user_word(user_word(user_word(n->caller.closure + JIT_UPVALUES + writer->operand * sizeof(u64)) + JIT_UPVALUE_VALUE));
	else if (writer->action == GETS_GLOBAL)
		j->value = JIT_VALUE(JIT_TABLE, user_word(n->caller.closure + __builtin_offsetof(struct jit_closure, environment)));
	else if (key >= 0 && writer->table < writer->target)
		j->value = register_of(&n->caller, writer->table);
	else
		return key >= 0;
	return false;
}

/* Evaluates again what the caller has called. A method is also sought in its first argument, or in the trace that has inlined it. */
INLINE bool was_called(u32 slot, struct naming *n, u32 call_register, bool by_xpcall)
{
	struct jit_naming *j = (struct jit_naming *)n;
	const u64 function = JIT_VALUE(JIT_FUNCTION, n->held.closure);

	j->key_count = 0;
	j->value = JIT_NIL;
#pragma nounroll
	for (int i = 0; i < MAX_FIELDS && take_writer(slot, n, j) && find_writer(slot, n->writer.table, n->writer.pc); i++)
		;
	if (READ_ONCE(j->key_count) &&
	    (n->held.base ? field_of(slot, register_of(&n->held, 0), j->keys[0]) == function : trace_has_field(slot, j->keys[0], n->held.closure)))
		return true;
#pragma unroll
	for (int i = MAX_FIELDS - 1; i >= 0; i--)
		if (i < READ_ONCE(j->key_count))
			j->value = field_of(slot, j->value, j->keys[i]);
	return j->value == function;
}
