/* Thread-local variables, as glibc and musl lay them out on x86-64. */
#pragma once

#include "../vm.h"

#define MAX_STATIC_BLOCKS 65536

/* Those of the files that a program starts with lie just below the thread pointer, and so go with it. */
INLINE bool is_static_thread_local(u64 thread_pointer, u64 address)
{
	return thread_pointer - address < MAX_STATIC_BLOCKS;
}

/* Returns where the vector of a thread's blocks is named. */
INLINE u64 thread_vector(const struct build *b, u64 thread_pointer)
{
	return thread_pointer + sizeof(u64);
}

/* Tells the address of an index from an offset. */
INLINE bool is_index(s64 word)
{
	return word > 0;
}
