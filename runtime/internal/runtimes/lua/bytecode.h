/* What callers.h asks about a function of Lua 5.1 or 5.4. The instructions' numbers are those of lopcodes.h in Lua's source. */
#pragma once

#include "layouts.h"
#include "naming.h"

#define SEARCHED_LOCALS 1024

#define IS_CALL_51(word) ((word) % 64 - 28 < 2) /* CALL, TAILCALL */
#define TARGET_51(word) ((word) >> 6 & 255)

INLINE struct instruction decode_51(u32 word)
{
	const u32 is_constant = 256;
	u32 op = word % 64, c = word >> 14 & 511, b = word >> 23, bx = word >> 14;
	struct instruction i = {WRITES, .target = TARGET_51(word), .operand = b};

	if (op == 0) /* MOVE */
		i.action = COPIES;
	else if (op == 1) /* LOADK */
		i.action = LOADS_CONSTANT, i.operand = bx;
	else if (op == 4) /* GETUPVAL */
		i.action = GETS_UPVALUE;
	else if (op == 5) /* GETGLOBAL */
		i.action = GETS_GLOBAL, i.operand = bx;
	else if (op == 6 || op == 11) /* GETTABLE, SELF */
		i.action = c & is_constant ? GETS_FIELD : GETS_BY_REGISTER, i.operand = c % is_constant;
	else if (op == 22) /* JMP */
		i.action = JUMPS, i.operand = bx - ((1 << 17) - 1);
	else if (op - 23 < 3) /* EQ, LT, LE */
		i.action = WRITES_NOTHING;
	else if (IS_CALL_51(word))
		i.action = CALLS;
	else if (op == 36) /* CLOSURE */
		i.action = CLOSES_OVER, i.operand = bx;
	return i;
}

INLINE struct instruction decode_54(u32 word)
{
	u32 op = word % 128, is_constant = word >> 15 & 1, b = word >> 16 & 255, c = word >> 24;
	struct instruction i = {WRITES, .target = word >> 7 & 255, .operand = b};

	if (op == 0) /* MOVE */
		i.action = COPIES;
	else if (op == 3) /* LOADK */
		i.action = LOADS_CONSTANT, i.operand = word >> 15;
	else if (op == 9) /* GETUPVAL */
		i.action = GETS_UPVALUE;
	else if (op == 11 || op == 14 || (op == 20 && is_constant)) /* GETTABUP, GETFIELD, SELF */
		i.action = GETS_FIELD, i.operand = c;
	else if (op == 12 || op == 20) /* GETTABLE, SELF */
		i.action = GETS_BY_REGISTER, i.operand = c;
	else if (op == 56) /* JMP */
		i.action = JUMPS, i.operand = (word >> 7) - ((1 << 24) - 1);
	else if (op - 68 < 2) /* CALL, TAILCALL */
		i.action = CALLS;
	else if (op == 82) /* EXTRAARG */
		i.action = WRITES_NOTHING;
	return i;
}

INLINE struct instruction decode(struct naming *n, u32 word)
{
	return n->objects.dialect == LUA_54 ? decode_54(word) : decode_51(word);
}

/* In 5.1 each upvalue has a word that looks like an instruction. */
INLINE u32 closure_operands(struct naming *n, u32 child)
{
	return (u8)user_word(user_word(n->function.children + child * sizeof(u64)) + __builtin_offsetof(struct prototype_51, captured));
}

INLINE u64 constant_at(struct naming *n, u32 index)
{
	return n->function.constants + index * sizeof(struct value);
}

/* Stripped bytecode has no names. */
GLOBAL int name_upvalue(u32 slot, u32 index)
{
	NAMING(slot, false);

	return n->function.upvalue_names && name_by_string(slot, n->function.upvalue_names + index * (n->objects.dialect == LUA_54 ? 16 : 8));
}

GLOBAL int is_active(u64 address, u32 pc)
{
	struct local local;

	return READ(local, address) && local.from <= pc && pc < local.to;
}

/* The locals that are active are in the order of their registers. */
GLOBAL int name_local(u32 slot, u32 reg, u32 pc)
{
	NAMING(slot, false);

#pragma nounroll
	for (u32 i = 0; i < SEARCHED_LOCALS && i < READ_ONCE(n->function.locals.count); i++) {
		u64 address = READ_ONCE(n->function.locals.address) + i * sizeof(struct local);

		if ((s32)(reg -= is_active(address, pc)) < 0)
			return name_by_string(slot, address);
	}
	return false;
}

/* Tail calls are marked. But besides its argument, pcall may run a hook, a handler of errors, or a variable's __close. */
INLINE bool was_called(u32 slot, struct naming *n, u32 call_register, bool by_xpcall)
{
	/* The pcall of 5.4 inserts a result, and the xpcall of 5.1 swaps its arguments. */
	u32 argument = call_register + ((n->objects.dialect == LUA_54) == by_xpcall ? 1 : 2);

	return !n->between || user_word(n->caller.base + argument * sizeof(struct value)) == n->held.closure;
}
