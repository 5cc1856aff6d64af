/*
 * Compiled code saves registers below its frame for a call of a leaf, as in a collector's barrier. So sp is too low
 * there, by as much as the next instructions take off the stack again. This follows those that such code is made of.
 */
#pragma once

#include "instructions.h"

#define MAX_SKIMMED 64
#define VZEROUPPER 0x77f8c5
/* C2 copies from one slot of its frame to another with these. */
#define PUSH_MEMORY 0x30ff48
#define POP_MEMORY 0x008f48

/* Returns the length of a move between registers and memory, or else 0. */
INLINE u64 move_bytes(u64 code)
{
	u8 first = code;
	u64 opcode = first == 0xc5 ? 2 : first == 0xc4 ? 3 : first == 0x62 ? 4 : 0;

	if (opcode) {
		code >>= 8 * opcode;
		return ((u8)code & 0xfe) == 0x10 || ((u8)code & 0xee) == 0x6e || ((u8)code & 0xfe) == 0x90 || (u8)code == 0xd6 ?
			       opcode + 1 + operand_bytes(code >> 8) : 0;
	}
	opcode = (first & 0xf0) == 0x40;
	code >>= 8 * opcode;
	return (u8)code == 0x89 || (u8)code == 0x8b || (u8)code == 0x8d ? opcode + 1 + operand_bytes(code >> 8) : 0;
}

/* Moves j->cursor past one instruction, and adds to j->popped. Returns false at any other kind. */
GLOBAL int skim_instruction(u32 slot)
{
	JAVA_WALK(slot, false);
	u64 code = user_word(j->cursor), length = move_bytes(code);
	u64 rex = (u8)code == 0x41, three = code & 0xffffff;
	u8 opcode = code >> 8 * rex;
	s64 amount = (three & 0xff00) == 0x8300 ? (s8)(code >> 24) : (s32)(code >> 24);

	if (three == ADD_BYTE_RSP || three == ADD_LONG_RSP || three == SUB_BYTE_RSP || three == SUB_LONG_RSP) {
		length = (three & 0xff00) == 0x8300 ? 4 : 7;
		/* That is the epilogue. */
		if (amount == j->site.frame_words * sizeof(u64) - FRAME_END && (u8)(code >> 8 * length) == POP_RBP)
			return false;
		j->popped += three == ADD_BYTE_RSP || three == ADD_LONG_RSP ? amount : -amount;
	} else if ((opcode & 0xf0) == PUSH_RAX) {
		length = 1 + rex;
		j->popped += opcode < POP_RAX ? -sizeof(u64) : sizeof(u64);
	} else if ((three & 0x38ffff) == PUSH_MEMORY || (three & 0x38ffff) == POP_MEMORY) {
		length = 2 + operand_bytes(code >> 16);
		j->popped += (three & 0x38ffff) == PUSH_MEMORY ? -sizeof(u64) : sizeof(u64);
	} else if (three == VZEROUPPER || three == CALL_R10) {
		length = 3;
	} else if ((u8)code == CALL) {
		length = 5;
	} else if ((code & 0xf8fe) == 0xb848) {
		length = 10;
	}
	j->cursor += length;
	return length != 0;
}

/* Moves j->at.sp up to the frame itself. */
GLOBAL int skip_pushed(u32 slot)
{
	JAVA_WALK(slot, 0);

	j->cursor = j->at.pc;
	j->popped = 0;
#pragma nounroll
	for (int i = 0; i < MAX_SKIMMED && skim_instruction(slot); i++)
		;
	if (j->popped > 0)
		j->at.sp += j->popped;
	return 0;
}
