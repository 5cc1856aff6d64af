/* A frame on x86-64: a call pushes the return address, so that lies just below the CFA. */
#pragma once

#include "window.h"

#define RETURN_ADDRESS_BYTES 8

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
