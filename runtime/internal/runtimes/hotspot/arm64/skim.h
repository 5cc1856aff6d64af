/*
 * Whether generated code has a frame at some instruction, and where. The code is read on from there, past calls and
 * conditional branches, while sp and x29 are followed. What it first does with its return address decides.
 */
#pragma once

#include "../callers.h"

#define MAX_SKIMMED 48
#define FP_REGISTER 29
#define RECORD_REGISTERS 0x781d /* x29 and x30, in a pair's fields */

enum skim_end {
	SKIM_ON,
	SKIM_UNSURE,
	SKIM_SAVES,    /* the link register will go to j->skim.record */
	SKIM_RESTORES, /* it will come from there */
	SKIM_RETURNS,  /* or leaves the blob for good, with no frame */
	SKIM_JUMPS,    /* by a register */
};

enum pair_mode { POST_INDEX = 1, PLAIN_OFFSET, PRE_INDEX };

INLINE u64 frame_bytes(struct java_walk *j)
{
	return FIELD(s32, j->object, j->build.blob_frame_words) * sizeof(u64);
}

INLINE bool is_in_prologue(struct java_walk *j, u64 address)
{
	return address < blob_part(j, j->build.code) + FIELD(s16, j->object, j->build.blob_frame_complete);
}

/* An nmethod pushes a record for some calls of leaves too, which is not that of its frame. */
INLINE enum skim_end skim_pair(struct java_walk *j, u32 code)
{
	u32 is_vector = BITS(code, 26, 1), mode = BITS(code, 23, 2);
	s64 offset = SIGNED_BITS(code, 15, 7) << (2 + (code >> 30 >> !is_vector));
	u64 place = j->skim.sp + (mode == POST_INDEX ? 0 : offset);

	if (mode != PLAIN_OFFSET)
		j->skim.sp += offset;
	if (is_vector || (code & 0x7c1f) != RECORD_REGISTERS)
		return SKIM_ON;

	bool is_own = j->site.kind == SITE_STUB || (mode == PLAIN_OFFSET ? offset + FRAME_END == frame_bytes(j) : is_in_prologue(j, j->cursor));

	if (BITS(code, 22, 1)) {
		j->skim.record = place;
		return is_own ? SKIM_RESTORES : SKIM_ON;
	}
	if (!is_own || !j->skim.linked)
		return SKIM_ON;
	j->skim.record = place;
	return SKIM_SAVES;
}

/* For add and sub with a constant, of which mov is one. */
INLINE enum skim_end skim_sum(struct java_walk *j, u32 code)
{
	u32 to = BITS(code, 0, 5), from = BITS(code, 5, 5);
	s64 amount = (s64)BITS(code, 10, 12) << 12 * BITS(code, 22, 1);
	u64 sum = (from == STACK_REGISTER ? j->skim.sp : j->skim.fp) + (BITS(code, 30, 1) ? -amount : amount);

	if (to == STACK_REGISTER && from != STACK_REGISTER && from != FP_REGISTER)
		return SKIM_UNSURE;
	if (to == STACK_REGISTER)
		j->skim.sp = sum;
	else if (to == FP_REGISTER && from == STACK_REGISTER)
		j->skim.fp = sum;
	return SKIM_ON;
}

INLINE enum skim_end skim_to_return(struct java_walk *j)
{
	return j->skim.record ? SKIM_RESTORES : j->skim.linked ? SKIM_RETURNS : SKIM_UNSURE;
}

/* Moves j->cursor past one instruction of the blob in j->object. */
GLOBAL int skim_instruction(u32 slot)
{
	JAVA_WALK(slot, SKIM_UNSURE);
	u32 code = instruction(j->cursor);

	j->cursor += is_jump(code) ? branch_distance(code) : INSTRUCTION_BYTES;
	if (code == RET || (is_jump(code) && !holds(blob_range(j), j->cursor)))
		return skim_to_return(j);
	if (jumps_by_register(code))
		return j->skim.linked && !j->skim.record ? SKIM_JUMPS : SKIM_UNSURE;
	/* The last two set sp from another register. */
	if (is_trap(code) || (code & 0x3fe0001f) == 0x0b20001f || (code & 0x7f80001f) == 0x1200001f)
		return SKIM_UNSURE;
	if ((code & 0xbf800000) == 0x91000000)
		return skim_sum(j, code);
	if ((code & 0x3a0003e0) == 0x280003e0)
		return skim_pair(j, code);
	if ((code & 0x3b2007e0) == 0x380007e0) /* one register, with sp written back */
		j->skim.sp += SIGNED_BITS(code, 12, 9);
	else if ((code & 0xbfff03e0) == 0x0cdf03e0) /* ld1, likewise; the table has its count of registers */
		j->skim.sp += (0x20013000400ULL >> 4 * BITS(code, 12, 4) & 15) * (8 << BITS(code, 30, 1));
	else if (is_call(code))
		j->skim.linked = false;
	return SKIM_ON;
}

GLOBAL int skim(u32 slot)
{
	JAVA_WALK(slot, SKIM_UNSURE);

	j->cursor = j->at.pc;
	j->skim = (struct skim){j->at.sp, j->at.fp, 0, j->arrival == FROM_EVENT && j->has_registers};
#pragma nounroll
	for (int i = 0; i < MAX_SKIMMED; i++) {
		enum skim_end end = skim_instruction(slot);

		if (end != SKIM_ON)
			return end;
	}
	return SKIM_UNSURE;
}
