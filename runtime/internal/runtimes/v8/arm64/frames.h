/* V8's frames, and a thread's own variables, on arm64. Offsets are from the frame pointer. */
#pragma once

#include "../frames.h"

#include ARCH_HEADER(frame.h)

#define USER_ADDRESS_BITS 48

/* Code that native code calls saves the callee's registers above its record. */
#define ENTRY_END (FRAME_END + 18 * 8)
#define REGEXP_END (FRAME_END + 10 * 8)

/* Up to Node.js 20 a regular expression has no marker, and is known by the string that it searches. */
#define REGEXP_SUBJECT -32

/* An entry frame saves these fields of the isolate, the last two only from Node.js 24. Its handler follows. */
#define ENTRY_EXIT_FP -24
#define ENTRY_FAST_FP -40
#define ENTRY_FAST_PC -48
#define ENTRY_HANDLER(saves_fast_call) ((saves_fast_call) ? -64 : -48)

/* More than an exit frame has below its frame pointer. */
#define MAX_EXIT_BYTES 256

/* Code without a frame has its return address in the link register, and else perhaps on top of the stack. */
#define RETURN_ADDRESS_GUESSES 1

/* Returns the table of the modules' thread-local blocks. musl leaves glibc's word for that empty, and has it below. */
INLINE u64 thread_modules(u64 thread_pointer)
{
	return user_word(thread_pointer) ?: user_word(thread_pointer - sizeof(u64));
}

INLINE u64 held_return_address(const struct registers *r)
{
	return follows_call(unsigned_address(r->lr)) ? unsigned_address(r->lr) : 0;
}
