/* V8's frames, and a thread's own variables, on x86-64. Offsets are from the frame pointer. */
#pragma once

#include "../frames.h"

#define USER_ADDRESS_BITS 47

/* The native caller's frame starts so far above that of an entry, and of a regular expression. */
#define ENTRY_END FRAME_END
#define REGEXP_END FRAME_END

/* Up to Node.js 20 that has no marker, and is known by the string that it searches. */
#define REGEXP_SUBJECT FRAME_MARKER

/* An entry frame saves these fields of the isolate, the last two only from Node.js 24. Its handler follows. */
#define ENTRY_EXIT_FP -64
#define ENTRY_FAST_FP -72
#define ENTRY_FAST_PC -80
#define ENTRY_HANDLER(saves_fast_call) ((saves_fast_call) ? -104 : -88)

/* More than an exit frame has below its frame pointer. */
#define MAX_EXIT_BYTES 256

/* Code without a frame has its return address on top of the stack, or else under the frame pointer that it has pushed. */
#define RETURN_ADDRESS_GUESSES 2

/* Returns the table of the modules' thread-local blocks. */
INLINE u64 thread_modules(u64 thread_pointer)
{
	return user_word(thread_pointer + sizeof(u64));
}

/* A function that was given more arguments than it has parameters drops them while r10 holds its return address. Returns that, or 0. */
INLINE u64 held_return_address(const struct registers *r)
{
	const u64 push_and_return = 0xc35241, drop_arguments = 0xcc248d48;
	u64 code = user_word(r->pc);

	return (code & 0xffffff) == push_and_return || code << 8 == (push_and_return << 32 | drop_arguments) << 8 ? r->r10 : 0;
}

INLINE u64 unsigned_address(u64 address)
{
	return address;
}

INLINE bool follows_call(u64 address)
{
	u64 code = user_word(address - sizeof(u64));

	/* To an offset, to a register, or to an address a little above one. */
	return (code >> 24 & 0xff) == 0xe8 || (code >> 48 & 0xf8ff) == 0xd0ff || (code >> 40 & 0xf8ff) == 0x50ff;
}
