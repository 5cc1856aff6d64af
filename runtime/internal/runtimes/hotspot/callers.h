/* What the running.h of each processor needs to find a frame's caller. */
#pragma once

#include "blobs.h"

#include ARCH_HEADER(instructions.h)

#define MAX_ARGUMENT_BYTES 4096
#define MAX_METHOD_BYTES (1 << 16)

INLINE int set_caller(struct java_walk *j, u64 pc, u64 sp, u64 fp)
{
	j->caller = (struct position){pc, sp, fp};
	return true;
}

/* The interpreter sets its return addresses by hand. */
INLINE bool is_return_address(struct java_walk *j, u64 address)
{
	return holds(j->vm.interpreter, address) || (in_code_cache(j, address) && follows_call(address));
}

/* A stub with no frame leaves the frame pointer as it was, and so often at an interpreted frame further out. */
INLINE bool is_interpreted_frame(struct java_walk *j, u64 fp)
{
	u64 const_method = user_word(user_word(fp + INTERPRETED_METHOD) + j->build.method_const);

	return const_method && user_word(fp + INTERPRETED_BYTECODE) - const_method < MAX_METHOD_BYTES;
}
