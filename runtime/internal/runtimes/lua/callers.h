/*
 * Finding the variable or field that a caller took a function from. naming.h includes this.
 *
 * The caller stands at a call of what a register holds. Going back through its bytecode, the first instruction that
 * writes the register says where that came from, unless a jump may have passed over it, as in (f or g)().
 * This goes further than a traceback in one way: what pcall or xpcall calls is their first argument.
 */
#pragma once

#define SEARCHED_INSTRUCTIONS 512
#define NO_PC (-1)

#define WORD_PCALL 0x006c6c616370ULL
#define WORD_XPCALL 0x006c6c61637078ULL

/* A step defines these. They are about n->function, which is the caller's. */
INLINE struct instruction decode(struct naming *n, u32 word);
/* Returns how many words after an instruction that makes a closure are its operands. */
INLINE u32 closure_operands(struct naming *n, u32 child);
/* Returns the address at which the function keeps a constant. */
INLINE u64 constant_at(struct naming *n, u32 index);
/* Each of these fills in the text and the later witnesses of n->name, if it returns true. */
GLOBAL int name_local(u32 slot, u32 reg, u32 pc);
GLOBAL int name_upvalue(u32 slot, u32 index);
/* Returns whether the function that is held is indeed what n->writer has loaded for the call. */
INLINE bool was_called(u32 slot, struct naming *n, u32 call_register, bool by_xpcall);

INLINE u64 instruction_at(struct naming *n, s32 pc)
{
	return n->function.code + pc * sizeof(u32);
}

INLINE void read_instruction(struct naming *n, s32 pc)
{
	u32 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)instruction_at(n, pc));
	n->instruction = decode(n, word);
	n->instruction.pc = pc;
}

/* Goes back by one instruction. Returns false once no earlier one can matter. */
GLOBAL int pass_instruction(u32 slot)
{
	NAMING(slot, false);
	struct instruction *i = &n->instruction;

	if (i->pc <= 0)
		return false;
	read_instruction(n, i->pc - 1);
	if (i->action == JUMPS) {
		s32 target = i->pc + 1 + i->operand;

		if (n->writer.pc == NO_PC || target <= n->writer.pc || target > n->used_at)
			return true;
		n->writer.pc = NO_PC;
		return false;
	}
	if (i->action == CLOSES_OVER && n->writer.pc <= i->pc + (s32)closure_operands(n, i->operand))
		n->writer.pc = NO_PC;
	if (n->writer.pc == NO_PC && i->target == n->sought && i->action != WRITES_NOTHING)
		n->writer = *i;
	return true;
}

/* Returns whether n->writer is what has written a register for the instruction at pc. */
INLINE bool search_for_writer(u32 slot, struct naming *n, u32 reg, u32 pc)
{
	n->sought = reg;
	n->used_at = n->instruction.pc = pc;
	n->writer.pc = NO_PC;
#pragma nounroll
	for (int i = 0; i < SEARCHED_INSTRUCTIONS && pass_instruction(slot); i++)
		;
	return READ_ONCE(n->writer.pc) != NO_PC;
}

GLOBAL int find_writer(u32 slot, u32 reg, u32 pc)
{
	NAMING(slot, false);

	return search_for_writer(slot, n, reg, pc);
}

/* Returns the constant that n->writer has for its key, or -1. One that does not fit in the instruction is loaded just before. */
GLOBAL int key_of_writer(u32 slot)
{
	NAMING(slot, -1);
	struct instruction writer = n->writer;

	if (writer.action == GETS_GLOBAL || writer.action == GETS_FIELD)
		return writer.operand;
	if (writer.action != GETS_BY_REGISTER || writer.operand < writer.target)
		return -1;

	bool loaded = search_for_writer(slot, n, writer.operand, writer.pc) && n->writer.pc == writer.pc - 1 && n->writer.action == LOADS_CONSTANT;
	int key = loaded ? n->writer.operand : -1;

	n->writer = writer;
	return key;
}

/* Takes the string that is kept at an address for the name. */
GLOBAL int name_by_string(u32 slot, u64 kept_at)
{
	NAMING(slot, false);
	u64 string = user_word(kept_at);

	if (n->objects.dialect == LUAJIT)
		string = JIT_ADDRESS(string);
	n->name.text = text_of(&n->objects, string);
	n->name.witnesses[1] = kept_at;
	n->name.witnesses[2] = witness_of(&n->objects, string);
	return n->name.text.count > 0;
}

INLINE bool name_register(u32 slot, struct naming *n, u32 reg, u32 pc)
{
	if (!find_writer(slot, reg, pc))
		return false;
	n->name = (struct name){.witnesses = {instruction_at(n, n->writer.pc) & -sizeof(u64)}};
	if (n->writer.action == COPIES)
		return name_local(slot, n->writer.operand, n->writer.pc);
	if (n->writer.action == GETS_UPVALUE)
		return name_upvalue(slot, n->writer.operand);

	int key = key_of_writer(slot);

	return key >= 0 && name_by_string(slot, constant_at(n, key));
}

/* Returns whether it has filled in n->name. */
INLINE bool find_name_in_caller(u32 slot, struct naming *n)
{
	s32 pc = n->caller.place - 1;

	if (pc < 0)
		return false;
	read_instruction(n, pc);

	u32 reg = n->instruction.target;

	if (n->instruction.action != CALLS || !name_register(slot, n, reg, pc))
		return false;
	if (!n->between)
		return was_called(slot, n, reg, false);

	s32 loaded_at = n->writer.pc;
	bool by_xpcall = is_word(n->name.text, WORD_XPCALL, sizeof("xpcall") - 1);

	return (by_xpcall || is_word(n->name.text, WORD_PCALL, sizeof("pcall") - 1)) &&
	       name_register(slot, n, reg + (n->objects.dialect == LUAJIT ? 2 : 1), pc) && n->writer.pc > loaded_at && was_called(slot, n, reg, by_xpcall);
}
