/*
 * A frame on arm64. A call leaves the return address in the link register, and the function saves
 * that where it likes: usually in a record, just above the caller's frame pointer.
 *
 * So a rule's B says where. Its low six bits count words, and its top two choose:
 *
 *	ALONE_BELOW_CFA   the return address is so far below the CFA, or with 0 still in the link register
 *	RECORD_BELOW_CFA  the record starts so far below the CFA
 *	RECORD_ABOVE_SP   the return address of the record is so far above sp
 *	ALONE_ABOVE_SP    the return address is one word less above sp, or with 0 the record is at fp
 */
#pragma once

#include "opcodes.h"
#include "window.h"

#define RETURN_ADDRESS_BYTES 8
#define CFA_ALIGNMENT 16
#define MAX_START_FUNCTION_BYTES 4096

enum saved_place { ALONE_BELOW_CFA, RECORD_BELOW_CFA, RECORD_ABOVE_SP, ALONE_ABOVE_SP };

/* As RULE_SAVED_BP gives it. */
#define SAVED(place, bytes) ((place) << 9 | (bytes))
#define IN_LINK_REGISTER SAVED(ALONE_BELOW_CFA, 0)
#define RECORD_AT_FP SAVED(ALONE_ABOVE_SP, 0)

/* Takes the signature of pointer authentication off a return address. */
INLINE u64 unsigned_address(u64 address)
{
	return address & settings.code_address_mask;
}

GLOBAL int follows_call(u64 address)
{
	return address % INSTRUCTION_BYTES == 0 && is_call(instruction(address - INSTRUCTION_BYTES));
}

/* Ruby starts a fiber by a return to its function, with x29 cleared. So that has its own entry for a return address. */
GLOBAL int is_own_entry(u64 address, u64 pc)
{
	if (pc - address >= MAX_START_FUNCTION_BYTES || follows_call(address))
		return false;

	u32 code = instruction(address);

	return code == PACIASP || pushes_record(code) || lowers_sp(code);
}

/* Moves to the caller of the frame that ends at cfa. */
INLINE enum outcome leave_frame(u32 slot, struct walk *w, u64 cfa, u64 saved)
{
	u64 place = saved >> 9, bytes = saved & 511, pc = w->lr;
	u64 at = place <= RECORD_BELOW_CFA ? cfa - bytes + 8 * place : saved == RECORD_AT_FP ? w->fp + 8 : w->sp + bytes - 8 * (place & 1);

	if (saved == IN_LINK_REGISTER) {
		if (!w->exact) /* A call has overwritten it. */
			return ASK_RULE;
	} else {
		if ((place == RECORD_BELOW_CFA || place == RECORD_ABOVE_SP || saved == RECORD_AT_FP) && !read_stack(slot, w, at - 8, &w->fp))
			return UNREADABLE;
		if (!read_stack(slot, w, at, &pc))
			return UNREADABLE;
	}
	pc = unsigned_address(pc);
	w->pc = !w->fp && is_own_entry(pc, w->pc) ? 0 : pc;
	w->sp = cfa;
	w->exact = false;
	return WALKING;
}

/* For a function that has not moved the stack pointer since it was called. */
INLINE enum outcome leave_empty_frame(u32 slot, struct walk *w, u64 sp)
{
	return leave_frame(slot, w, sp, IN_LINK_REGISTER);
}
