/* V8's frames, and a thread's own variables, on x86-64. Offsets are from the frame pointer. */
#pragma once

#include "window.h"

#define FRAME_RETURN 8
#define FRAME_END 16
#define FRAME_MARKER -8 /* a JavaScript frame has its context there */
#define FRAME_FUNCTION -16
#define FRAME_BYTECODE -32
#define FRAME_BYTECODE_OFFSET -40

/* The same, for a JavaScript frame that is read whole. */
struct script_frame {
	u64 bytecode_offset, bytecode, arguments, function, context, caller_fp, caller_pc;
};

/* An entry frame saves these fields of the isolate, the last two only from Node.js 24. Its handler follows. */
#define ENTRY_EXIT_FP -64
#define ENTRY_FAST_FP -72
#define ENTRY_FAST_PC -80
#define ENTRY_HANDLER(saves_fast_call) ((saves_fast_call) ? -104 : -88)

/* More than an exit frame has below its frame pointer. */
#define MAX_EXIT_BYTES 256

/* Code without a frame has its return address on top of the stack, or else under the frame pointer that it has pushed. */
#define RETURN_ADDRESS_GUESSES 2

/* From the thread pointer: where the table of the modules' thread-local blocks is. */
#define THREAD_MODULES 8

/* A function that was given more arguments than it has parameters drops them while r10 holds its return address. Returns that, or 0. */
INLINE u64 held_return_address(const struct registers *r)
{
	const u64 push_and_return = 0xc35241, drop_arguments = 0xcc248d48;
	u64 code = user_word(r->pc);

	return (code & 0xffffff) == push_and_return || code << 8 == (push_and_return << 32 | drop_arguments) << 8 ? r->r10 : 0;
}

INLINE bool follows_call(u64 address)
{
	u64 code = user_word(address - sizeof(u64));

	/* To an offset, to a register, or to an address a little above one. */
	return (code >> 24 & 0xff) == 0xe8 || (code >> 48 & 0xf8ff) == 0xd0ff || (code >> 40 & 0xf8ff) == 0x50ff;
}
