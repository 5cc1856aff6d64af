/* Thread-local variables, as glibc and musl lay them out on arm64. */
#pragma once

#include "../vm.h"

#define MAX_STATIC_BLOCKS 65536
#define LOWEST_PROGRAM 0x200000

/* Those of the files that a program starts with lie just above the thread pointer, and so go with it. */
INLINE bool is_static_thread_local(u64 thread_pointer, u64 address)
{
	return address - thread_pointer < MAX_STATIC_BLOCKS;
}

/* Returns where the vector of a thread's blocks is named. musl has that below the pointer, and its entries are single words. */
INLINE u64 thread_vector(const struct build *b, u64 thread_pointer)
{
	return thread_pointer - b->vector_entry_size % (2 * sizeof(u64));
}

/* Tells the address of an index from an offset. */
INLINE bool is_index(s64 word)
{
	return word >= LOWEST_PROGRAM;
}
