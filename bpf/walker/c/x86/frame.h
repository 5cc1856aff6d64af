/* A frame on x86-64: a call pushes the return address, so that lies just below the CFA. */
#pragma once

#include "window.h"

#define RETURN_ADDRESS_BYTES 8
#define CFA_ALIGNMENT 16

/* Whether the bytes before an address are those of a direct or an indirect call. */
GLOBAL int follows_call(u64 address)
{
	u64 code = user_word(address - sizeof(code));

#define STARTS(length, mask, bits) ((code >> 8 * (sizeof(code) - (length)) & (mask)) == (bits))
	return STARTS(5, 0xff, 0xe8) || STARTS(2, 0x38ff, 0x10ff) || STARTS(3, 0xb8ff, 0x10ff) || STARTS(4, 0xffff, 0x54ff) ||
	       STARTS(6, 0x78ff, 0x10ff) || STARTS(7, 0x7fff, 0x14ff);
#undef STARTS
}

/* Moves to the caller of the frame that ends at cfa. Its rbp is saved that many bytes below, or is unchanged. */
INLINE enum outcome leave_frame(u32 slot, struct walk *w, u64 cfa, u64 saved_fp)
{
	if (saved_fp && !read_stack(slot, w, cfa - saved_fp, &w->fp))
		return UNREADABLE;
	if (!read_stack(slot, w, cfa - RETURN_ADDRESS_BYTES, &w->pc))
		return UNREADABLE;
	w->sp = cfa;
	w->exact = false;
	return WALKING;
}

/* For a function that has not moved the stack pointer since it was called. */
INLINE enum outcome leave_empty_frame(u32 slot, struct walk *w, u64 sp)
{
	return leave_frame(slot, w, sp + RETURN_ADDRESS_BYTES, 0);
}
