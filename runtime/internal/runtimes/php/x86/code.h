/* What the step knows of the instructions of PHP and its JIT. */
#pragma once

#include "../state.h"

/* Where GCC's builds keep the instruction that runs. It is stored in the call only before something may ask for it. */
INLINE u64 running_instruction(const struct registers *registers)
{
	return registers->r15;
}

/* Both have 32 bits of operand after these three bytes. */
#define SUBTRACT_FROM_RSP 0xec8148
#define ADD_TO_RSP 0xc48148
#define LONG_FORM_MASK 0xfffffe00ffffffULL /* also asks for an operand below 512 */
#define LONG_FORM_SIZE 7
#define SUBTRACT_8_FROM_RSP 0x08ec8348

#define SCAN_STEP 64
#define MAX_STUB_BYTES 4096

/* The next two return the first address with some bytes, or 0. */
GLOBAL u64 find_bytes_nearby(u64 from, u64 bytes, u64 mask)
{
#pragma nounroll
	for (int i = 0; i < SCAN_STEP; i++)
		if ((user_word(from + i) & mask) == bytes)
			return from + i;
	return 0;
}

GLOBAL u64 find_bytes(u64 from, u64 bytes, u64 mask)
{
	u64 found = 0;

#pragma nounroll
	for (int i = 0; i < MAX_STUB_BYTES && from && !found; i += SCAN_STEP)
		found = find_bytes_nearby(from + i, bytes, mask);
	return found;
}

/* The exit is the only stub that needs much room. Those that are called come last, and only align the stack. */
INLINE void scan_stubs(u32 slot, struct jit_buffer *buffer, const struct jit *jit)
{
	u64 saves = find_bytes(buffer->all.from, SUBTRACT_FROM_RSP, LONG_FORM_MASK);
	u64 restores = find_bytes(saves, ADD_TO_RSP, LONG_FORM_MASK);
	u64 called = find_bytes(restores, SUBTRACT_8_FROM_RSP, (u32)-1);

	buffer->called.from = called ?: buffer->all.to;
	if (!called)
		return;

	u64 last = find_bytes(called, jit->last_stub_bytes, -1);

	buffer->called.to = last ? last + sizeof(jit->last_stub_bytes) : 0;
	buffer->exit = (struct range){saves + LONG_FORM_SIZE, restores + 1};
	buffer->exit_bytes = (u32)(user_word(restores) >> 24);
}

/* For code that runs in the frame of execute_ex, with so many bytes below that. */
INLINE u32 loop_rule(struct walk *w, const struct jit *jit, u32 pushed)
{
	return MAKE_RULE(RULE_INTERPRETER_SP, jit->frame_bytes + pushed, jit->saved_fp, w->step.runtime);
}

/* At its first and last instruction, such a stub has only its return address. */
INLINE u32 called_stub_rule(const struct registers *registers, struct range stubs)
{
	return MAKE_RULE(RULE_SP, holds(stubs, registers->pc) && registers->sp % 16 ? 8 : 16, 0, 0);
}
