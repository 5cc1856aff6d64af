/* The instructions that HotSpot generates, and a window on those around the pc. */
#pragma once

#include "frames.h"
#include "lengths.h"

#define BEFORE 128 /* j->bytes has so much code before the pc, and as much after it */

/* Instructions as they lie in memory, the first byte lowest. */
#define PUSH_RAX 0x50
#define PUSH_RBP 0x55
#define POP_RAX 0x58
#define POP_RBP 0x5d
#define POP_RDI 0x5f
#define POP_R13 0x5d41
#define RET 0xc3
#define LEAVE 0xc9
#define CALL 0xe8
#define JCC_NEAR 0x70 /* and a condition */
#define JCC_FAR 0x800f
#define JMP_NEAR 0xeb
#define JMP_FAR 0xe9
#define JA 0x870f
#define JNE 0x850f
#define JMP_RDI 0xe7ffULL
#define JMP_R13 0xe5ff41
#define JMP_BY_RBX 0x63ff
#define LOAD_BYTECODE_R13 0xc06d8b4c
#define MOV_IMMEDIATE_R10 0xba49
#define CALL_R10 0xd2ff41
#define MOV_RSP_RBP 0xec8b48ULL
#define MOV_RSP_R13 0xec8b4cULL
#define MOV_R11_RSP 0xe38b49ULL
#define LEA_ABOVE_RSP_R13 0x08246c8d4c
#define ALIGN_RSP 0xe48348
#define SUB_BYTE_RSP 0xec8348
#define SUB_LONG_RSP 0xec8148
#define ADD_BYTE_RSP 0xc48348
#define ADD_LONG_RSP 0xc48148
#define STORE_RBP_NEAR 0x246c8948
#define STORE_RBP_FAR 0x24ac8948
#define BANG_STACK 0x248489
#define POLL_NEAR 0x673b49 /* cmp n(%r15),%rsp */
#define POLL_FAR 0xa73b49
#define LOAD_POLL_PAGE 0x978b4d /* mov n(%r15),%r10 */
#define TEST_POLL_PAGE 0x028541

INLINE u64 code_at(struct java_walk *j, s64 offset, int size)
{
	return FIELD(u64, j->bytes, BEFORE + offset) & ~0ULL >> (64 - 8 * size);
}

/* Code lies after its blob's header, but may end with the last page that is in use. */
INLINE bool read_code(struct java_walk *j)
{
	u64 from = j->at.pc - BEFORE;

	return READ_INTO(j->bytes, from, 2 * BEFORE) || READ_INTO(j->bytes, from, BEFORE + rest_of_page(j->at.pc));
}

/* Returns whether an address follows a call of any kind. */
GLOBAL int follows_call(u64 address)
{
	u64 code = user_word(address - sizeof(u64));

	return (u8)(code >> 24) == CALL || (code >> 48 & 0xf8ff) == 0xd0ff || (code >> 40 & 0xf8ff) == 0x50ff || (code >> 16 & 0x38ff) == 0x10ff;
}

/* Returns how far from its end an instruction jumps, or 0. */
INLINE s64 jump_distance(u64 code)
{
	if ((code & 0xf0) == JCC_NEAR || (u8)code == JMP_NEAR)
		return (s8)(code >> 8);
	if ((code & 0xf0ff) == JCC_FAR)
		return (s32)(code >> 16);
	return (u8)code == JMP_FAR ? (s32)(code >> 8) : 0;
}

INLINE bool is_return(u64 code)
{
	return (u8)code == RET;
}

/* Returns how far an instruction moves rsp, if it has one of two forms. */
INLINE u64 moves_rsp(struct java_walk *j, s64 offset, u32 by_byte, u32 by_long)
{
	u64 code = code_at(j, offset, 7);

	return (code & 0xffffff) == by_byte ? (u8)(code >> 24) : (code & 0xffffff) == by_long ? code >> 24 : 0;
}

/* Returns whether the instructions that end so far before the pc have closed the nmethod's frame, but for rbp. */
GLOBAL int closes_frame(u32 slot, u64 before)
{
	JAVA_WALK(slot, false);
	u64 size = FIELD(s32, j->object, b->blob_frame_words) * sizeof(u64) - FRAME_END;

	return code_at(j, -before - 4, 4) == (size << 24 | ADD_BYTE_RSP) || code_at(j, -before - 7, 7) == (size << 24 | ADD_LONG_RSP);
}
