/* HotSpot's frames on x86-64. Each ends with the caller's rbp and the return address, and only some point rbp there. */
#pragma once

#include "../layout.h"

/* In bytes from rbp. An interpreted frame is complete once it reaches down to the last of these. */
#define SAVED_FP 0
#define RETURN_ADDRESS 8
#define FRAME_END 16
#define INTERPRETED_SENDER_SP -8
#define INTERPRETED_METHOD -24
#define INTERPRETED_LOCALS -56
#define INTERPRETED_BYTECODE -64
#define INTERPRETED_MONITORS -72
#define ENTRY_WRAPPER -48

#define MAX_NATIVE_HOPS 64
#define LOAD_RSP_FROM_THREAD 0xa78b49

/* Gives the caller of the frame that ends at an address. */
INLINE bool caller_below(u32 slot, struct walk *w, u64 end, struct position *caller)
{
	caller->sp = end;
	return read_stack(slot, w, end - FRAME_END + SAVED_FP, &caller->fp) && read_stack(slot, w, end - FRAME_END + RETURN_ADDRESS, &caller->pc);
}

/* An anchor with no pc is just above the return address of a call. */
INLINE struct position anchored_position(const struct anchor *anchor)
{
	return (struct position){anchor->pc ?: user_word(anchor->sp - sizeof(u64)), anchor->sp, anchor->fp};
}

/* The stub that thaws a continuation starts by loading rsp from a member of the thread. Returns its offset, or 0 for other code. */
INLINE u32 thawing_offset(u64 pc)
{
	u64 code = user_word(pc);

	return (code & 0xffffff) == LOAD_RSP_FROM_THREAD ? code >> 24 : 0;
}

/* One of four bits in a pointer of ZGC says how far it is shifted. */
INLINE u64 uncoloured(u64 pointer)
{
	const int lowest = 12;
	u64 colour = pointer >> lowest;

	return pointer >> (lowest + 4 - (colour >> 2 & 1) - 2 * (colour >> 1 & 1) - 3 * (colour & 1)) & -sizeof(u64);
}
