/* What the step knows of the instructions of PHP and its JIT on arm64. That moves sp as it likes, but leaves x29 to execute_ex. */
#pragma once

#include "../state.h"

#include ARCH_HEADER(frame.h)
#include ARCH_HEADER(opcodes.h)

#define WORDS_PER_SCAN 16
#define MAX_STUB_BYTES 4096

/* Where GCC's builds keep the instruction that runs. It is stored in the call only before something may ask for it. */
INLINE u64 running_instruction(const struct registers *registers)
{
	return registers->x[28];
}

/* Only the stubs that are called have a record. Each ends with its return, or with a jump back to that. */
GLOBAL int scan_some_stubs(u32 slot, u64 at)
{
	WALK(slot, 0);
	struct range *called = &TEMPORARY(struct php_walk, w)->buffer.called;

#pragma nounroll
	for (int i = 0; i < WORDS_PER_SCAN; i++, at += INSTRUCTION_BYTES) {
		u32 code = instruction(at);

		if (pushes_record(code) && at < called->from)
			called->from = at;

		u64 next = is_jump(code) ? at + branch_distance(code) : at;

		if (called->from < next && next <= at && pops_record(instruction(next)))
			called->to = at + (next == at ? 2 : 1) * INSTRUCTION_BYTES;
	}
	return 0;
}

INLINE void scan_stubs(u32 slot, struct jit_buffer *buffer, const struct jit *jit)
{
	buffer->called.from = buffer->all.to;
#pragma nounroll
	for (int i = 0; i < MAX_STUB_BYTES; i += WORDS_PER_SCAN * INSTRUCTION_BYTES)
		scan_some_stubs(slot, buffer->all.from + i);
}

INLINE u32 loop_rule(struct walk *w, const struct jit *jit, u32 pushed)
{
	return MAKE_RULE(RULE_INTERPRETER_BP, jit->frame_bytes, RECORD_AT_FP, w->step.runtime);
}

/* The caller's rule needs no sp, so the size of such a stub's frame does not matter. */
INLINE u32 called_stub_rule(const struct registers *registers, struct range stubs)
{
	u32 code = holds(stubs, registers->pc) ? instruction(registers->pc) : 0;

	return pushes_record(code) || code == MOV_SP_TO_FP || code == RET ? MAKE_RULE(RULE_SP, 0, IN_LINK_REGISTER, 0) : MAKE_RULE(RULE_BP, 16, RECORD_AT_FP, 0);
}
