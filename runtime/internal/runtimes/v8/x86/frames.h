/* V8's frames, and a thread's own variables, on x86-64. Offsets are from the frame pointer. */
#pragma once

#include "window.h"

#define FRAME_RETURN 8
#define FRAME_END 16
#define FRAME_MARKER -8 /* a JavaScript frame has its context there */
#define FRAME_FUNCTION -16
#define FRAME_BYTECODE -32
#define FRAME_BYTECODE_OFFSET -40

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

INLINE bool follows_call(u64 address)
{
	u64 code = user_word(address - sizeof(u64));

	/* To an offset, to a register, or to an address a little above one. */
	return (code >> 24 & 0xff) == 0xe8 || (code >> 48 & 0xf8ff) == 0xd0ff || (code >> 40 & 0xf8ff) == 0x50ff;
}
