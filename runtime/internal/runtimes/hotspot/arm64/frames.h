/* HotSpot's frames on arm64. Unlike those of C, each ends with its record, and only some point x29 there. */
#pragma once

#include "../layout.h"

#include ARCH_HEADER(frame.h)

/* In bytes from x29. */
#define SAVED_FP 0
#define RETURN_ADDRESS 8
#define FRAME_END 16
#define INTERPRETED_SENDER_SP -8
#define INTERPRETED_METHOD -24
#define INTERPRETED_LOCALS -64
#define INTERPRETED_BYTECODE -72
#define ENTRY_WRAPPER -64

#define LOAD_X8_FROM_THREAD 0xf9400388 /* and an offset */
#define MOV_X8_TO_SP 0x9100011f

/* Gives the caller of the frame that ends at an address. */
INLINE bool caller_below(u32 slot, struct walk *w, u64 end, struct position *caller)
{
	caller->sp = end;
	if (!read_stack(slot, w, end - FRAME_END + SAVED_FP, &caller->fp) || !read_stack(slot, w, end - FRAME_END + RETURN_ADDRESS, &caller->pc))
		return false;
	caller->pc = unsigned_address(caller->pc);
	return true;
}

/* An anchor with no pc is just above the record of a call. */
INLINE struct position anchored_position(const struct anchor *anchor)
{
	return (struct position){unsigned_address(anchor->pc ?: user_word(anchor->sp - sizeof(u64))), anchor->sp, anchor->fp};
}

/* The stub that thaws a continuation starts by loading sp from a member of the thread. Returns its offset, or 0 for other code. */
INLINE u32 thawing_offset(u64 pc)
{
	u64 code = user_word(pc);

	return (code & 0xffffffffffc003ff) == ((u64)MOV_X8_TO_SP << 32 | LOAD_X8_FROM_THREAD) ? BITS(code, 10, 12) * sizeof(u64) : 0;
}

/* A pointer of ZGC has its colour in the lowest bits. */
INLINE u64 uncoloured(u64 pointer)
{
	return pointer >> 16;
}
